//! The admin listener's connections, bounded in number and in how long they may stay silent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use crate::config::AdminSettings;
use crate::gateway::Gateway;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: usize = 64 << 10;
/// It also closes a connection that is idle between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping this closes them all.
pub(crate) struct Connections {
    router: Router,
    /// The oldest is first.
    open: VecDeque<AbortOnDropHandle<hyper::Result<()>>>,
}

impl Connections {
    pub fn new(gateway: Arc<Gateway>, settings: AdminSettings) -> Self {
        Self { router: super::router(gateway, settings), open: VecDeque::new() }
    }

    /// When there are too many the oldest gives way, so that idle ones cannot lock a probe out.
    pub fn serve(&mut self, stream: TcpStream) {
        self.open.retain(|task| !task.is_finished());
        if self.open.len() >= MAX_CONNECTIONS {
            self.open.pop_front();
        }
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_header_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.router.clone()));
        self.open.push_back(AbortOnDropHandle::new(tokio::spawn(connection)));
    }
}
