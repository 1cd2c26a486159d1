//! What replacing one policy with another does to usage, for a reload and for `check --against`.
//!
//! A budget's key is its limit's [`Terms::scope`] and its client's digest. Usage carries over
//! exactly where both stay the same. `clients` compares the digests.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::{ReloadError, Snapshot, clients, stores};
use crate::config::{AdminSettings, Config, Listener, ServerSettings};
use crate::identity::{Sources, Trust};
use crate::limit::{Algorithm, Part, Terms};
use crate::policy::{Limit, PlanId, Policy};
use crate::store::StoreSettings;

/// One consequence, as a sentence.
#[derive(Clone, Debug)]
pub struct Change {
    /// False where no usage is lost and nothing stands in the way.
    pub is_warning: bool,
    pub text: String,
}

/// A policy, be it running or only loaded.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub policy: &'a Policy,
    pub trust: &'a Trust,
    pub sources: &'a Sources,
    pub store: &'a StoreSettings,
    pub listen: &'a [Listener],
    server: &'a ServerSettings,
    admin: &'a Option<AdminSettings>,
}

impl<'a> From<&'a Config> for Version<'a> {
    fn from(
        Config { policy, trust, sources, store, listen, server, admin, .. }: &'a Config,
    ) -> Self {
        Self { policy, trust, sources, store, listen, server, admin }
    }
}

impl<'a> From<&'a Snapshot> for Version<'a> {
    fn from(running: &'a Snapshot) -> Self {
        let Snapshot { policy, trust, sources, store, listen, server, admin, .. } = running;
        Self { policy, trust, sources, store, listen, server, admin }
    }
}

impl Config {
    /// What would come of putting this policy in the place of `old`.
    pub fn changes_from(&self, old: &Self) -> Vec<Change> {
        let (old, new) = (old.into(), self.into());
        let fixed = Some(needing_restart(old, new)).filter(|keys| !keys.is_empty());
        let restart = fixed.map(|keys| warning(ReloadError::NeedsRestart(keys).to_string()));
        let store = stores::change(old, new).map(warning);
        restart.into_iter().chain(store).chain(to_usage(old, new)).collect()
    }
}

fn warning(text: String) -> Change {
    Change { is_warning: true, text }
}

pub(super) fn needing_restart(old: Version<'_>, new: Version<'_>) -> Vec<&'static str> {
    let addresses = |all: &[Listener]| all.iter().map(|each| each.address).collect::<Vec<_>>();
    let changes = [
        ("`listen`", addresses(old.listen) != addresses(new.listen)),
        ("`store`", !old.store.is_same_store(new.store)),
        ("`admin`", old.admin != new.admin),
        ("`server.workers`", old.server.workers != new.server.workers),
    ];
    changes.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect()
}

/// What happens to each limit's usage, in one store.
pub(super) fn to_usage(old: Version<'_>, new: Version<'_>) -> Vec<Change> {
    let by_name: HashMap<_, _> =
        new.policy.limits().iter().map(|each| (&each.name, each)).collect();
    let mut changes = Vec::new();
    for before in old.policy.limits().iter().filter(|limit| limit.tiers().next().is_some()) {
        let name = &before.name;
        let Some(after) = by_name.get(name) else {
            let text = "is removed, and under another name it starts from zero";
            changes.push(warning(format!("limit `{name}` {text}")));
            continue;
        };
        let tiers = tiers((old.policy, before), (new.policy, after));
        let mut causes = IndexMap::<_, Vec<_>>::new();
        for Tier { clients, old, new } in &tiers {
            if let Some(cause) = rule_change(old, new) {
                causes.entry(cause).or_default().push(clients.as_str());
            }
        }
        let mut causes: Vec<_> = (causes.into_iter())
            .map(|(cause, clients)| match clients.len() == tiers.len() {
                true => format!(": {cause}"),
                false => format!(" for clients {}: {cause}", clients.join(" or ")),
            })
            .collect();
        if !tiers.is_empty() {
            causes.extend(clients::changes((old, before), (new, after)));
        }
        if causes.is_empty() {
            changes.extend(tiers.iter().find_map(zone_change));
        }
        let sentence = |cause| warning(format!("limit `{name}` starts from zero{cause}"));
        changes.extend(causes.into_iter().map(sentence));
    }
    changes
}

/// The clients of one plan, or of none, where both versions of a limit count them.
struct Tier<'a> {
    clients: String,
    old: &'a Arc<Terms>,
    new: &'a Arc<Terms>,
}

fn tiers<'a>(old: (&Policy, &'a Limit), new: (&Policy, &'a Limit)) -> Vec<Tier<'a>> {
    let ((old_policy, old), (new_policy, new)) = (old, new);
    let listed_before =
        old.plans.iter().map(|&(plan, _)| (Some(plan), same_plan(plan, old_policy, new_policy)));
    let listed_now =
        new.plans.iter().map(|&(plan, _)| (same_plan(plan, new_policy, old_policy), Some(plan)));
    let pairs: IndexSet<_> =
        [(None, None)].into_iter().chain(listed_before).chain(listed_now).collect();
    let tier = |(before, after): (Option<PlanId>, Option<PlanId>)| {
        let plan = after.and_then(|id| new_policy.plan(id));
        let plan = plan.or(before.and_then(|id| old_policy.plan(id)));
        let clients =
            plan.map_or("on no plan".into(), |plan| format!("on the plan `{}`", plan.name));
        Some(Tier { clients, old: old.terms_on(before)?, new: new.terms_on(after)? })
    };
    pairs.into_iter().filter_map(tier).collect()
}

/// The plan of `other` that has the same name, or else a new name for the same condition.
fn same_plan(id: PlanId, own: &Policy, other: &Policy) -> Option<PlanId> {
    let plan = own.plan(id)?;
    other.plan_named(&plan.name).or_else(|| {
        let renamed = other.plans().iter().position(|candidate| {
            own.plan_named(&candidate.name).is_none()
                && candidate.condition.to_string() == plan.condition.to_string()
        });
        renamed.map(PlanId)
    })
}

/// Why budgets have other keys under the `new` terms, if they do.
fn rule_change(old: &Terms, new: &Terms) -> Option<String> {
    if old.scope(Part::Usage) == new.scope(Part::Usage) {
        return None;
    }
    let (old, new) = (old.rule(), new.rule());
    let (from, to) = (old.rate().period, new.rate().period);
    let has_periods = ![old, new].iter().any(|rule| rule.algorithm() == Algorithm::Concurrent);
    let period =
        (has_periods && from != to).then(|| format!("its period changes from {from} to {to}"));
    let kind = match (old.calendar(), new.calendar()) {
        (None, Some(_)) => Some("it gains a `calendar`"),
        (Some(_), None) => Some("it loses its `calendar`"),
        _ => (old.algorithm() != new.algorithm()).then_some("its algorithm changes"),
    };
    Some(kind.map(String::from).into_iter().chain(period).collect::<Vec<_>>().join(", and "))
}

/// The zone is no part of a key, and a window stores when it closes.
fn zone_change(Tier { old, new, .. }: &Tier<'_>) -> Option<Change> {
    let (from, to) = (old.rule().calendar()?.zone_name(), new.rule().calendar()?.zone_name());
    let text = format!(
        "limit `{}` keeps its usage though its `calendar` changes from {from} to {to}: a window \
         that is open ends by {from}, and the next one by {to}",
        new.name()
    );
    (from != to).then_some(Change { is_warning: false, text })
}
