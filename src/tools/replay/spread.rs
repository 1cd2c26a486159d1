//! The spread of clients' peaks under one limit, and the limit that they suggest.

use super::{Bar, Peaks};
use crate::limit::{Algorithm, Rule};
use crate::units::Rate;

pub(super) fn of(mut peaks: Vec<u64>, rule: &Rule) -> Option<Peaks> {
    peaks.sort_unstable();
    let max = *peaks.last()?;
    let share = |thousandths: usize| {
        let rank = (peaks.len() * thousandths).div_ceil(1_000);
        peaks.get(rank.saturating_sub(1)).copied().unwrap_or(max)
    };
    let (rate, enough) = (rule.rate(), share(999).max(1));
    let (unit, suggested) = match rule.algorithm() {
        Algorithm::Concurrent => ("at once".into(), format!("{enough} at once")),
        Algorithm::TokenBucket => ("in a burst".into(), format!("{rate}, burst {enough}")),
        _ => (format!("in {}", rate.period), Rate { amount: enough, ..rate }.to_string()),
    };
    Some(Peaks {
        unit,
        allowed: rule.capacity(),
        p50: share(500),
        p90: share(900),
        p99: share(990),
        p999: share(999),
        max,
        suggested,
        histogram: histogram(&peaks, rule.capacity()),
    })
}

/// Bars end at 1, 2, 5, 10, 20 and so on, and at `allowed`. `peaks` are sorted.
fn histogram(peaks: &[u64], allowed: u64) -> Vec<Bar> {
    let round = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let mut ends: Vec<_> = round.chain([allowed, u64::MAX]).collect();
    ends.sort_unstable();
    ends.dedup();
    let (Some(&least), Some(&most)) = (peaks.first(), peaks.last()) else { return Vec::new() };
    let starts =
        [least.min(allowed).min(1)].into_iter().chain(ends.iter().map(|end| end.saturating_add(1)));
    let below = |bound: u64| peaks.partition_point(|peak| *peak < bound);
    (starts.zip(&ends))
        .filter(|&(from, &to)| to >= least.min(allowed) && from <= most.max(allowed))
        .map(|(from, &to)| {
            let clients = peaks.partition_point(|peak| *peak <= to) - below(from);
            Bar { from, to, clients: clients as u64 }
        })
        .collect()
}
