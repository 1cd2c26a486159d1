//! What operators do to clients: look, reset, ban, and put on a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use http::StatusCode;

use super::Snapshot;
use crate::clock::Span;
use crate::limit::{Charge, Digest, Outcome, Terms, Verdict};
use crate::policy::{Limit, Named, PlanId, Who};
use crate::problem::Problem;
use crate::store::{Entry, Kind, Order, OrderError};

/// One client, under one policy.
pub struct Case {
    snapshot: Arc<Snapshot>,
    named: Named,
    /// The one limit that is meant, if not all.
    only: Option<String>,
}

/// A client's budget under one limit.
pub struct Budget<'a> {
    pub limit: &'a Limit,
    pub plan: Option<&'a str>,
    /// False if its requests may put it on another plan.
    pub is_plan_known: bool,
    /// `None` is `unlimited`.
    pub terms: Option<&'a Arc<Terms>>,
    /// `None` too if there is no telling without the store.
    pub verdict: Option<Verdict>,
}

impl Case {
    pub fn by_values(
        snapshot: Arc<Snapshot>,
        values: &BTreeMap<String, String>,
    ) -> Result<Self, Problem> {
        let Snapshot { policy, trust, sources, .. } = &*snapshot;
        let pairs = values.iter().map(|(name, value)| (&**name, &**value));
        let named = policy.name(pairs, &trust.headers, |address| trust.counted_as(address));
        let mut named = named.map_err(wrong)?;
        named.look_up(policy, |table, key, column| {
            let rows = &sources.tables.iter().find(|own| *own.name == *table)?.rows;
            let column = rows.column(column)?;
            Some(rows.find(key).map_or_else(Vec::new, |row| rows.cell(row, column).to_vec()))
        });
        Ok(Self { snapshot, named, only: None })
    }

    pub fn by_handle(snapshot: Arc<Snapshot>, handle: &str) -> Result<Self, Problem> {
        let who = Who::from_handle(handle).ok_or_else(|| wrong("That is no client's handle."))?;
        Ok(Self { snapshot, named: who.into(), only: None })
    }

    /// Leaves the other limits out of it.
    pub fn under(mut self, name: &str) -> Result<Self, Problem> {
        let policy = &self.snapshot.policy;
        let Some(limit) = policy.limits().iter().find(|limit| *limit.name == *name) else {
            return Err(unknown("limit", name, policy.limits().iter().map(|limit| &*limit.name)));
        };
        if policy.budget_of(&self.named, limit).is_none() {
            let by: Vec<_> = limit.by.iter().map(ToString::to_string).collect();
            let by = by.join(" and ");
            return Err(wrong(format!("Limit `{name}` counts by {by}. Name the client by that.")));
        }
        self.only = Some(name.into());
        Ok(self)
    }

    pub fn who(&self) -> &Who {
        &self.named.who
    }

    pub fn is_exact(&self) -> bool {
        self.snapshot.engine.store().is_up()
    }

    /// The operator's ban or plan: on this very client, or else on one of the values that name it.
    pub fn standing(&self, kind: Kind) -> Option<Arc<Entry>> {
        let in_force = self.snapshot.engine.overrides().in_force()?;
        self.who().and_parts().find_map(|who| in_force.get(kind, who.key()).cloned())
    }

