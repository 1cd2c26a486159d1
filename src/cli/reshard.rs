//! `tollgate reshard`: moves the data in Redis to the policy's number of `shards`.

use super::{Failure, print};
use crate::config::Config;
use crate::store::{Moved, ReshardStep, StoreSettings, reshard};

pub(super) fn run(config: &Config) -> Result<(), Failure> {
    let StoreSettings::Redis(redis) = &config.store else {
        return Err(Failure::Other(
            "the policy's `store` is not Redis, so it has no shards".into(),
        ));
    };
    // A closed output is no reason to stop halfway.
    let report = |step| drop(print(&describe(step)));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(reshard(redis, report)).map_err(|error| Failure::Other(error.to_string()))?;
    let (prefix, shards) = (&redis.prefix, redis.shards());
    Ok(print(&format!("The data under the prefix {prefix} is laid out for `shards: {shards}`.\n"))?)
}

fn describe(step: ReshardStep) -> String {
    match step {
        ReshardStep::Inferred(shards) => {
            format!("Redis had no record of its shards. Its keys fit `shards: {shards}`.\n")
        }
        ReshardStep::Moving { from, to, is_resumed } => {
            let verb = if is_resumed { "Finishing an interrupted move" } else { "Moving" };
            format!("{verb} from `shards: {from}` to `shards: {to}`.\n")
        }
        ReshardStep::Moved(Moved { budgets, overrides, stale }) => {
            let overrides = if overrides { ", and operators' bans and plans" } else { "" };
            let mut text = format!("Moved {budgets} keys of usage{overrides}.\n");
            if stale > 0 {
                text += &format!("Left {stale} keys of an earlier number where they were.\n");
            }
            text
        }
    }
}
