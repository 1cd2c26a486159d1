//! The servers behind the gateway, and the connections to them. Knows no limits.

mod settings;

pub use settings::{ServerUrl, ServerUrlError, UpstreamSettings};

#[derive(Debug)]
pub struct Upstream {
    settings: UpstreamSettings,
}

impl Upstream {
    /// Connects to nothing yet, and needs no runtime.
    pub fn new(settings: UpstreamSettings) -> Self {
        Self { settings }
    }

    pub fn settings(&self) -> &UpstreamSettings {
        &self.settings
    }
}
