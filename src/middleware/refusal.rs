//! The answer to a request that the engine refused.

use std::fmt::Write;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use smallvec::SmallVec;

use super::headers::{self, Existing};
use crate::engine::{Decision, Refusal};
use crate::limit::Charge;
use crate::policy::HeaderStyles;
use crate::problem::Problem;

pub(super) fn respond<B: From<Bytes>>(refusal: &Refusal, styles: HeaderStyles) -> Response<B> {
    let (mut response, retry_after) = match refusal {
        Refusal::Limited(decision) => limited(decision, styles),
        Refusal::StoreAway => {
            let detail = "This request's limits cannot be checked right now.";
            (Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).into_response(), Some(1))
        }
    };
    if let Some(seconds) = retry_after {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

fn limited<B: From<Bytes>>(
    decision: &Decision,
    styles: HeaderStyles,
) -> (Response<B>, Option<u64>) {
    let decisive = decision.decisive();
    let retry = decisive.and_then(|(_, verdict)| verdict.retry);
    let retry_after = retry.map(|wait| wait.ceil_secs().max(1));
    let detail = decisive.map(|(charge, _)| detail(charge, retry_after)).unwrap_or_default();
    let violated: SmallVec<[&str; 4]> =
        decision.refusing().map(|(charge, _)| charge.terms.name()).collect();
    let mut response = Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).into_refusal(&violated);
    headers::describe(decision, styles, response.headers_mut(), Existing::Replace);
    (response, retry_after)
}

fn detail(charge: &Charge, retry_after: Option<u64>) -> String {
    let (name, rule) = (charge.terms.name(), charge.terms.rule());
    let unit = if charge.cost > 1 { "unit" } else { "request" };
    let mut text = String::with_capacity(96);
    // Writing to a string cannot fail.
    let _ = write!(text, "Limit \"{name}\" allows {}", rule.rate().in_words(unit));
    if rule.capacity() != rule.rate().amount {
        let _ = write!(text, ", in bursts of up to {}", rule.capacity());
    }
    if charge.cost > 1 {
        let _ = write!(text, ", and this request takes {}", charge.cost);
    }
    let _ = match retry_after {
        Some(seconds) => write!(text, ". Try again in {seconds} s."),
        None => write!(text, ". Waiting will not help."),
    };
    text
}
