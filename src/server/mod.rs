//! Listeners, client connections and shutdown. `stack.rs` shows the way of a request.

mod connection;
mod forward;
mod forwarding;
mod hop_by_hop;
mod listener;
mod request_id;
mod shutdown;
mod stack;
mod tunnel;
mod upload;

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub(crate) use listener::accept;
use shutdown::{Shutdown, Signals};

use crate::clock::Clock;
use crate::config::{Config, ServerSettings};
use crate::gateway::Gateway;
use crate::store::StartError;

/// How long requests in flight may take once the gateway has been told to stop.
const DRAIN: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot catch signals: {0}")]
    Signals(io::Error),
    #[error(transparent)]
    Gateway(#[from] StartError),
}

/// The runtime to serve on. A single worker gets one that never hands a task to another thread.
pub fn runtime(settings: &ServerSettings) -> io::Result<Runtime> {
    let workers = settings.workers.or_else(|| std::thread::available_parallelism().ok());
    match workers.map_or(1, NonZeroUsize::get) {
        1 => Builder::new_current_thread().enable_all().build(),
        workers => Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
    }
}

/// A gateway that is taking requests.
#[derive(Debug)]
pub struct Server {
    gateway: Arc<Gateway>,
    addresses: Vec<SocketAddr>,
    signals: Signals,
    shutdown: Arc<Shutdown>,
}

impl Server {
    pub async fn start(config: Config) -> Result<Self, ServerError> {
        listener::raise_open_file_limit();
        // Before the store is tried, so that a busy port is reported at once.
        let mut listeners = Vec::new();
        for address in config.listen.iter().map(|listener| listener.address) {
            let bound = listener::bind(address).and_then(|bound| Ok((bound.local_addr()?, bound)));
            listeners.push(bound.map_err(|cause| ServerError::Listen { address, cause })?);
        }
        let gateway = Gateway::start(config, Clock::System).await?;
        let signals = Signals::catch().map_err(ServerError::Signals)?;

        let mut server = Self {
            gateway: gateway.clone(),
            addresses: Vec::new(),
            signals,
            shutdown: Arc::default(),
        };
        for (address, listener) in listeners {
            server.shutdown.spawn(listen(listener, gateway.clone(), Arc::clone(&server.shutdown)));
            server.addresses.push(address);
            tracing::info!("listening on http://{address}");
        }
        Ok(server)
    }

    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.gateway
    }

    /// Where it listens, with the real port in place of 0.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Serves until SIGTERM or SIGINT, and then finishes what is in flight, unless a second signal
    /// comes first.
    pub async fn serve_until_signal(mut self) {
        self.signals.next().await;
        tracing::info!("stopping");
        let drained = tokio::select! {
            drained = tokio::time::timeout(DRAIN, self.shutdown.drain()) => drained.is_ok(),
            () = self.signals.next() => false,
        };
        if !drained {
            tracing::warn!("requests still in flight are cut off");
        }
    }
}

async fn listen(listener: TcpListener, gateway: Arc<Gateway>, shutdown: Arc<Shutdown>) {
    let accepting = async {
        loop {
            let (stream, peer) = accept(&listener).await;
            shutdown.spawn(connection::serve(stream, peer, gateway.clone(), Arc::clone(&shutdown)));
        }
    };
    tokio::select! {
        () = accepting => {}
        () = shutdown.begun() => {}
    }
}
