//! A link to one Redis that delays, stalls, drops replies and resets. It runs on the test's runtime.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tollgate::store::Address;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Nothing reaches Redis for so long, and then all of it does, as with a frozen server.
    Freeze(Duration),
    /// The same for the connections that are open. New ones overtake them.
    StallRequests(Duration),
    StallReplies(Duration),
    /// The open connections never bring a reply again.
    DropReplies,
    /// Closes the gateway's end of the open connections. What it has sent still reaches Redis.
    Reset,
    /// A reset, and new connections are closed for so long.
    Refuse(Duration),
}

pub struct Relay {
    port: u16,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    /// In each direction.
    delay: Duration,
    frozen_until: Instant,
    refusing_until: Instant,
    connections: Vec<Weak<Connection>>,
    /// The ports of a Cluster's nodes, and those of their relays.
    ports: Vec<(u16, u16)>,
    was_disturbed: bool,
}

struct Connection {
    /// Until when requests and replies are held. `None` drops them.
    holds: Mutex<[Option<Instant>; 2]>,
    reset: CancellationToken,
}

const REQUESTS: usize = 0;
const REPLIES: usize = 1;

impl Relay {
    pub async fn to(redis: u16, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, now) = (listener.local_addr().unwrap().port(), Instant::now());
        let state = Arc::new(Mutex::new(State {
            delay,
            frozen_until: now,
            refusing_until: now,
            connections: Vec::new(),
            ports: Vec::new(),
            was_disturbed: false,
        }));
        let task = tokio::spawn(accept(listener, redis, Arc::clone(&state)));
        Self { port, state, _task: AbortOnDropHandle::new(task) }
    }

    /// One for each of a Cluster's nodes. In the slot map, they stand in for those.
    pub async fn to_each(nodes: &[u16], delay: Duration) -> Vec<Self> {
        let relays =
            futures_util::future::join_all(nodes.iter().map(|&node| Self::to(node, delay)));
        let relays = relays.await;
        let ports: Vec<_> =
            nodes.iter().zip(&relays).map(|(node, its)| (*node, its.port)).collect();
        relays.iter().for_each(|relay| relay.state.lock().ports.clone_from(&ports));
        relays
    }

    pub fn address(&self) -> Address {
        Address { host: "127.0.0.1".into(), port: self.port }
    }

    pub fn strike(&self, fault: Fault) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.was_disturbed = true;
        match fault {
            Fault::Freeze(time) => state.frozen_until = now + time,
            Fault::Refuse(time) => state.refusing_until = now + time,
            _ => {}
        }
        for connection in state.connections.iter().filter_map(Weak::upgrade) {
            let hold = |direction: usize, time| {
                let held = &mut connection.holds.lock()[direction];
                *held = held.map(|until| until.max(now + time));
            };
            match fault {
                Fault::Freeze(time) | Fault::StallRequests(time) => hold(REQUESTS, time),
                Fault::StallReplies(time) => hold(REPLIES, time),
                Fault::DropReplies => connection.holds.lock()[REPLIES] = None,
                Fault::Reset | Fault::Refuse(_) => connection.reset.cancel(),
            }
        }
    }

    /// Whether it had a fault, or its gateway gave up on a connection, as on a busy machine it may.
    pub fn was_disturbed(&self) -> bool {
        self.state.lock().was_disturbed
    }
}

async fn accept(listener: TcpListener, redis: u16, state: Arc<Mutex<State>>) {
    loop {
        let gateway = listener.accept().await.unwrap().0;
        let connection = {
            let (mut state, now) = (state.lock(), Instant::now());
            if now < state.refusing_until {
                continue;
            }
            let holds = Mutex::new([Some(state.frozen_until), Some(now)]);
            let connection = Arc::new(Connection { holds, reset: CancellationToken::new() });
            state.connections.retain(|open| open.strong_count() > 0);
            state.connections.push(Arc::downgrade(&connection));
            connection
        };
        tokio::spawn(serve(gateway, redis, connection, Arc::clone(&state)));
    }
}

async fn serve(gateway: TcpStream, redis: u16, own: Arc<Connection>, state: Arc<Mutex<State>>) {
    let Ok(redis) = TcpStream::connect(("127.0.0.1", redis)).await else { return };
    let [(from_gateway, to_gateway), (from_redis, to_redis)] = [gateway, redis].map(|stream| {
        stream.set_nodelay(true).unwrap();
        stream.into_split()
    });
    let (delay, request) = (state.lock().delay, Mutex::new(String::new()));
    let has = |word: &str| request.lock().contains(word);
    let (requests, replies) = (mpsc::channel(1_024), mpsc::channel(1_024));
    let note = |bytes: Vec<u8>| {
        // A link's connection shows itself by its first heartbeat.
        if !has("@gateways") {
            *request.lock() = String::from_utf8_lossy(&bytes).into_owned();
        }
        bytes
    };
    let rewrite = |bytes: Vec<u8>| {
        if !has("SLOTS") {
            return bytes;
        }
        let (text, ports) = (String::from_utf8(bytes).unwrap(), state.lock().ports.clone());
        let line = |line: &str| {
            let relay = ports.iter().find(|(node, _)| line == format!(":{node}\r\n"));
            relay.map_or(line.into(), |(_, relay)| format!(":{relay}\r\n"))
        };
        text.split_inclusive('\n').map(line).collect::<String>().into_bytes()
    };
    let gateway_end = async {
        let to_gateway = write(replies.1, to_gateway, &own, REPLIES);
        tokio::select! {
            () = read(from_gateway, requests.0, delay, note) => {}
            () = to_gateway => {}
            () = own.reset.cancelled() => {}
        }
        if has("@gateways") {
            state.lock().was_disturbed = true;
        }
    };
    let to_redis = write(requests.1, to_redis, &own, REQUESTS);
    tokio::join!(gateway_end, to_redis, read(from_redis, replies.0, delay, rewrite));
}

type Chunk = (Instant, Vec<u8>);

async fn read(
    mut from: OwnedReadHalf,
    into: mpsc::Sender<Chunk>,
    delay: Duration,
    change: impl Fn(Vec<u8>) -> Vec<u8>,
) {
    let mut buffer = vec![0; 16_384];
    while let Ok(size @ 1..) = from.read(&mut buffer).await {
        let _ = into.send((Instant::now() + delay, change(buffer[..size].to_vec()))).await;
    }
}

async fn write(
    mut chunks: mpsc::Receiver<Chunk>,
    mut to: OwnedWriteHalf,
    connection: &Connection,
    direction: usize,
) {
    while let Some((due, bytes)) = chunks.recv().await {
        let held = || connection.holds.lock()[direction].map(|held| held.max(due));
        while let Some(until) = held().filter(|until| Instant::now() < *until) {
            sleep_until(until).await;
        }
        if held().is_some() && to.write_all(&bytes).await.is_err() {
            return;
        }
    }
}
