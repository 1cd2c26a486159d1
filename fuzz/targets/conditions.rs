//! A header's value and a condition, a line each. `unless` and `not` are the opposite of `when`.
//! Taken as a list of wildcards, the condition's words match what a naive matcher says.
#![no_main]

use http::Request;
use tollgate::config;
use tollgate::identity::{RequestFacts, Trust};
use tollgate::policy::{Condition, Definition, Facts, Policy, Routing, Source, Values};

const POLICY: &str = "
identities: {k: header.k}
plans: {p: {k: a}, q: {not: {plan: p}}}
always: [when, unless, not]
limits:
  when:
    rate: 1/s
    when: CONDITION
  unless:
    rate: 1/s
    unless: CONDITION
  not:
    rate: 1/s
    when:
      not: CONDITION
";

fn opposites(condition: &str, facts: &impl Facts) {
    // It would read whatever file or variable the fuzzer names, or go on in another line.
    let escapes = |c: char| c.is_control() || matches!(c, '$' | '\\' | '\u{2028}' | '\u{2029}');
    if condition.contains("file") || condition.contains(escapes) {
        return;
    }
    let policy = POLICY.replace("CONDITION", condition);
    let Ok(config) = config::from_str(&policy, "fuzz", &Default::default()) else { return };
    let Ok(charges) = config.policy.charges(&Routing::default(), facts) else { return };
    let met: Vec<_> = charges.iter().map(|charge| charge.terms.index).collect();
    assert!(met == [0] || met == [1, 2], "{met:?}");
}

fn wildcards(listed: &str, value: &str, facts: &impl Facts) {
    let mut values = Values::of("header.k".parse::<Source>().unwrap().into());
    listed.split_whitespace().for_each(|wildcard| values.add(wildcard).unwrap());
    let policy = Policy::new(Definition::default());
    let condition = Condition::among(values, policy.origins());
    let expected = !value.is_empty() && listed.split_whitespace().any(|own| fits(own, value));
    assert_eq!(policy.holds(&Routing::default(), facts, &condition), expected);
}

/// Follows every length of `text` that the wildcard so far can have taken.
fn fits(wildcard: &str, text: &str) -> bool {
    let mut taken = vec![0];
    for byte in wildcard.bytes() {
        let Some(&least) = taken.first() else { return false };
        if byte == b'*' {
            taken = (least..=text.len()).collect();
        } else {
            taken.retain(|&at| text.as_bytes().get(at) == Some(&byte));
            taken.iter_mut().for_each(|at| *at += 1);
        }
    }
    taken.contains(&text.len())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((value, condition)) = text.split_once('\n') else { return };
    let value = value.trim();
    let Ok(request) = Request::get("/").header("k", value).body(String::new()) else { return };
    let trust = &Trust::default();
    let client = trust.client(value.parse().unwrap_or([192, 0, 2, 1].into()), request.headers());
    let facts = RequestFacts { request: &request, client, trust };
    wildcards(condition, value, &facts);
    if condition.starts_with(['{', '[']) {
        opposites(condition, &facts);
    }
});
