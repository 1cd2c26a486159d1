//! Several real engines on a real Redis, through links that fail at random.
//!
//! A seed makes a `scenario`: the fleet, its requests and its faults. `fleet` plays it in real time and
//! records what each request was told, and `checks` holds that against what Redis has in the end.
//!
//! `TOLLGATE_SEED` is the first seed and `TOLLGATE_SEEDS` their number. Timing is the machine's, so
//! a seed that failed may need a few runs to fail again. Run alone, it prints the gateways' log.

mod checks;
mod fleet;
mod scenario;

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::runtime::Builder;

use self::scenario::Scenario;
use crate::support::{Cluster, Redis, setting};

/// Most of a run is spent waiting.
const AT_ONCE: usize = 4;

#[test]
fn limits_hold_under_random_faults() {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    let (single, cluster) = (Redis::start(), runtime().block_on(Cluster::start()));
    let (single, cluster) =
        ([single.port()], Vec::from_iter(cluster.masters.iter().map(Redis::port)));
    let (first, count) = (setting("TOLLGATE_SEED", 1), setting("TOLLGATE_SEEDS", 36));
    let (next, failures, totals) =
        (AtomicU64::new(first), Mutex::new(Vec::new()), Mutex::new([0; 3]));

    let run = |seed| {
        let log = tracing_subscriber::fmt().with_test_writer().finish();
        let _log = (count == 1).then(|| tracing::subscriber::set_default(log));
        let scenario = Scenario::new(seed);
        let nodes = if scenario.is_sharded { &cluster[..] } else { &single };
        let record = runtime().block_on(fleet::play(&scenario, nodes));
        let figures = [record.requests.len(), record.local_decisions(), record.refusals()];
        totals.lock().iter_mut().zip(figures).for_each(|(total, figure)| *total += figure);
        checks::of(&scenario, &record)
    };
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for seed in seeds.take_while(|seed| *seed < first + count) {
                    let found =
                        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed)));
                    let found = found.unwrap_or_else(|_| vec!["the run panicked".into()]);
                    failures.lock().extend(found.iter().map(|what| format!("seed {seed}: {what}")));
                }
            });
        }
    });

    let ([requests, local, refused], failures) = (totals.into_inner(), failures.into_inner());
    println!("{count} seeds: {requests} requests, {local} decided from shares, {refused} refused");
    assert!(
        failures.is_empty(),
        "{}\nRun one again with: TOLLGATE_SEED=N TOLLGATE_SEEDS=1 tests/run.sh simulation",
        failures.join("\n")
    );
    assert!(count < 10 || (local > 0 && refused > 0), "no fault or no limit had any effect");
}
