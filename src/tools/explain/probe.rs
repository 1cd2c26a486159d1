//! Asks a policy what serving a request never needs to know: why a route was taken, and which
//! plans hold. Each question is put to a variant of the policy, so that its own code answers.

use http::StatusCode;
use serde::Serialize;

use crate::policy::{Condition, Definition, Facts, Pattern, Policy, Route, Routing, Source, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Literal,
    Lenient,
}

/// A route whose `match` fits the request.
#[derive(Debug, Serialize)]
pub struct Match {
    pub name: String,
    #[serde(rename = "match")]
    pub pattern: String,
    pub reading: Reading,
    pub when: Option<String>,
}

/// The routes that the request meets, the one that picks the upstream first; and those that it
/// would have met but for their `when`.
pub fn routes(policy: &Policy, routing: &Routing, facts: &impl Facts) -> (Vec<Match>, Vec<Match>) {
    let all = policy.routes();
    let chosen = policy.chosen_route(routing).and_then(|route| all.element_offset(route));
    let lenient = lenient_route(policy, routing, facts).filter(|place| Some(*place) != chosen);
    let met = chosen.into_iter().chain(lenient).filter_map(|place| fit(all.get(place)?, facts));
    let earlier = all.iter().enumerate().take(chosen.unwrap_or(all.len()));
    let passed = earlier.filter(|(place, route)| {
        route.when.is_some() && lenient.is_none_or(|lenient| *place < lenient)
    });
    (met.collect(), passed.filter_map(|(_, route)| fit(route, facts)).collect())
}

pub fn holds(policy: &Policy, routing: &Routing, facts: &impl Facts, what: &Condition) -> bool {
    let denying = Policy::new(Definition {
        routes: policy.routes().iter().map(bare).collect(),
        plans: policy.plans().to_vec(),
        origins: policy.origins().clone(),
        deny: Some(what.clone()),
        ..Definition::default()
    });
    denying.charges(routing, facts).is_err_and(|problem| problem.status == StatusCode::FORBIDDEN)
}

fn bare(route: &Route) -> Route {
    Route { name: route.name.clone(), ..Route::new(route.patterns.clone()) }
}

/// The source `route` is the lenient reading's name. Names may repeat, so they are numbers here.
fn lenient_route(policy: &Policy, routing: &Routing, facts: &impl Facts) -> Option<usize> {
    let number =
        |(place, route): (usize, _)| Route { name: place.to_string().into(), ..bare(route) };
    let numbered = with_routes(policy.routes().iter().enumerate().map(number).collect());
    match numbered.value(routing, facts, &Source::Route.into()) {
        Ok(Some(Value::Verified(name))) => str::from_utf8(&name).ok()?.parse().ok(),
        _ => None,
    }
}

fn fit(route: &Route, facts: &impl Facts) -> Option<Match> {
    let fitting = route.patterns.iter().filter_map(|own| Some((own, reading(own, facts)?)));
    let (pattern, reading) = fitting.min_by_key(|(_, reading)| *reading != Reading::Literal)?;
    let (name, when) = (route.name.to_string(), route.when.as_ref().map(Condition::to_string));
    Some(Match { name, pattern: pattern.to_string(), reading, when })
}

/// A literal match comes before a lenient one, so a later catch-all wins unless it is literal.
fn reading(pattern: &Pattern, facts: &impl Facts) -> Option<Reading> {
    let is_chosen = |patterns: &[&Pattern]| {
        let policy =
            with_routes(patterns.iter().map(|&own| Route::new(vec![own.clone()])).collect());
        let routing = policy.route(facts.method(), facts.host(), facts.path()).ok()?;
        Some(policy.routes().element_offset(policy.chosen_route(&routing)?)? == 0)
    };
    is_chosen(&[pattern])?;
    Some(if is_chosen(&[pattern, &"/*".parse().ok()?])? {
        Reading::Literal
    } else {
        Reading::Lenient
    })
}

fn with_routes(routes: Vec<Route>) -> Policy {
    Policy::new(Definition { routes, ..Definition::default() })
}
