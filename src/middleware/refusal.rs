//! The answer to a request that the engine refused.

use std::fmt::Write;

use bytes::Bytes;
use http::{Response, StatusCode};
use smallvec::SmallVec;

use super::headers::{self, Existing};
use crate::clock::Span;
use crate::engine::{Decision, Refusal};
use crate::limit::Charge;
use crate::policy::Policy;
use crate::problem::{Dialect, Problem, whole_seconds};

pub(super) fn respond<B: From<Bytes>>(
    refusal: &Refusal,
    policy: &Policy,
    dialect: Dialect,
) -> Response<B> {
    match refusal {
        Refusal::Limited(decision) => limited(decision, policy, dialect),
        Refusal::StoreAway => {
            let detail = "This request's limits cannot be checked right now.";
            let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail);
            problem.with_retry(Some(Span::secs(1))).answer(dialect)
        }
    }
}

fn limited<B: From<Bytes>>(decision: &Decision, policy: &Policy, dialect: Dialect) -> Response<B> {
    let decisive = decision.decisive();
    let retry = decisive.and_then(|(_, verdict)| verdict.retry);
    let detail = decisive.map(|(charge, _)| detail(charge, retry.map(whole_seconds)));
    let violated: SmallVec<[&str; 4]> =
        decision.refusing().map(|(charge, _)| charge.terms.name()).collect();
    let problem = Problem::new(StatusCode::TOO_MANY_REQUESTS, detail.unwrap_or_default());
    let mut response = problem.with_retry(retry).refuse(dialect, &violated);
    headers::describe(decision, policy, response.headers_mut(), Existing::Replace);
    response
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
