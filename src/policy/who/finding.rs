//! Finds who a request comes from: for a charge, and among the clients that operators have named.

use std::sync::Arc;

use foldhash::HashMap;
use http::StatusCode;
use smallvec::SmallVec;

use super::{Hex, Trait, Who, key, shown};
use crate::limit::{Charge, Digest};
use crate::policy::reader::{Reader, digest};
use crate::policy::{Definition, Facts, Identity, PlanId, Policy, Routing, Source, Value};
use crate::problem::Problem;

/// The names of the identities that together name a client.
pub type Shape = Arc<[Box<str>]>;

/// What operators have said of clients, by [`Who::key`].
pub trait Standing {
    /// Each shape in use, and whether any ban has it. Of several plans, the first shape's holds.
    fn shapes(&self) -> impl Iterator<Item = (&Shape, bool)>;
    fn is_banned(&self, key: Digest) -> bool;
    fn plan(&self, key: Digest) -> Option<&str>;
}

/// All that a client can be named by.
#[derive(Debug)]
pub(in crate::policy) struct Directory {
    /// `ip`, the policy's `identities`, and what else its limits count by.
    all: Vec<Identity>,
    places: HashMap<Box<str>, usize>,
}

impl Directory {
    pub fn new(definition: &Definition) -> Self {
        let counted = definition.limits.iter().flat_map(|limit| &limit.by);
        let tables = definition.origins.tables.iter().map(|(_, by)| by);
        let (mut all, mut places, ip) = (Vec::new(), HashMap::default(), Source::Ip.into());
        for identity in [&ip].into_iter().chain(&definition.identities).chain(counted).chain(tables)
        {
            if identity.sources() != [Source::Global] {
                places.entry(identity.to_string().into()).or_insert_with(|| {
                    all.push(identity.clone());
                    all.len() - 1
                });
            }
        }
        Self { all, places }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Identity> {
        self.all.get(*self.places.get(name)?)
    }

    /// Bare sources stand for the identity that they are part of, so that one client has one name.
    pub(super) fn widen<'a>(&'a self, identity: &'a Identity) -> &'a Identity {
        let holds = |wider: &&Identity| {
            identity.sources().iter().all(|source| wider.sources().contains(source))
        };
        let wider = self.all.iter().rev().filter(holds).filter(|_| identity.name.is_none());
        wider.max_by_key(|wider| (wider.name.is_some(), wider.sources().len())).unwrap_or(identity)
    }
}

impl Policy {
    /// What a client can be named by.
    pub fn identities(&self) -> &[Identity] {
        &self.directory.all
    }

    /// Whose budget `charge` is, for the request that it was made for.
    pub fn who(&self, routing: &Routing, facts: &impl Facts, charge: &Charge) -> Option<Who> {
        let (reader, limit) = (Reader::new(self, routing, facts), self.limit_of(charge)?);
        let is_preflight = reader.preflight() == charge.client;
        let mut parts = Vec::new();
        for identity in limit.by.iter().filter(|by| by.sources() != [Source::Global]) {
            let found = (identity.sources().iter().filter(|_| !is_preflight))
                .find_map(|source| Some((source, reader.source(source).ok()??)));
            let part = found.and_then(|(source, value)| self.describe(identity, source, &value));
            let part = part.unwrap_or_else(|| Trait::address(facts.address()));
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        Some(Who { parts, budget: Some((limit.name.clone(), Hex(charge.client))) })
    }

    /// `None` for an address.
    pub(super) fn describe(&self, by: &Identity, source: &Source, value: &Value) -> Option<Trait> {
        let identity = self.directory.widen(by);
        let (text, is_secret) = match value {
            Value::Address => return None,
            Value::Verified(text) => (text, false),
            Value::Sent(text) => (text, identity.secret && !matches!(source, Source::Segment(_))),
        };
        let digest = digest(std::slice::from_ref(value), [0; 4].into());
        let name = identity.name.as_deref().map_or_else(|| source.to_string(), Into::into);
        Some(Trait {
            identity: identity.to_string().into(),
            digest: Hex(digest),
            label: format!("{name}={}", shown(text, is_secret, digest)).into(),
        })
    }

    /// Whether telling these clients from others takes a verified token.
    pub fn needs_token_for(&self, standing: &impl Standing) -> bool {
        let names = standing.shapes().flat_map(|(shape, _)| shape.iter());
        let mut identities = names.filter_map(|name| self.directory.get(name));
        self.origins().token.is_some()
            && identities.any(|by| {
                self.origins().behind(by).iter().any(|source| matches!(source, Source::Claim(_)))
            })
    }

    /// The plan that an operator has put the request's client on, or the 403 of a ban.
    pub fn standing(
        &self,
        routing: &Routing,
        facts: &impl Facts,
        standing: &impl Standing,
    ) -> Result<Option<PlanId>, Problem> {
        let (reader, mut plan) = (Reader::new(self, routing, facts), None);
        for (shape, has_bans) in standing.shapes() {
            let keys = match self.keys(&reader, shape) {
                Ok(keys) => keys,
                // Either value might be the banned one.
                Err(ambiguous) if has_bans => return Err(ambiguous),
                Err(_) => continue,
            };
            if has_bans && keys.iter().any(|key| standing.is_banned(*key)) {
                return Err(Problem::new(StatusCode::FORBIDDEN, "This client is banned."));
            }
            plan = plan.or_else(|| self.plan_named(standing.plan(*keys.first()?)?));
        }
        Ok(plan)
    }

    pub fn plan_named(&self, name: &str) -> Option<PlanId> {
        self.plans().iter().position(|plan| *plan.name == *name).map(PlanId)
    }

    /// A key for each side of each `or` that the request has. The first is the one that counts.
    fn keys(
        &self,
        reader: &Reader<'_, impl Facts>,
        shape: &Shape,
    ) -> Result<SmallVec<[Digest; 2]>, Problem> {
        let mut sides = SmallVec::<[SmallVec<[Digest; 2]>; 2]>::new();
        for name in shape.iter() {
            let mut digests = SmallVec::new();
            for source in self.directory.get(name).map_or(&[][..], Identity::sources) {
                let value = reader.source(source)?;
                digests.extend(value.map(|value| digest(&[value], reader.facts.address())));
            }
            sides.push(digests);
        }
        let combination = |mut number: usize| {
            key(shape.iter().zip(&sides).map(|(name, digests)| {
                let side = number % digests.len();
                number /= digests.len();
                (&**name, &digests[side])
            }))
        };
        Ok((0..sides.iter().map(SmallVec::len).product()).map(combination).collect())
    }
}
