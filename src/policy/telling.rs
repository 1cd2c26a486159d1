//! What clients are told.

#[derive(Clone, Debug, Default)]
pub struct Telling {
    pub usage_path: Option<Box<str>>,
}

impl Telling {
    /// Whether the gateway answers this path itself, with the client's budgets.
    pub fn is_usage_path(&self, path: &str) -> bool {
        self.usage_path.as_deref() == Some(path)
    }
}

#[derive(Clone, Debug, Default)]
pub struct LimitTelling {}
