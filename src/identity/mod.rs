//! Who a request comes from: its address, and the facts that limits count by.

mod networks;
mod trust;

pub use networks::{NetworkError, Networks};
pub use trust::{Client, Trust};
