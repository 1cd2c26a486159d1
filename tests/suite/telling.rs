//! What clients are told beyond the defaults: refusals, each limit's headers, CORS and usage.

mod cors;
mod refusals;
mod usage;

use crate::support::{Gateway, Upstream};

fn gateway(upstream: &Upstream, rules: &str) -> Gateway {
    Gateway::start(&format!("upstream: {}\n{rules}", upstream.url()))
}
