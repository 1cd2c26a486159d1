//! `limits`: the named budgets.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;

use super::identities::Identities;
use super::{settling, telling};
use crate::config::reader::{Block, Names, Value};
use crate::limit::{Algorithm, OnLimit, OnStoreError, Rule, RuleError, Terms};
use crate::policy::{Limit, LimitId, Missing, Pattern, Route, Source};
use crate::units::Rate;

const KEYS: &[&str] = &[
    "rate",
    "burst",
    "algorithm",
    "by",
    "missing",
    "cost",
    "on_store_error",
    "concurrent",
    "calendar",
    "wait",
    "ban",
    "on_limit",
    "count",
    "settle",
    "refusal",
    "headers",
];

const ALGORITHMS: &[(&str, Algorithm)] = &[
    ("sliding_window", Algorithm::SlidingWindow),
    ("token_bucket", Algorithm::TokenBucket),
    ("fixed_window", Algorithm::FixedWindow),
    ("sliding_log", Algorithm::SlidingLog),
];
const MISSING: &[(&str, Missing)] =
    &[("ip", Missing::Ip), ("reject", Missing::Reject), ("skip", Missing::Skip)];
const ON_LIMIT: &[(&str, OnLimit)] =
    &[("reject", OnLimit::Reject), ("flag", OnLimit::Flag), ("shadow", OnLimit::Shadow)];
const ON_STORE_ERROR: &[(&str, OnStoreError)] =
    &[("local", OnStoreError::Local), ("allow", OnStoreError::Allow), ("deny", OnStoreError::Deny)];

pub struct Limits<'a> {
    pub all: Vec<Limit>,
    pub names: Names<'a, LimitId>,
    /// Where each of `all` says whom it counts.
    by: Vec<Value<'a>>,
}

pub fn read<'a>(top: Block<'a>, identities: &mut Identities<'a>) -> Limits<'a> {
    let (mut all, mut by) = (Vec::new(), Vec::new());
    let names = Names::read("limit", top, "limits", |key, value| {
        let block = value.block_or_short_for("rate", KEYS)?;
        all.push(limit(key.written(), all.len(), block, identities));
        by.push(block.get("by").unwrap_or(key));
        Some(LimitId(all.len() - 1))
    });
    Limits { all, names, by }
}

fn limit<'a>(name: &str, index: usize, block: Block<'a>, identities: &mut Identities<'a>) -> Limit {
    let on_store_error = block.get("on_store_error").and_then(|value| value.choice(ON_STORE_ERROR));
    let settling = settling::read(block);
    let terms = rule(block).map(|rule| {
        let mut terms = Terms::new(name, rule);
        terms.on_store_error = on_store_error.unwrap_or_default();
        terms.on_limit = block.get("on_limit").and_then(|v| v.choice(ON_LIMIT)).unwrap_or_default();
        terms.wait = block.get("wait").and_then(Value::timeout);
        terms.ban = block.get("ban").and_then(Value::timeout);
        terms.index = index;
        terms.reserve = settling.reserve();
        Arc::new(terms)
    });
    let mut limit = Limit::new(name, terms);
    let by = block.get("by").and_then(|by| by.one_or_more(|by| identities.find(by)));
    limit.by = by.unwrap_or(limit.by);
    limit.telling = telling::limit(block, &limit.by);
    limit.settling = settling;
    limit.missing = block.get("missing").and_then(|v| v.choice(MISSING)).unwrap_or_default();
    if let Some(value) = block.get("cost") {
        limit.cost = cost(value).unwrap_or(limit.cost);
        check_cost(value, limit.cost, &limit);
    }
    limit
}

