//! WebSockets, gRPC, events and HTTP/2 pass through the real binary as they are sent.

mod grpc;
mod http2;
mod pace;
mod pipes;
mod websockets;

use crate::support::Gateway;

/// A gateway before `upstream`, which is a URL or a block, with `more` lines of policy.
fn gateway(upstream: &str, more: &str) -> Gateway {
    Gateway::start(&format!("upstream: {upstream}\n{more}"))
}

const ONE_AN_HOUR: &str = "limits: {api: {rate: 1/h, burst: 1}}\nalways: [api]";
