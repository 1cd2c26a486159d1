//! Turns a request's routes and facts into what it is charged.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::reader::Reader;
use super::trie::Rank;
use super::{Definition, Facts, Limit, LimitId, Missing, Policy, RouteLimit, Routing};
use crate::limit::{Charge, Charges, Digest};
use crate::problem::Problem;

/// A limit that a request meets, and what it costs there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Met {
    pub limit: LimitId,
    pub cost: u64,
    /// Limits that tell clients apart in the same way have the same number, and share a digest.
    group: usize,
}

/// The limits that each route meets, `always` first and each once.
#[derive(Debug)]
pub(super) struct Tariffs {
    unrouted: Box<[Met]>,
    routes: Vec<Box<[Met]>>,
}

impl Tariffs {
    pub fn new(definition: &Definition) -> Self {
        let mut groups = HashMap::default();
        let defaults = definition.limits.iter().enumerate().map(|(index, limit)| {
            let sources: Vec<_> = limit.by.iter().map(|identity| identity.sources()).collect();
            let group = *groups.entry((sources, limit.missing)).or_insert(index);
            Met { limit: LimitId(index), cost: limit.cost, group }
        });
        let defaults: Vec<_> = defaults.collect();
        let tariff = |own: &[RouteLimit]| {
            let always = definition.always.iter().map(|&limit| RouteLimit { limit, cost: None });
            let mut tariff: Vec<Met> = Vec::new();
            for RouteLimit { limit, cost } in always.chain(own.iter().copied()) {
                let Some(default) = defaults.get(limit.0) else { continue };
                match tariff.iter_mut().find(|met| met.limit == limit) {
                    Some(met) => met.cost = cost.unwrap_or(met.cost),
                    None => tariff.push(Met { cost: cost.unwrap_or(default.cost), ..*default }),
                }
            }
            tariff.into_boxed_slice()
        };
        let routes = definition.routes.iter().map(|route| tariff(&route.limits)).collect();
        Self { unrouted: tariff(&[]), routes }
    }

    fn of(&self, reading: Option<Rank>) -> &[Met] {
        reading.and_then(|rank| self.routes.get(rank.route)).unwrap_or(&self.unrouted)
    }
}

impl Policy {
    /// The limits of both readings of the path: `always` first, each once, at its higher cost.
    pub fn limits_met(&self, routing: &Routing) -> SmallVec<[Met; 4]> {
        let mut all = SmallVec::<[Met; 4]>::from_slice(self.tariffs.of(routing.literal));
        if routing.lenient != routing.literal {
            for other in self.tariffs.of(routing.lenient) {
                match all.iter_mut().find(|met| met.limit == other.limit) {
                    Some(met) => met.cost = met.cost.max(other.cost),
                    None => all.push(*other),
                }
            }
        }
        all
    }

    /// What to charge for a request, or why it cannot be counted: 400 or 401.
    pub fn charges(&self, routing: &Routing, facts: &impl Facts) -> Result<Charges, Problem> {
        let all = self.limits_met(routing);
        let limits = || all.iter().filter_map(|met| Some((met, self.limit(met.limit)?)));
        let reader = Reader::new(self, routing, facts);
        // A preflight's budgets are apart, so a request that names its sender must not pass for one.
        let is_preflight =
            facts.is_preflight() && !limits().any(|(_, limit)| reader.has_credentials(limit));
        let preflight = is_preflight.then(|| reader.preflight());

        let mut known = SmallVec::<[(usize, Option<Digest>); 4]>::new();
        let mut charges = Charges::new();
        for (met, limit) in limits().filter(|(_, limit)| has_effect(limit)) {
            let client = match known.iter().find(|(group, _)| *group == met.group) {
                _ if is_preflight => preflight,
                Some(&(_, client)) => client,
                None => {
                    let client = reader.client(limit)?;
                    known.push((met.group, client));
                    client
                }
            };
            if let (Some(client), Some(terms)) = (client, &limit.terms) {
                charges.push(Charge { terms: Arc::clone(terms), client, cost: met.cost });
            }
        }
        Ok(charges)
    }
}

/// An unlimited limit may still demand an identity.
fn has_effect(limit: &Limit) -> bool {
    limit.terms.is_some() || limit.missing == Missing::Reject
}
