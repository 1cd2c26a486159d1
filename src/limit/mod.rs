//! The algorithms, as pure functions of a budget's state and the time.

mod charge;
mod rule;

pub use charge::{Charge, Charges, Digest, OnStoreError, Terms};
pub use rule::{Algorithm, Rule, RuleError};
