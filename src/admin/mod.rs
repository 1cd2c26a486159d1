//! The admin listener.

mod clients;
mod dashboard;
