//! Which routes a request meets: one by the literal reading of its path, one by the lenient.

use std::borrow::Cow;

use http::Method;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::Route;
use super::path::{self, Lenient};
use super::pattern::{Part, Pattern};
use super::trie::{Rank, Step, Trie, each_method};
use crate::problem::Problem;

/// The routes that a request matched. It means something only to the policy that made it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routing {
    pub(super) literal: Option<Rank>,
    pub(super) lenient: Option<Rank>,
    resolved_path: Option<Box<str>>,
}

impl Routing {
    /// The path to forward in place of the request's own, if that had dot segments.
    pub fn resolved_path(&self) -> Option<&str> {
        self.resolved_path.as_deref()
    }
}

#[derive(Debug)]
pub(super) struct Router {
    literal: Trie,
    lenient: Trie,
    /// Whether every pattern reads the same both ways, so that one search serves a plain path.
    is_plain: bool,
}

impl Router {
    pub fn new(routes: &[Route]) -> Self {
        let (mut literal, mut lenient) = (Trie::default(), Trie::ignoring_case());
        let mut is_plain = true;
        for (index, route) in routes.iter().enumerate() {
            for (rank, pattern) in ranked(index, &route.patterns) {
                let (methods, host) = (&pattern.methods, pattern.host.as_deref());
                let (as_written, forgiving) = (literal_parts(pattern), &pattern.lenient_parts);
                is_plain &= as_written == *forgiving && as_written.iter().all(is_lower_case);
                literal.insert(methods, host, &as_written, rank);
                lenient.insert(methods, host, forgiving, rank);
            }
        }
        Self { literal, lenient, is_plain }
    }

    pub fn route(
        &self,
        method: &Method,
        host: Option<&str>,
        path: &str,
    ) -> Result<Routing, Problem> {
        let (method, host) = (Some(method), host.map(path::bare_host));
        let path = path::resolve(path)?;
        let steps = path::literal_segments(&path).map(Step::Text);
        let literal = self.literal.first(method, host, steps);
        let lenient = if self.is_plain && path::is_plain(&path) {
            literal
        } else {
            self.lenient.first(method, host, Lenient::new(&path).segments().map(Step::Text))
        };
        let resolved_path = match path {
            Cow::Borrowed(_) => None,
            Cow::Owned(path) => Some(path.into()),
        };
        Ok(Routing { literal, lenient, resolved_path })
    }
}

/// A route that no request can reach. Both numbers are places in the list of routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hidden {
    pub route: usize,
    /// The earlier route that takes its requests; of several, the last.
    pub by: usize,
}

/// Given each route's patterns, finds the routes whose every request an earlier route takes.
pub fn hidden_routes<'a>(routes: impl IntoIterator<Item = &'a [Pattern]>) -> Vec<Hidden> {
    let mut earlier = Trie::default();
    let mut hidden = Vec::new();
    for (route, patterns) in routes.into_iter().enumerate() {
        let mut takers = Vec::new();
        for pattern in patterns {
            let (host, parts) = (pattern.host.as_deref(), literal_parts(pattern));
            let taker = |method| earlier.first(method, host, parts.iter().map(Step::from));
            takers.extend(each_method(&pattern.methods).map(taker));
        }
        let takers: Option<Vec<Rank>> = takers.into_iter().collect();
        let last = takers.and_then(|takers| takers.into_iter().max());
        hidden.extend(last.map(|rank| Hidden { route, by: rank.route }));
        for (rank, pattern) in ranked(route, patterns) {
            earlier.insert(
                &pattern.methods,
                pattern.host.as_deref(),
                &literal_parts(pattern),
                rank,
            );
        }
    }
    hidden
}

fn ranked(route: usize, patterns: &[Pattern]) -> impl Iterator<Item = (Rank, &Pattern)> {
    patterns.iter().enumerate().map(move |(pattern, written)| (Rank { route, pattern }, written))
}

/// As a client would send it: `/café` arrives as `/caf%C3%A9`.
fn literal_parts(pattern: &Pattern) -> Vec<Part> {
    let encode = |text: &str| utf8_percent_encode(text, CONTROLS).to_string().into();
    let parts = pattern.parts.iter().map(|part| match part {
        Part::Text(text) => Part::Text(encode(text)),
        Part::Starting(text) => Part::Starting(encode(text)),
        other => other.clone(),
    });
    parts.collect()
}

fn is_lower_case(part: &Part) -> bool {
    !matches!(part, Part::Text(text) | Part::Starting(text) if text.contains(char::is_uppercase))
}

#[cfg(test)]
mod tests;
