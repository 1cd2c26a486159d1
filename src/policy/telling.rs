//! What clients are told: refusals, each limit's headers, CORS and the usage path.

mod cors;
mod refusal;
mod wording;

use http::HeaderName;
use http::header::InvalidHeaderName;

pub use cors::{Cors, PageOrigins};
pub use refusal::{RefusalForm, Template};
pub use wording::{Wording, Wordings};

#[derive(Clone, Debug, Default)]
pub struct Telling {
    pub refusal: RefusalForm,
    pub cors: Option<Cors>,
    pub usage_path: Option<Box<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct LimitTelling {
    /// What it leaves out comes from [`Telling::refusal`].
    pub refusal: RefusalForm,
    pub showing: Showing,
    pub wordings: Wordings,
}

/// How a limit appears in the headers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Showing {
    #[default]
    Shown,
    /// Unless it refuses.
    Hidden,
    /// Also under these names for its limit, remaining and reset.
    Suffixed(Box<[HeaderName; 3]>),
}

impl Showing {
    pub fn suffixed(suffix: &str) -> Result<Self, InvalidHeaderName> {
        let name = |part| HeaderName::try_from(format!("x-ratelimit-{part}-{suffix}"));
        Ok(Self::Suffixed(Box::new([name("limit")?, name("remaining")?, name("reset")?])))
    }
}
