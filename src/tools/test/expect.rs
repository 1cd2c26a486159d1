//! What a step expects of an answer, and how an answer falls short of it.

use http::{HeaderName, StatusCode};

use super::stage::{Answer, Reach};
use crate::clock::Span;
use crate::metrics::Ruling;

#[derive(Debug)]
pub(super) enum Check {
    Status(StatusCode),
    /// Each of these refused the request. Others may have, too.
    RefusedBy(Vec<String>),
    /// Exactly these flagged the request, or would have refused it.
    Over(Ruling, Vec<String>),
    /// `None` is absent.
    Header(HeaderName, Option<String>),
    After(Span),
}

impl Check {
    /// What was expected and what happened, if they differ.
    pub fn fault(&self, answer: &Answer) -> Option<String> {
        let (expected, got) = match self {
            Self::Status(status) if *status == answer.status => return None,
            Self::Status(status) => (format!("status {}", status.as_u16()), summary(answer)),
            Self::RefusedBy(names) => {
                let refusing = answer.limits(Ruling::Refused);
                if names.iter().all(|name| refusing.contains(&name.as_str())) {
                    return None;
                }
                (format!("a refusal by {}", listed(names)), summary(answer))
            }
            Self::Over(ruling, names) => {
                let mut over = answer.limits(*ruling);
                over.sort_unstable();
                if over == *names {
                    return None;
                }
                let by = |names| format!("{} by {names}", ruling.as_str());
                (by(listed(names)), by(listed(&over)))
            }
            Self::Header(name, expected) => {
                let lines = answer.headers.get_all(name).iter();
                let lines: Vec<_> =
                    lines.map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
                let got = (!lines.is_empty()).then(|| lines.join(", "));
                if got == *expected {
                    return None;
                }
                let show = |value: &Option<String>| match value {
                    Some(value) => format!("`{name}: {value}`"),
                    None => format!("no `{name}` header"),
                };
                (show(expected), show(&got))
            }
            Self::After(span) if *span == answer.after => return None,
            Self::After(span) => {
                (format!("an answer after {span}"), format!("one after {}", answer.after))
            }
        };
        Some(format!("expected {expected}, got {got}"))
    }
}

fn summary(answer: &Answer) -> String {
    let (status, refusing) = (answer.status.as_u16(), answer.limits(Ruling::Refused));
    let from = match answer.reach {
        Reach::Upstream => "once it was admitted".into(),
        _ if refusing.is_empty() => "from the gateway".into(),
        _ => format!("from {}", listed(&refusing)),
    };
    let detail = answer.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
    format!("{status} {from}{detail}")
}

fn listed(names: &[impl AsRef<str>]) -> String {
    let names: Vec<_> = names.iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if names.is_empty() { "no limit".into() } else { names.join(" and ") }
}
