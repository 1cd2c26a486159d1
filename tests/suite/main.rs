//! The tests that use real sockets, processes and Redis. One binary, so that they link once.
#![expect(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

mod support;

mod bad_policies;
mod behaviour;
mod clients;
mod command;
mod docs;
mod fleet;
mod headers;
mod library;
mod listeners;
mod properties;
mod proxy;
mod redis_faults;
mod reload;
mod routes;
mod streams;
mod upstreams;
