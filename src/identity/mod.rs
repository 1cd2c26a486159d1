//! Who a request comes from: its address, and the facts that limits count by.

mod request;
mod sources;
mod trust;

pub use request::{RequestFacts, host};
pub use sources::Sources;
pub use trust::{Client, Trust};
