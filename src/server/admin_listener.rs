//! The socket of the policy's `admin`, for the proxy and for the library.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{ServerError, listener};
use crate::admin::Connections;
use crate::config::{AdminSettings, Config};
use crate::gateway::Gateway;

/// Bound before the gateway starts, so that a busy port is reported at once.
pub(crate) struct AdminListener {
    address: SocketAddr,
    socket: TcpListener,
    settings: AdminSettings,
}

impl AdminListener {
    pub fn open(config: &Config) -> Result<Option<Self>, ServerError> {
        let Some(settings) = config.admin.clone() else { return Ok(None) };
        let (address, socket) = listener::open(settings.address)?;
        Ok(Some(Self { address, socket, settings }))
    }

    pub fn serve(self, gateway: &Arc<Gateway>) -> (SocketAddr, AbortOnDropHandle<()>) {
        let Self { address, socket, settings } = self;
        tracing::info!("admin on http://{address}");
        let mut connections = Connections::new(Arc::clone(gateway), settings);
        let task = tokio::spawn(async move {
            loop {
                connections.serve(listener::accept(&socket).await.0);
            }
        });
        (address, AbortOnDropHandle::new(task))
    }
}
