//! Why Redis cannot be used, and what that means for the call that found out.

use redis::RedisError;

use crate::clock::Span;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("was silent for {0}")]
    Silent(Span),
    #[error("sent a reply that is not our script's")]
    Garbled,
    #[error("rejected the user name or password")]
    Credentials,
    #[error("failed: {0}")]
    Failed(RedisError),
}

/// Redis gives these before a script has written anything.
const REFUSALS: [&str; 7] =
    ["OOM", "READONLY", "LOADING", "BUSY", "MASTERDOWN", "MISCONF", "NOREPLICAS"];

/// Redis 6.2 wraps a script's error in `ERR`, so the code may be anywhere in the text.
fn says(error: &RedisError, code: &str) -> bool {
    let words = error.detail().unwrap_or_default().split(|c: char| !c.is_ascii_uppercase());
    error.code().into_iter().chain(words).any(|word| word == code)
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        // `AUTH` is in the answer to a password where none is set.
        let rejected = ["NOAUTH", "WRONGPASS", "AUTH"].iter().any(|code| says(&error, code));
        if rejected { Self::Credentials } else { Self::Failed(error) }
    }
}

impl Fault {
    pub fn lost_the_script(&self) -> bool {
        matches!(self, Self::Failed(error) if error.code() == Some("NOSCRIPT"))
    }

    /// What became of the call.
    pub fn fate(&self) -> StoreError {
        match self {
            Self::Failed(error) if REFUSALS.iter().any(|code| says(error, code)) => {
                StoreError::NotSent
            }
            Self::Credentials => StoreError::NotSent,
            _ => StoreError::Unknown,
        }
    }
}
