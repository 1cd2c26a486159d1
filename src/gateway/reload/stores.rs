//! What becomes of the stored data when a gateway restarts with another policy.

use super::changes::Version;
use crate::store::{RedisSettings, StateFile, StoreSettings, Topology};

const ALL: &str = "every limit starts from zero, and bans and plans are left behind";

pub(super) fn change(old: Version<'_>, new: Version<'_>) -> Option<String> {
    let address = |version: Version<'_>| version.listen.first().map(|first| first.address);
    let has_moved = address(old) != address(new);
    let (old, new) = match (old.store, new.store) {
        (StoreSettings::Redis(old), StoreSettings::Redis(new)) => (old, new),
        (StoreSettings::Redis(_), _) => {
            return Some(format!("{ALL}: the store is no longer Redis"));
        }
        (_, StoreSettings::Redis(_)) => return Some(format!("{ALL}: the store changes to Redis")),
        (StoreSettings::Embedded(old), StoreSettings::Embedded(new)) => {
            return file_change(&old.file, &new.file, has_moved);
        }
    };
    let cause = |what, old: &dyn ToString, new: &dyn ToString| {
        let (old, new) = (old.to_string(), new.to_string());
        (old != new).then(|| format!("{what} changes from {old} to {new}"))
    };
    let elsewhere = cause("the store's `prefix`", &old.prefix, &new.prefix).or(cause(
        "the store's database",
        &old.database,
        &new.database,
    ));
    if let Some(cause) = elsewhere {
        return Some(format!("{ALL}: {cause}"));
    }
    let moved = (!shares_a_server(old, new)).then(|| {
        format!(
            "the store changes to another {}: unless that has the same data, {ALL}",
            new.topology
        )
    });
    let resharded = cause("`shards`", &old.shards(), &new.shards()).map(|cause| {
        format!(
            "{cause}: stop every gateway and run `tollgate reshard POLICY`, which keeps all usage"
        )
    });
    moved.into_iter().chain(resharded).reduce(|one, other| format!("{one}; and {other}"))
}

fn shares_a_server(old: &RedisSettings, new: &RedisSettings) -> bool {
    match (&old.topology, &new.topology) {
        (Topology::Cluster { seeds: old, .. }, Topology::Cluster { seeds: new, .. }) => {
            old.iter().any(|seed| new.contains(seed))
        }
        (
            Topology::Sentinel { sentinels: old, master },
            Topology::Sentinel { sentinels: new, master: new_master },
        ) => master == new_master && old.iter().any(|one| new.iter().any(|other| one.0 == other.0)),
        (old, new) => old == new,
    }
}

/// `has_moved` says that the first listener has another address.
fn file_change(old: &StateFile, new: &StateFile, has_moved: bool) -> Option<String> {
    let cause = match (old, new) {
        (StateFile::None, _) => return None,
        (_, StateFile::None) => {
            return Some(format!("{ALL}: the store no longer has a state file"));
        }
        (StateFile::Default(_), StateFile::Default(_)) if has_moved => {
            "each listen address has a state file of its own"
        }
        _ if old != new => "the state file changes",
        _ => return None,
    };
    Some(format!("{cause}: unless you move the old file there, {ALL}"))
}
