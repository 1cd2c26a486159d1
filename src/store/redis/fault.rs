//! Why Redis cannot be used, and what that means for the call that found out.

use std::io;

use redis::RedisError;

use crate::clock::Span;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("was silent for {0}")]
    Silent(Span),
    #[error("cannot be reached: {0}")]
    Unreachable(#[from] io::Error),
    #[error("closed the connection")]
    Closed,
    #[error("sent a reply that is not our script's")]
    Garbled,
    #[error("rejected the user name or password")]
    Credentials,
    #[error("has no master: {0}")]
    NoMaster(&'static str),
    #[error("has a new master")]
    Moved,
    #[error(
        "holds data for `shards: {data}`, and the policy has {policy}: stop every gateway, and \
         move the data with `tollgate reshard POLICY`"
    )]
    Shards { data: u16, policy: u16 },
    #[error(
        "is halfway from `shards: {from}` to `shards: {to}`: let `tollgate reshard POLICY` finish, \
         or run it again"
    )]
    Resharding { from: u16, to: u16 },
    #[error("has no record of its shards yet, and one of its masters {0}")]
    OtherMaster(String),
    #[error("answered: {0}")]
    Failed(RedisError),
}

/// The master has changed, or is about to. Another try in a moment may well succeed.
const IN_TRANSIT: [&str; 4] = ["MOVED", "ASK", "TRYAGAIN", "READONLY"];
const UNAVAILABLE: [&str; 7] =
    ["OOM", "LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN", "MISCONF", "NOREPLICAS"];

/// Redis 6.2 wraps a script's error in `ERR`, so the code may be anywhere in the text.
fn says(error: &RedisError, codes: &[&str]) -> bool {
    let words = error.detail().unwrap_or_default().split(|c: char| !c.is_ascii_uppercase());
    error.code().into_iter().chain(words).any(|word| codes.contains(&word))
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        match error {
            // `AUTH` is in the answer to a password where none is set.
            _ if says(&error, &["NOAUTH", "WRONGPASS", "AUTH"]) => Self::Credentials,
            _ if error.is_io_error() && error.is_connection_dropped() => Self::Closed,
            _ => Self::Failed(error),
        }
    }
}

impl Fault {
    pub fn lost_the_script(&self) -> bool {
        self.says(&["NOSCRIPT"])
    }

    /// Whether waiting will not cure it, so that a gateway should not start.
    pub fn stops_the_start(&self) -> bool {
        matches!(self, Self::Credentials | Self::Shards { .. } | Self::Resharding { .. })
    }

    /// Whether the ACL forbids the command, or the server has had it renamed.
    pub fn lacks_a_command(&self) -> bool {
        let is_unknown = |error: &RedisError| error.to_string().contains("unknown command");
        self.says(&["NOPERM"]) || matches!(self, Self::Failed(error) if is_unknown(error))
    }

    /// Whether Redis said so before the script had written anything.
    pub fn ran_nothing(&self) -> bool {
        matches!(self, Self::Credentials) || self.says(&IN_TRANSIT) || self.says(&UNAVAILABLE)
    }

    /// Whether it is worth holding requests for a moment, to try again.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Closed | Self::Moved) || self.says(&IN_TRANSIT)
    }

    fn says(&self, codes: &[&str]) -> bool {
        matches!(self, Self::Failed(error) if says(error, codes))
    }
}