    pub async fn budgets(&self) -> Vec<Budget<'_>> {
        let Snapshot { policy, engine, .. } = &*self.snapshot;
        let forced: Option<PlanId> =
            self.standing(Kind::Plan).and_then(|entry| policy.plan_named(entry.plan.as_ref()?));
        let budget = |(limit, client)| async move {
            let (plan, is_plan_known) = policy.plan_of(&self.named, limit, forced);
            let terms = limit.terms_on(plan);
            let decision =
                engine.peek(terms.map(|terms| look(terms, client)).into_iter().collect());
            let verdict = decision.await.iter().next().map(|(_, verdict)| *verdict);
            let plan = plan.and_then(|plan| policy.plan(plan)).map(|plan| &*plan.name);
            Budget { limit, plan, is_plan_known, terms, verdict }
        };
        join_all(self.limits().map(budget).collect::<Vec<_>>()).await
    }

    pub async fn reset(&self) -> Result<(), Problem> {
        let charges = self.charges();
        if self.limits().next().is_none() {
            let label = self.who().label();
            return Err(wrong(format!("No limit counts by {label} alone, so nothing was reset.")));
        }
        self.snapshot.engine.reset(&charges).await?;
        tracing::info!(
            client = self.who().label(),
            limit = self.only,
            "an operator reset a client"
        );
        Ok(())
    }

    pub async fn ban(&self, lasts: Option<Span>) -> Result<(), Problem> {
        self.snapshot.engine.order(Order::Ban(self.one_client()?), lasts).await?;
        let lasts = lasts.map(|lasts| lasts.to_string());
        tracing::info!(client = self.who().label(), lasts, "an operator banned a client");
        Ok(())
    }

    /// A limit that has banned the client is refilled too, or its next request would be banned anew.
    pub async fn unban(&self) -> Result<(), Problem> {
        let engine = &self.snapshot.engine;
        if self.only.is_none() {
            self.lift(Order::Unban).await?;
        }
        let mut banned = Vec::new();
        for charge in self.charges().into_iter().filter(|charge| charge.terms.ban.is_some()) {
            let decision = engine.peek([charge.clone()].into_iter().collect()).await;
            if !self.is_exact() || decision.iter().any(|(_, says)| says.outcome == Outcome::Banned)
            {
                banned.push(charge);
            }
        }
        engine.reset(&banned).await?;
        tracing::info!(client = self.who().label(), limit = self.only, "an operator lifted a ban");
        Ok(())
    }

    /// `None` takes the client off the plan that it was put on.
    pub async fn set_plan(&self, plan: Option<&str>, lasts: Option<Span>) -> Result<(), Problem> {
        let Snapshot { policy, engine, .. } = &*self.snapshot;
        match plan {
            None => self.lift(Order::Unplan).await?,
            Some(plan) if policy.plan_named(plan).is_none() => {
                return Err(unknown("plan", plan, policy.plans().iter().map(|plan| &*plan.name)));
            }
            Some(plan) => engine.order(Order::Plan(self.one_client()?, plan.into()), lasts).await?,
        }
        let lasts = lasts.map(|lasts| lasts.to_string());
        tracing::info!(client = self.who().label(), plan, lasts, "an operator set a client's plan");
        Ok(())
    }

    /// Of this very client. One on a whole address, say, is for others too, and stays.
    async fn lift(&self, order: fn(Who) -> Order) -> Result<(), OrderError> {
        self.snapshot.engine.order(order(self.who().clone()), None).await
    }

    fn one_client(&self) -> Result<Who, Problem> {
        if self.who().is_everybody() {
            return Err(wrong("That budget is everybody's. Name one client."));
        }
        self.snapshot.policy.check_identities(self.who()).map_err(wrong)?;
        Ok(self.who().clone())
    }

    /// A budget that everybody shares is one client's only where it is asked for.
    fn limits(&self) -> impl Iterator<Item = (&Limit, Digest)> {
        let policy = &self.snapshot.policy;
        let is_meant = |limit: &&Limit| match &self.only {
            Some(name) => *limit.name == **name,
            None => !limit.is_global() || self.who().limit() == Some(&limit.name),
        };
        let meant = policy.limits().iter().filter(is_meant);
        meant.filter_map(|limit| Some((limit, policy.budget_of(&self.named, limit)?)))
    }

    /// Under every plan, since plans with other periods keep their usage apart.
    fn charges(&self) -> Vec<Charge> {
        let tiers =
            |(limit, client)| Limit::tiers(limit).map(move |(_, terms)| look(terms, client));
        self.limits().flat_map(tiers).collect()
    }
}

fn look(terms: &Arc<Terms>, client: Digest) -> Charge {
    Charge { terms: Arc::clone(terms), client, cost: 0 }
}

fn wrong(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, detail.to_string())
}

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Problem {
    let known = known.take(100).collect::<Vec<_>>().join(", ");
    let known = if known.is_empty() { "none" } else { &known };
    wrong(format!("The policy has no {what} `{name:.100}`. It has: {known}."))
}

impl From<OrderError> for Problem {
    fn from(error: OrderError) -> Self {
        let status = match error {
            OrderError::Full => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}
