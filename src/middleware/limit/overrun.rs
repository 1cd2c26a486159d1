//! Limits that let a request through although it is over them: `on_limit: flag` and `shadow`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::engine::Decision;
use crate::limit::{Charge, OnLimit, Verdict};

static FLAGGED: HeaderName = HeaderName::from_static("tollgate-flagged");

/// A limit has the one at its place in the policy, so that a busy limit does not drown a quiet one.
static PACES: [Pace; 64] = [const { Pace::new() }; 64];

/// Names the flag limits to the inner service, and logs the shadow ones.
pub(super) fn report(decision: &Decision, request: &mut HeaderMap) {
    let mut flagged = String::new();
    for (charge, verdict) in decision.overrun() {
        match charge.terms.on_limit {
            OnLimit::Flag if flagged.is_empty() => flagged.push_str(charge.terms.name()),
            OnLimit::Flag => flagged.extend([", ", charge.terms.name()]),
            OnLimit::Shadow => log(charge, verdict),
            OnLimit::Reject => {}
        }
    }
    if !flagged.is_empty()
        && let Ok(names) = HeaderValue::try_from(flagged)
    {
        // Fails only where the map is at its greatest size.
        let _ = request.try_insert(&FLAGGED, names);
    }
}

fn log(charge: &Charge, verdict: &Verdict) {
    let pace = PACES.get(charge.terms.index % PACES.len());
    if let Some(left_out) = pace.and_then(|pace| pace.due(verdict.at.0 / 1_000_000)) {
        let (limit, left_out) = (charge.terms.name(), (left_out > 0).then_some(left_out));
        tracing::info!(limit, left_out, "a shadow limit would have refused a request");
    }
}

/// One line for each second of the store's clock.
struct Pace {
    second: AtomicU64,
    left_out: AtomicU64,
}

impl Pace {
    const fn new() -> Self {
        Self { second: AtomicU64::new(u64::MAX), left_out: AtomicU64::new(0) }
    }

    /// If a line is due, the number of requests since the last one.
    fn due(&self, second: u64) -> Option<u64> {
        if self.second.swap(second, Relaxed) == second {
            self.left_out.fetch_add(1, Relaxed);
            return None;
        }
        Some(self.left_out.swap(0, Relaxed))
    }
}
