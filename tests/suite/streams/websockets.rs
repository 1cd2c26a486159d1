//! A WebSocket handshake opens a tunnel, and nothing else does.

use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{accept_async, client_async};

use super::{ONE_AN_HOUR, gateway};
use crate::support::{Gateway, Raw, Signal, Upstream, eventually, get, soon};

const HANDSHAKE: &str = "GET /chat HTTP/1.1\r\nHost: api\r\nConnection: keep-alive, Upgrade\r\n\
    Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
const SWITCH: &str =
    "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n";

/// `settings` go into the upstream's block.
async fn before_socket(settings: &str, more: &str) -> (Gateway, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let block = format!("{{servers: ['http://{}'], {settings}}}", listener.local_addr().unwrap());
    (gateway(&block, more), listener)
}

async fn accept(listener: &TcpListener) -> TcpStream {
    soon("a connection from the gateway", listener.accept()).await.unwrap().0
}

/// Takes no byte that follows the head.
async fn read_head(stream: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(soon("a head", stream.read_u8()).await.unwrap().into());
    }
    head
}

/// The client's end, the upstream's, and the head that the client got for `answer`.
async fn shake(
    gateway: &Gateway,
    listener: &TcpListener,
    answer: &str,
) -> (TcpStream, TcpStream, String) {
    let mut client = TcpStream::connect(gateway.address()).await.unwrap();
    client.write_all(HANDSHAKE.as_bytes()).await.unwrap();
    let mut server = accept(listener).await;
    let asked = read_head(&mut server).await;
    assert!(asked.contains("connection: Upgrade\r\n") && asked.contains("upgrade: websocket\r\n"));
    server.write_all(answer.as_bytes()).await.unwrap();
    let head = read_head(&mut client).await;
    (client, server, head)
}

#[tokio::test]
async fn messages_pass_and_only_the_handshake_is_charged() {
    let (gateway, listener) = before_socket("", ONE_AN_HOUR).await;
    tokio::spawn(async move {
        let (sink, stream) = accept_async(accept(&listener).await).await.unwrap().split();
        stream.forward(sink).await
    });
    let open = async || {
        let stream = TcpStream::connect(gateway.address()).await.unwrap();
        soon("a handshake", client_async("ws://api/chat", stream)).await
    };
    let (mut socket, response) = open().await.unwrap();
    assert_eq!(response.headers()["x-ratelimit-remaining"], "0");
    for message in [Message::text("hello"), Message::binary(vec![7; 1 << 20]), Message::text("")] {
        futures_util::SinkExt::send(&mut socket, message.clone()).await.unwrap();
        assert_eq!(soon("an echo", socket.next()).await.unwrap().unwrap(), message);
    }
    assert!(matches!(open().await, Err(Error::Http(refusal)) if refusal.status() == 429));
}

#[tokio::test]
async fn each_direction_closes_by_itself() {
    let (gateway, listener) = before_socket("", "").await;
    let (mut client, server, head) = shake(&gateway, &listener, &format!("{SWITCH}early")).await;
    assert!(head.starts_with("HTTP/1.1 101") && head.contains("upgrade: websocket"), "{head}");
    client.write_all(b"all").await.unwrap();
    client.shutdown().await.unwrap();

    let mut server = Raw::from(server);
    assert_eq!(server.read_to_end().await, "all");
    server.write(", late").await;
    drop(server);
    assert_eq!(Raw::from(client).read_to_end().await, "early, late");
}

#[tokio::test]
async fn silence_closes_both_ends() {
    let (gateway, listener) = before_socket("idle_timeout: 1s", "").await;
    let (client, server, _) = shake(&gateway, &listener, SWITCH).await;
    for end in [client, server] {
        assert_eq!(Raw::from(end).read_to_end().await, "");
    }
}

#[tokio::test]
async fn a_stop_waits_for_the_tunnel() {
    let (mut gateway, listener) = before_socket("", "").await;
    let (client, server, _) = shake(&gateway, &listener, SWITCH).await;
    gateway.signal(Signal::TERM);
    eventually("a closed port", async || TcpStream::connect(gateway.address()).await.is_err())
        .await;
    let (mut client, mut server) = (Raw::from(client), Raw::from(server));
    client.write("still here").await;
    assert_eq!(server.read_until("here").await, "still here");
    drop((client, server));
    assert!(gateway.wait_for_exit().success());
}

#[tokio::test]
async fn after_a_declined_handshake_requests_are_still_counted() {
    let (gateway, listener) = before_socket("", ONE_AN_HOUR).await;
    let declined = "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n";
    let (mut client, _server, head) = shake(&gateway, &listener, declined).await;
    assert!(head.starts_with("HTTP/1.1 403"), "{head}");
    client.write_all(b"GET / HTTP/1.1\r\nHost: api\r\n\r\n").await.unwrap();
    assert!(read_head(&mut client).await.starts_with("HTTP/1.1 429"));
}

#[tokio::test]
async fn a_switch_to_another_protocol_is_a_502() {
    let (gateway, listener) = before_socket("", "").await;
    let (_, _, head) = shake(&gateway, &listener, &SWITCH.replace("websocket", "h2c")).await;
    assert!(head.starts_with("HTTP/1.1 502"), "{head}");
}

#[tokio::test]
async fn half_a_handshake_is_an_ordinary_request() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream.url(), "");
    let offer = |protocol| get("/").header("upgrade", protocol);
    let keyed = |protocol| offer(protocol).header("sec-websocket-key", "a");
    for call in [
        keyed("websocket"),
        offer("websocket").header("connection", "upgrade"),
        keyed("h2c").header("connection", "upgrade"),
        keyed("websocket").header("connection", "upgrade").body("body"),
    ] {
        assert_eq!(gateway.send(call).await.status, 200);
        assert_eq!(upstream.last().header("upgrade"), None);
    }
}
