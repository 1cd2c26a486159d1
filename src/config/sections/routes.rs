//! `routes`: which limits a request meets, and where it goes.

use super::limits::{self, Limits};
use super::upstreams::Upstreams;
use crate::config::reader::{Block, Value};
use crate::policy::{Hidden, LimitId, Prefix, Route, RouteLimit, hidden_routes};

const KEYS: &[&str] = &["match", "limits", "cost", "upstream", "strip_prefix", "timeout", "name"];

/// Whether every route's `limits` can be found. If not, a limit may only seem to be unused.
pub fn are_legible(top: Block<'_>) -> bool {
    let is_legible = |route: Value<'_>| route.is_map() && !route.has_misspelt("limits", KEYS);
    !top.has_misspelt("routes") && top.items("routes").all(is_legible)
}

/// `None` if one of them could not be read.
pub fn read<'a>(
    top: Block<'a>,
    always: &[LimitId],
    limits: &mut Limits<'a>,
    upstreams: &mut Upstreams<'a>,
) -> Option<Vec<Route>> {
    let mut complete = true;
    let mut routes = Vec::new();
    for value in top.items("routes") {
        let block = match value.is_map() {
            true => value.block(KEYS),
            false => value.refuse("a route is a map", "write it as `- match: GET /path`"),
        };
        let route = block.and_then(|block| route(block, always, limits, upstreams));
        complete &= route.is_some();
        routes.extend(route);
    }
    for Hidden { route, by } in hidden_routes(routes.iter().map(|(route, _)| &*route.patterns)) {
        if let (Some((_, place)), Some((earlier, _))) = (routes.get(route), routes.get(by)) {
            place.report(
                format!("this route is never reached: `{}` comes first", earlier.name),
                "the first route that matches wins; move this one up, or join the two",
            );
        }
    }
    (complete && are_legible(top)).then(|| routes.into_iter().map(|(route, _)| route).collect())
}

/// The route, and its `match`.
fn route<'a>(
    block: Block<'a>,
    always: &[LimitId],
    limits: &mut Limits<'a>,
    upstreams: &mut Upstreams<'a>,
) -> Option<(Route, Value<'a>)> {
    let own = limits.apply(block.items("limits"));
    let mut applied = own.into_iter().map(|limit| RouteLimit { limit, cost: None }).collect();
    // Unless the list was read whole, a cost may seem to have no limit.
    let listed = block.items("limits").all(|name| limits.names.is_named_by(name));
    if let Some(cost) = block.get("cost").filter(|_| !block.has_misspelt("limits")) {
        set_costs(cost, &mut applied, always, limits, listed);
    }
    let upstream = block.get("upstream").and_then(|value| upstreams.find(value));
    let timeout = block.get("timeout").and_then(Value::timeout);
    let prefix =
        block.get("strip_prefix").and_then(|at| Some((at, at.parse_with(str::parse::<Prefix>)?)));
    let name = block.get("name").and_then(|name| name.parse_with(route_name));

    let matches = block.require("match")?;
    if upstreams.lacks_default && block.get("upstream").is_none() {
        let fix = "give it an `upstream`, or set a default `upstream` at the top level";
        matches.report("this route has nowhere to send its requests", fix);
    }
    let route = Route::new(matches.one_or_more(|pattern| pattern.parse_with(str::parse))?);
    if let Some((value, prefix)) = &prefix
        && !route.patterns.iter().any(|pattern| prefix.can_start(pattern))
    {
        let fix = "a prefix is whole segments from the start of the route's `match`";
        value.report("no path that this route matches starts with this prefix", fix);
    }
    let strip_prefix = prefix.map(|(_, prefix)| prefix);
    let name = name.unwrap_or(route.name);
    Some((Route { name, limits: applied, upstream, strip_prefix, timeout, ..route }, matches))
}

fn route_name(text: &str) -> Result<Box<str>, &'static str> {
    match text.is_empty() || text.contains(char::is_control) {
        true => Err("a route's name is one line of text"),
        false => Ok(text.into()),
    }
}

/// A number is for all of the route's own limits. A map may also name those of `always`.
fn set_costs(
    value: Value<'_>,
    applied: &mut Vec<RouteLimit>,
    always: &[LimitId],
    limits: &mut Limits<'_>,
    listed: bool,
) {
    let set = |used: &mut RouteLimit, value, cost: Option<u64>, limits: &Limits<'_>| {
        used.cost = cost;
        if let (Some(cost), Some(limit)) = (cost, limits.all.get(used.limit.0)) {
            limits::check_cost(value, cost, limit);
        }
    };
    if !value.is_map() {
        let cost = limits::cost(value);
        if applied.is_empty() && listed {
            let fix = "list its `limits`; for one under `always`, write `cost: {NAME: 5}`";
            value.report("this route has no limits of its own for the cost to apply to", fix);
        }
        return applied.iter_mut().for_each(|used| set(used, value, cost, limits));
    }
    for (name, value) in value.entries().into_iter().flatten() {
        let cost = limits::cost(value);
        let Some(&limit) = limits.names.find(name) else { continue };
        if always.contains(&limit) && applied.iter().all(|used| used.limit != limit) {
            applied.push(RouteLimit { limit, cost: None });
        }
        match applied.iter_mut().find(|used| used.limit == limit) {
            Some(used) => set(used, value, cost, limits),
            None => name.report(
                format!("this route does not apply `{}`", name.written()),
                "add it to the route's `limits`",
            ),
        }
    }
}
