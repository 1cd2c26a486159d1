//! A reverse proxy with rate limits that are exact across a fleet.
//!
//! A module imports only from those listed before it.

pub mod clock;
pub mod units;

pub mod limit;

pub mod body;
pub mod metrics;
pub mod problem;
pub mod tls;

pub mod policy;

pub mod store;

pub mod upstream;

pub mod identity;

pub mod engine;

pub mod config;

pub mod gateway;

pub mod middleware;

pub mod admin;

pub mod server;

pub mod tools;

pub mod cli;

pub use identity::Verified;
