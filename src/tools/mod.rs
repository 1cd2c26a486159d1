//! What the command does besides serving a policy.

pub mod demo;
