//! Who a request comes from: its address, and the facts that limits count by.

mod body;
mod full;
pub mod jwt;
mod request;
mod sources;
mod supplied;
pub mod table;
mod texts;
mod trust;

pub use body::{Fields, ReadAhead, Room};
pub use full::FullFacts;
pub use request::{RequestFacts, host};
pub use sources::{Sources, Table};
pub use supplied::{Verified, Vouched};
pub use trust::{Client, Trust};
