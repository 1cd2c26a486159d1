//! Counters.

#[derive(Debug, Default)]
pub struct Metrics {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogTarget {}
