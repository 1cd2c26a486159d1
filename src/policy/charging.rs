//! Turns a request's routes and facts into what it is charged.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::needs::Reads;
use super::reader::Reader;
use super::trie::Rank;
use super::{
    Definition, Facts, Identity, Limit, LimitId, Missing, Needs, Policy, RouteLimit, Routing, Value,
};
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
    unrouted: Tariff,
    routes: Vec<Tariff>,
    limits: Vec<Reads>,
}

#[derive(Debug)]
struct Tariff {
    met: Box<[Met]>,
    reads: Reads,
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
        let limits = definition.limits.iter().map(|limit| Reads::of(limit.by.iter(), definition));
        let limits: Vec<_> = limits.collect();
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
            let mut reads = Reads::default();
            tariff.iter().filter_map(|met| limits.get(met.limit.0)).for_each(|own| reads.add(own));
            Tariff { met: tariff.into(), reads }
        };
        let routes = definition.routes.iter().map(|route| tariff(&route.limits)).collect();
        Self { unrouted: tariff(&[]), routes, limits }
    }

    fn of(&self, reading: Option<Rank>) -> &Tariff {
        reading.and_then(|rank| self.routes.get(rank.route)).unwrap_or(&self.unrouted)
    }
}

impl Policy {
    /// The limits of both readings of the path: `always` first, each once, at its higher cost.
    pub fn limits_met(&self, routing: &Routing) -> SmallVec<[Met; 4]> {
        let mut all = SmallVec::<[Met; 4]>::from_slice(&self.tariffs.of(routing.literal).met);
        if routing.lenient != routing.literal {
            for other in &self.tariffs.of(routing.lenient).met {
                match all.iter_mut().find(|met| met.limit == other.limit) {
                    Some(met) => met.cost = met.cost.max(other.cost),
                    None => all.push(*other),
                }
            }
        }
        all
    }

    /// What must be at hand before [`charges`](Self::charges) is asked.
    pub fn needs(&self, routing: &Routing) -> Needs<'_> {
        Needs([routing.literal, routing.lenient].map(|reading| &self.tariffs.of(reading).reads))
    }

    /// The request's final routing, if that hangs on a route's `when`. Ask once the token is at
    /// hand, and before the body is read.
    pub fn choose_route(&self, _: &Routing, _: &impl Facts) -> Result<Option<Routing>, Problem> {
        Ok(None)
    }

    /// The first of the identity's sources that the request has, or a 400.
    pub fn value<'a>(
        &'a self,
        routing: &'a Routing,
        facts: &'a impl Facts,
        identity: &Identity,
    ) -> Result<Option<Value<'a>>, Problem> {
        Reader::new(self, routing, facts).identity(identity)
    }

    /// The charges that are certain before any body or token is read, or the 403 of `deny`.
    pub fn address_charges(
        &self,
        routing: &Routing,
        facts: &impl Facts,
    ) -> Result<Charges, Problem> {
        let mut all = self.limits_met(routing);
        all.retain(|met| self.tariffs.limits.get(met.limit.0).is_some_and(Reads::is_at_hand));
        self.charge(&all, routing, facts)
    }

    /// A charge of nothing, on the client's plan, for every limit whose identity the request's
    /// head supplies.
    pub fn budgets(&self, routing: &Routing, facts: &impl Facts) -> Charges {
        let reader = Reader::new(self, routing, facts);
        let limits = self.limits().iter().zip(&self.tariffs.limits);
        let budget = |(limit, _): (&Limit, _)| {
            limit.by.iter().try_for_each(|by| reader.identity(by).ok().flatten().map(drop))?;
            Some(Charge {
                terms: limit.terms.clone()?,
                client: reader.client(limit).ok()??,
                cost: 0,
            })
        };
        limits.filter(|(_, reads)| !reads.body()).filter_map(budget).collect()
    }

    /// What to charge for a request, or why it cannot be counted: 400 or 401.
    pub fn charges(&self, routing: &Routing, facts: &impl Facts) -> Result<Charges, Problem> {
        self.charge(&self.limits_met(routing), routing, facts)
    }

    fn charge(
        &self,
        all: &[Met],
        routing: &Routing,
        facts: &impl Facts,
    ) -> Result<Charges, Problem> {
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