/// `None` is `unlimited`, unless a mistake was reported.
fn rule(block: Block<'_>) -> Option<Rule> {
    if let Some(slots) = block.get("concurrent") {
        return Rule::concurrent(slots.count_in(0..=Rate::MAX_AMOUNT)?).ok();
    }
    let zone = block.get("calendar").and_then(|zone| zone.parse_with(jiff::tz::TimeZone::get));
    let burst = block.get("burst").map(Value::count);
    let algorithm = match (block.get("algorithm"), burst) {
        (Some(algorithm), _) => algorithm.choice(ALGORITHMS),
        (None, Some(_)) => Some(Algorithm::TokenBucket),
        (None, None) if zone.is_some() => Some(Algorithm::FixedWindow),
        (None, None) => Some(Algorithm::SlidingWindow),
    };
    let rate = block.require("rate").filter(|rate| !rate.is("unlimited"))?;
    let rule =
        Rule::new(algorithm.unwrap_or(Algorithm::TokenBucket), rate.rate()?, burst.flatten());
    let rule = zone.into_iter().fold(rule, |rule, zone| rule?.in_zone(zone));
    rule.map(Some).unwrap_or_else(|error| {
        let (key, fix) = match error {
            RuleError::EmptyBucket => ("burst", "write 1 or more; to refuse all, use `0/min`"),
            RuleError::BurstWithoutBucket => ("burst", "remove `burst` or `algorithm`"),
            RuleError::NoRefill => ("rate", "to refuse everything, remove `burst`"),
            RuleError::LogTooLong => ("rate", "use sliding_window, which takes any amount"),
            RuleError::TooMany | RuleError::SlowRefill => ("burst", ""),
            _ => ("rate", ""),
        };
        block.get(key).unwrap_or(rate).refuse(error.to_string(), fix)
    })
}

pub fn cost(value: Value<'_>) -> Option<u64> {
    value.count_in(0..=Rate::MAX_AMOUNT)
}

pub fn check_cost(value: Value<'_>, cost: u64, limit: &Limit) {
    // A rate of zero is meant to refuse everything.
    let capacity = limit.terms.as_ref().map_or(0, |terms| terms.rule().capacity());
    if capacity > 0 && cost > capacity {
        let name = &limit.name;
        value.report(
            format!("a cost of {cost} is above the capacity of `{name}`, which is {capacity}"),
            "no request could ever pass; lower the cost, or raise the limit's amount or burst",
        );
    }
}

impl Limits<'_> {
    /// The limits that a list names, each once.
    pub fn apply<'v>(&mut self, names: impl Iterator<Item = Value<'v>>) -> Vec<LimitId> {
        let ids: IndexSet<_> = names.filter_map(|name| self.names.find(name).copied()).collect();
        ids.into_iter().collect()
    }

    pub fn check_applied(&self) {
        for key in self.names.unused() {
            let message = format!("nothing applies the limit `{}`", key.written());
            key.report(message, "list it under `always`, or under a route's `limits`");
        }
    }

    /// Reports a limit by `path.NAME` where none of its routes has such a segment.
    pub fn check_segments(&self, always: &[LimitId], routes: &[Route]) {
        // A limit of `None` stands for any route at all.
        let (mut applied, mut supplied) = (HashSet::new(), HashSet::new());
        for route in routes {
            for limit in route.limits.iter().map(|used| Some(used.limit)).chain([None]) {
                applied.insert(limit);
                let names = route.patterns.iter().flat_map(Pattern::parameters);
                supplied.extend(names.map(|name| (limit, name)));
            }
        }
        let always: HashSet<_> = always.iter().collect();
        for (id, (limit, by)) in (0..).map(LimitId).zip(self.all.iter().zip(&self.by)) {
            let scope = Some(id).filter(|id| !always.contains(id));
            for source in limit.by.iter().flat_map(|identity| identity.sources()) {
                if let Source::Segment(name) = source
                    && (scope.is_none() || applied.contains(&scope))
                    && !supplied.contains(&(scope, name))
                {
                    let message =
                        format!("no route of `{}` has `{{{name}}}` in its path", limit.name);
                    by.report(message, format!("name the segment, as in `/users/{{{name}}}`"));
                }
            }
        }
    }
}
