//! Bounds the pace at which the token can be guessed, and turns nobody away for it.
//!
//! Delaying only the wrong answers would not do: a guesser would take silence for a no, and hang
//! up. So every comparison waits its turn, and a wrong token makes the next turn come later. A
//! connection has one request in line at most, which bounds the wait of the right token.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::config::AdminToken;

const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct PacedToken {
    token: AdminToken,
    /// When the pause after a wrong token ends. tokio's lock is taken in the order of arrival.
    paused_until: Mutex<Option<Instant>>,
}

impl PacedToken {
    pub fn new(token: AdminToken) -> Self {
        Self { token, paused_until: Mutex::new(None) }
    }

    pub async fn is(&self, offered: &str) -> bool {
        let mut paused_until = self.paused_until.lock().await;
        if let Some(end) = *paused_until {
            sleep_until(end).await;
        }
        let is_right = self.token.is(offered);
        *paused_until = (!is_right).then(|| Instant::now() + PAUSE);
        is_right
    }
}
