//! The idle connections to one server.
//!
//! The last one in is the first one out, so a few stay warm and the surplus of a burst expires.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::ServerUrl;
use super::connection::Connection;

const MAX_IDLE: usize = 1024;
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Node, uvicorn and Apache close a connection that idles for 5 s. Closing first spares the race
/// in which a request that cannot be sent twice meets their close.
const MAX_SWEEPS: u8 = 4;

#[derive(Debug)]
pub(super) struct Pool {
    server: ServerUrl,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Oldest first.
    idle: VecDeque<Idle>,
    sweeping: bool,
}

#[derive(Debug)]
struct Idle {
    connection: Box<Connection>,
    /// Its age, counted so that no request has to read the clock for it.
    sweeps: u8,
}

impl Pool {
    pub fn new(server: ServerUrl) -> Self {
        Self { server, state: Mutex::default() }
    }

    pub fn server(&self) -> &ServerUrl {
        &self.server
    }

    /// The newest connection that can take a request now.
    pub fn take(&self) -> Option<Box<Connection>> {
        let idle = &mut self.state.lock().idle;
        while idle.back().is_some_and(|last| last.connection.is_closed()) {
            idle.pop_back();
        }
        // One that is still finishing its last exchange stays for a later request.
        let newest = idle.iter().rposition(|entry| entry.connection.is_ready())?;
        idle.remove(newest).map(|entry| entry.connection)
    }

    pub fn lease(self: &Arc<Self>, connection: Box<Connection>) -> Lease {
        Lease { pool: Arc::clone(self), connection: Some(connection) }
    }

    fn put(self: &Arc<Self>, connection: Box<Connection>) {
        let mut state = self.state.lock();
        if state.idle.len() == MAX_IDLE {
            state.idle.pop_front();
        }
        state.idle.push_back(Idle { connection, sweeps: 0 });
        if !state.sweeping
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            state.sweeping = true;
            drop(state);
            runtime.spawn(sweep_until_empty(Arc::downgrade(self)));
        }
    }
}

impl State {
    /// Says whether anything is left for the next sweep.
    fn sweep(&mut self) -> bool {
        self.idle.retain_mut(|entry| {
            entry.sweeps += 1;
            entry.sweeps < MAX_SWEEPS && !entry.connection.is_closed()
        });
        self.sweeping = !self.idle.is_empty();
        self.sweeping
    }
}

async fn sweep_until_empty(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        if !pool.upgrade().is_some_and(|pool| pool.state.lock().sweep()) {
            return;
        }
    }
}

/// A connection in use, which returns to its pool when this is dropped.
///
/// That is safe halfway through a body too: hyper then closes the connection, and never calls it
/// ready again.
#[derive(Debug)]
pub(super) struct Lease {
    pool: Arc<Pool>,
    connection: Option<Box<Connection>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|open| !open.is_closed()) {
            self.pool.put(connection);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_connection_expires_unless_it_is_used() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let pool = Arc::new(Pool::new(url.parse().unwrap()));
        let mut connection =
            Connection::open(pool.server(), Duration::from_secs(60)).await.unwrap();

        for _ in 0..2 {
            pool.put(connection);
            for _ in 1..MAX_SWEEPS {
                assert!(pool.state.lock().sweep());
            }
            connection = pool.take().unwrap();
        }
        pool.put(connection);
        for _ in 0..MAX_SWEEPS {
            pool.state.lock().sweep();
        }
        assert!(pool.take().is_none());
    }
}
