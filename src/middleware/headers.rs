//! The rate-limit headers, in each style. All of them are read off one decision.

use bytes::BytesMut;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::clock::Micros;
use crate::engine::Decision;
use crate::limit::{Algorithm, Charge, Verdict};
use crate::policy::{HeaderStyles, Policy};

/// Limit, remaining and reset.
type Triple = [HeaderName; 3];

const X_RATELIMIT: Triple = [
    HeaderName::from_static("x-ratelimit-limit"),
    HeaderName::from_static("x-ratelimit-remaining"),
    HeaderName::from_static("x-ratelimit-reset"),
];
const IETF_SPLIT: Triple = [
    HeaderName::from_static("ratelimit-limit"),
    HeaderName::from_static("ratelimit-remaining"),
    HeaderName::from_static("ratelimit-reset"),
];
const IETF_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const IETF_STATE: HeaderName = HeaderName::from_static("ratelimit");

/// A structured field's integers have fifteen digits at most.
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// What to do where the response already has a header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Existing {
    Replace,
    Keep,
}

pub(super) fn describe(
    decision: &Decision,
    policy: &Policy,
    headers: &mut HeaderMap,
    existing: Existing,
) {
    let styles = policy.header_styles();
    let shown = decision.iter().filter(|(charge, _)| charge.terms.binds());
    let tightest =
        || shown.clone().min_by_key(|(charge, verdict)| (is_concurrent(charge), verdict.remaining));
    let Some((charge, verdict)) = decision.decisive().or_else(tightest) else { return };
    if styles == HeaderStyles::NONE {
        return;
    }
    let mut writer = Writer { headers, existing, text: BytesMut::with_capacity(128) };
    let (capacity, reset) = (charge.terms.rule().capacity(), verdict.reset.ceil_secs());

    if styles.x_ratelimit_delta {
        writer.triple(X_RATELIMIT, [capacity, verdict.remaining, reset]);
    } else if styles.x_ratelimit {
        let unix_time = (verdict.at + verdict.reset - Micros(0)).ceil_secs();
        writer.triple(X_RATELIMIT, [capacity, verdict.remaining, unix_time]);
    }
    if styles.ietf_split {
        writer.triple(IETF_SPLIT, [capacity, verdict.remaining, reset]);
    }
    if styles.ietf {
        writer.ietf(shown);
    }
}

fn is_concurrent(charge: &Charge) -> bool {
    charge.terms.rule().algorithm() == Algorithm::Concurrent
}

/// Cuts all values from one buffer.
struct Writer<'a> {
    headers: &'a mut HeaderMap,
    existing: Existing,
    text: BytesMut,
}

impl Writer<'_> {
    fn triple(&mut self, names: Triple, numbers: [u64; 3]) {
        for (name, number) in names.into_iter().zip(numbers) {
            self.number("", number);
            self.finish(name);
        }
    }

    /// The fields of draft-ietf-httpapi-ratelimit-headers, as of its drafts 10 and 11.
    fn ietf<'a>(&mut self, shown: impl Iterator<Item = (&'a Charge, &'a Verdict)> + Clone) {
        for (charge, _) in shown.clone() {
            let rule = charge.terms.rule();
            self.item(charge.terms.name());
            self.number(";q=", rule.capacity());
            match is_concurrent(charge) {
                true => self.push(";qu=\"concurrent-requests\""),
                false => self.number(";w=", rule.window().ceil_secs()),
            }
        }
        self.finish(IETF_POLICY);
        for (charge, verdict) in shown {
            self.item(charge.terms.name());
            self.number(";r=", verdict.remaining);
            if !is_concurrent(charge) {
                self.number(";t=", verdict.reset.ceil_secs());
            }
        }
        self.finish(IETF_STATE);
    }

    fn item(&mut self, name: &str) {
        self.push(if self.text.is_empty() { "\"" } else { ", \"" });
        self.push(name);
        self.push("\"");
    }

    fn number(&mut self, label: &str, number: u64) {
        self.push(label);
        self.push(itoa::Buffer::new().format(number.min(MAX_INTEGER)));
    }

    fn push(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    fn finish(&mut self, name: HeaderName) {
        let text = self.text.split().freeze();
        if self.existing == Existing::Keep && self.headers.contains_key(&name) {
            return;
        }
        if let Ok(value) = HeaderValue::from_maybe_shared(text) {
            // A map that is full is refused by the server long before.
            let _ = self.headers.try_insert(name, value);
        }
    }
}
