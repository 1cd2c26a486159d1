//! What `SIGTERM` lets finish.

use futures_util::SinkExt as _;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{accept_async, client_async};

use super::*;
use crate::support::{Raw, ReservedPort, Signal, eventually};

async fn stop_accepting(gateway: &Gateway) {
    gateway.signal(Signal::TERM);
    let refused = async || TcpStream::connect(gateway.address()).await.is_err();
    eventually("the listener to close", refused).await;
}

#[tokio::test]
async fn a_download_is_finished_and_an_idle_connection_closed() {
    for protocol in BOTH {
        let (upstream, go_on) = pausing_upstream();
        let mut gateway = gateway(&upstream, "");
        let mut idle = Link::to(gateway.address(), protocol).await;
        go_on.notify_one();
        assert_eq!(idle.status(get()).await, 200);
        let mut busy = Link::to(gateway.address(), protocol).await;
        let download = busy.send(get()).await;

        stop_accepting(&gateway).await;
        idle.closed().await;
        go_on.notify_one();
        assert_eq!(read(download).await, "firstlast", "{protocol:?}");
        assert!(gateway.wait_for_exit().success());
    }
}

#[tokio::test]
async fn a_websocket_outlives_the_time_outs_and_gets_its_drain_time() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut gateway = Gateway::start(&format!(
        "upstream: http://{}\nserver: {{body_timeout: 300ms, keep_alive: 300ms, drain: 1h}}",
        server.local_addr().unwrap()
    ));
    let stream = TcpStream::connect(gateway.address()).await.unwrap();
    let accept = async { accept_async(server.accept().await.unwrap().0).await.unwrap() };
    let opening = async { tokio::join!(client_async("ws://api/", stream), accept) };
    let (client, mut server) = soon("a handshake", opening).await;
    let (mut client, _) = client.unwrap();

    stop_accepting(&gateway).await;
    tokio::time::sleep(SHORT * 2).await;
    client.send(Message::text("still here")).await.unwrap();
    let message = soon("a message", server.next()).await.unwrap().unwrap();
    assert_eq!(message, Message::text("still here"));
    drop((client, server));
    assert!(gateway.wait_for_exit().success());
}

#[tokio::test]
async fn what_outlasts_drain_is_cut_off() {
    let (upstream, _never) = pausing_upstream();
    let mut gateway = gateway(&upstream, "drain: 300ms");
    let mut link = Link::to(gateway.address(), Protocol::Http2).await;
    let download = link.send(get()).await;
    gateway.signal(Signal::TERM);
    assert!(soon("the end", download.into_body().collect()).await.is_err());
    assert!(gateway.wait_for_exit().success());
    gateway.wait_for_log("cut off");
}

#[tokio::test]
async fn new_connections_are_served_during_drain_delay() {
    let upstream = Upstream::echo();
    let mut gateway = gateway(&upstream, "drain_delay: 1h");
    gateway.signal(Signal::TERM);
    gateway.wait_for_log("stopping");
    tokio::time::sleep(SHORT).await;
    assert_eq!(gateway.get("/").await.status, 200);
    gateway.signal(Signal::TERM);
    assert!(gateway.wait_for_exit().success());
}

#[tokio::test]
async fn clients_that_do_not_react_do_not_hold_up_a_stop() {
    let upstream = Upstream::echo();
    let mut gateway = gateway(&upstream, "");
    let _silent = TcpStream::connect(gateway.address()).await.unwrap();
    let mut link = Link::to(gateway.address(), Protocol::Http2).await;
    assert_eq!(link.status(get()).await, 200);
    gateway.signal(Signal::TERM);
    // This blocks the test's runtime, so the client never acknowledges GOAWAY.
    assert!(gateway.wait_for_exit().success());
}

#[tokio::test]
async fn a_response_during_drain_delay_says_that_its_connection_closes() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "drain_delay: 1h");
    let mut clients = Vec::new();
    for request in [GET, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"] {
        let mut client = Raw::connect(gateway.address()).await;
        client.write(request).await;
        assert!(!client.read_head().await.contains("close"));
        clients.push((client, request));
    }
    gateway.signal(Signal::TERM);
    gateway.wait_for_log("stopping");
    for (mut client, request) in clients {
        client.write(request).await;
        let last = client.read_to_end().await;
        assert!(last.contains(" 200 OK") && last.contains("connection: close\r\n"), "{last}");
    }
}

/// Each client reconnects when it is told to, until it is refused. Any other failure is a panic.
#[tokio::test]
async fn busy_clients_lose_no_request_to_a_stop() {
    for drain_delay in ["0s", "200ms"] {
        let upstream = Upstream::echo();
        // So that a client which reconnects late meets no other test's server.
        let port = ReservedPort::new();
        let policy = format!(
            "listen: {}\nupstream: {}\nserver: {{drain_delay: {drain_delay}}}",
            port.port(),
            upstream.url()
        );
        let mut gateway = Gateway::with_listeners(&policy).start();
        let client = async |_| {
            let mut answered = 0;
            while let Ok(stream) = TcpStream::connect(gateway.address()).await {
                let (mut link, mut is_open) = (Link::over(stream, Protocol::Http1).await, true);
                while is_open {
                    let response = link.send(post(sized(10))).await;
                    is_open = !response.headers().contains_key("connection");
                    assert_eq!((response.status().as_u16(), read(response).await.len()), (200, 10));
                    answered += 1;
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            }
            answered
        };
        let stop = async {
            eventually("traffic", async || upstream.count() > 200).await;
            gateway.signal(Signal::TERM);
        };
        let (answered, ()) =
            tokio::join!(futures_util::future::join_all((0..50).map(client)), stop);
        assert_eq!(answered.iter().sum::<usize>(), upstream.count());
        assert!(gateway.wait_for_exit().success());
    }
}
