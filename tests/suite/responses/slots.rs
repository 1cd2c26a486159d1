//! When a slot is let go.

use http_body_util::Empty;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use super::{CHUNKED, GET, Stage, chunk, head, on_each_store, whole};
use crate::support::{Call, Gateway, Raw, Redis, Signal, Upstream, eventually, soon};

const LOCK: &str = "lock: {concurrent: 1}";
const HANDSHAKE: &str = "GET / HTTP/1.1\r\nHost: api\r\nConnection: Upgrade\r\n\
    Upgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
const SWITCH: &str =
    "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n";

async fn comes_free(stage: &Stage) {
    eventually("a free lock", async || stage.is_free().await).await;
}

#[tokio::test]
async fn a_clients_next_request_finds_the_lock_free() {
    let upstream = Upstream::start(async |request| {
        let status = request.uri().path()[1..].parse::<u16>().unwrap();
        http::Response::builder().status(status).body("x".repeat(50_000)).unwrap()
    });
    on_each_store(async |store| {
        let url = upstream.url();
        let policy = format!("upstream: {url}\nstore: {store}\nlimits: {{{LOCK}}}\nalways: lock");
        let gateway = Gateway::start(&policy);
        let mut clients = [gateway.connect().await, gateway.connect().await];
        let kinds = [("GET", 200), ("HEAD", 200), ("GET", 204), ("GET", 304), ("POST", 500)];
        for (turn, (method, status)) in kinds.into_iter().cycle().take(300).enumerate() {
            let reply = clients[turn % 2].send(Call::new(method, &format!("/{status}"))).await;
            assert_eq!(reply.status, status);
        }
    })
    .await;
}

#[tokio::test]
async fn hang_ups_at_every_stage_leak_no_slot() {
    on_each_store(async |store| {
        let stage = Stage::new(store, LOCK).await;

        // Before the answer: the upstream is still at work.
        for (request, answer) in [(GET, &*head(200, CHUNKED)), (HANDSHAKE, SWITCH)] {
            let (client, mut server, _) = stage.ask(request).await;
            stage.hang_up(client).await;
            assert!(!stage.is_free().await);
            server.write(answer).await;
            comes_free(&stage).await;
        }

        // In an upload, which the upstream then sees break off.
        for rest in
            ["Content-Length: 99\r\n\r\npart", "Transfer-Encoding: chunked\r\n\r\n9\r\npart"]
        {
            let request = format!("POST / HTTP/1.1\r\nHost: api\r\n{rest}");
            let (client, mut server, _) = stage.ask(&request).await;
            server.read_until("part").await;
            assert!(!stage.is_free().await);
            drop(client);
            server.read_to_end().await;
            comes_free(&stage).await;
        }

        // In a download.
        let (mut client, mut server, _) = stage.ask(GET).await;
        server.write(head(200, CHUNKED) + &chunk("part")).await;
        client.read_until("part").await;
        assert!(!stage.is_free().await);
        drop(client);
        comes_free(&stage).await;

        // The upstream's own, before its answer and in it.
        for answer in ["", &head(200, "Content-Length: 99")] {
            let (mut client, mut server, _) = stage.ask(GET).await;
            server.write(answer).await;
            drop(server);
            client.read_to_end().await;
            assert!(stage.is_free().await);
        }

        // At once, which may be while the store decides.
        for _ in 0..100 {
            let mut client = Raw::connect(stage.gateway.address()).await;
            client.write("GET /quick HTTP/1.1\r\nHost: api\r\n\r\n").await;
        }
        comes_free(&stage).await;
    })
    .await;
}

#[tokio::test]
async fn a_reset_http2_stream_keeps_its_slot_until_the_upstream_answers() {
    let stage = Stage::new("memory", LOCK).await;
    let socket = TokioIo::new(TcpStream::connect(stage.gateway.address()).await.unwrap());
    let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), socket);
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let mut get = |path: &str| {
        let request = http::Request::get(format!("http://api{path}"));
        sender.send_request(request.body(Empty::<bytes::Bytes>::new()).unwrap())
    };
    let answer = get("/");
    let mut server = Raw::from(soon("the gateway", stage.listener.accept()).await.unwrap().0);
    server.read_head().await;
    drop(answer);
    for _ in 0..5 {
        assert_eq!(get("/quick").await.unwrap().status(), 429);
    }
    server.write(whole(200, "done")).await;
    comes_free(&stage).await;
}

#[tokio::test]
async fn a_waiter_follows_the_holder_and_one_that_left_takes_nothing() {
    on_each_store(async |store| {
        let stage = Stage::new(store, "lock: {concurrent: 1, wait: 1m}").await;
        let (_holder, mut server, _) = stage.ask(GET).await;
        let mut leaver = Raw::connect(stage.gateway.address()).await;
        leaver.write(GET).await;
        stage.gateway.get("/probe").await;
        stage.hang_up(leaver).await;
        // Had the leaver been forwarded, it would hold the lock for ever.
        let answer = async {
            stage.gateway.get("/probe").await;
            server.write(whole(200, "done")).await;
        };
        assert!(tokio::join!(stage.is_free(), answer).0);
    })
    .await;
}

#[tokio::test]
async fn a_websocket_holds_its_slot_until_it_closes() {
    on_each_store(async |store| {
        let stage = Stage::new(store, LOCK).await;
        let (mut client, mut server, _) = stage.ask(HANDSHAKE).await;
        server.write(format!("{SWITCH}hello")).await;
        client.read_until("hello").await;
        assert!(!stage.is_free().await);
        drop((client, server));
        comes_free(&stage).await;
    })
    .await;
}

#[tokio::test]
async fn sigterm_frees_the_slots_of_requests_that_it_cuts_off() {
    let redis = Redis::start();
    let store = redis.patient_store();
    let (mut stopping, other) = (Stage::new(&store, LOCK).await, Stage::new(&store, LOCK).await);
    let _in_flight = stopping.ask(GET).await;
    assert!(!other.is_free().await);
    stopping.gateway.signal(Signal::TERM);
    assert!(stopping.gateway.wait_for_exit().success());
    assert!(other.is_free().await);
}

#[tokio::test]
async fn sigterm_waits_for_an_upstream_that_still_works_under_a_lock() {
    let redis = Redis::start();
    let store = redis.patient_store();
    let mut stopping = Stage::with_drain(&store, LOCK, "1h").await;
    let other = Stage::new(&store, LOCK).await;
    let (client, mut server, _) = stopping.ask(GET).await;
    stopping.hang_up(client).await;
    stopping.gateway.signal(Signal::TERM);
    stopping.gateway.wait_for_log("stopping");
    for _ in 0..100 {
        assert!(!other.is_free().await);
    }
    server.write(whole(200, "")).await;
    assert!(stopping.gateway.wait_for_exit().success());
    assert!(other.is_free().await);
}
