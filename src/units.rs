//! Rates, durations and sizes, as people write them.

use crate::clock::Span;

/// So many units in a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    pub amount: u64,
    pub period: Span,
}

impl Rate {
    /// The largest amount, burst or cost. Sums of a few stay below 2^53, where Lua is exact.
    pub const MAX_AMOUNT: u64 = 1_000_000_000_000_000;
}
