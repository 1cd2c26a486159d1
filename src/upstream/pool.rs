//! The idle HTTP/1.1 connections to one server.
//!
//! The last one in is the first one out, so a few stay warm and the surplus of a burst expires.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::http1::Connection;

/// Responses come in waves. With less room, a busy gateway closes connections only to open others.
const MAX_IDLE: usize = 16_384;
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Node, uvicorn and Apache close a connection that idles for 5 s. Closing first spares the race
/// in which a request that cannot be sent twice meets their close.
const MAX_SWEEPS: u8 = 4;

#[derive(Debug, Default)]
pub(super) struct Pool {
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
    /// The newest connection that can take a request now.
    pub fn take(&self) -> Option<Box<Connection>> {
        let idle = &mut self.state.lock().idle;
        while idle.back_mut().is_some_and(|last| last.connection.is_spent()) {
            idle.pop_back();
        }
        // One that is still finishing its last exchange stays for a later request.
        let is_fit = |entry: &mut Idle| !entry.connection.is_spent() && entry.connection.is_ready();
        let newest = idle.iter_mut().rposition(is_fit)?;
        idle.remove(newest).map(|entry| entry.connection)
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().idle.is_empty()
    }

    pub fn put(self: &Arc<Self>, mut connection: Box<Connection>) {
        if connection.is_spent() {
            return;
        }
        if !connection.is_ready() {
            connection.driver.detach();
        }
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
            entry.sweeps < MAX_SWEEPS && !entry.connection.is_spent()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::upstream::capacity::{Bounds, Resource, Usage};
    use crate::upstream::dial::Dialed;
    use crate::upstream::dns::Origin;
    use crate::upstream::socket::Socket;

    /// With its far end, which keeps it open.
    async fn open() -> (Box<Connection>, tokio::io::DuplexStream) {
        let (near, far) = tokio::io::duplex(64);
        let file = Arc::<Usage>::default().take(Resource::Files, Bounds::NONE).unwrap();
        let socket = Socket::new(Box::new(near), file, Duration::from_secs(60));
        let dialed = Dialed { socket, origin: Origin::default(), is_http2: false };
        (Connection::open(dialed).await.unwrap(), far)
    }

    #[tokio::test(start_paused = true)]
    async fn a_wave_of_ten_thousand_responses_closes_no_connection() {
        let (pool, mut far_ends) = (Arc::new(Pool::default()), Vec::new());
        for _ in 0..10_000 {
            let (connection, far) = open().await;
            pool.put(connection);
            far_ends.push(far);
        }
        assert_eq!(pool.state.lock().idle.len(), far_ends.len());
    }

    #[tokio::test]
    async fn a_connection_expires_unless_it_is_used() {
        let (pool, (mut connection, _far)) = (Arc::new(Pool::default()), open().await);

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
