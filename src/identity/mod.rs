//! Who a request comes from: its address, and the facts that limits count by.

mod networks;
mod request;
mod trust;

pub use networks::{NetworkError, Networks};
pub use request::{RequestFacts, host};
pub use trust::{Client, Trust};
