//! HTTP/2 to the servers.

use std::sync::Arc;

use futures_util::future::join_all;
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpListener;
use tokio::sync::Barrier;

use super::backend::{Backend, MAX_STREAMS};
use super::{describe, gateway};
use crate::support::{Gateway, Raw, get, post, raw};

fn before(url: &str, more: &str) -> Gateway {
    gateway(&format!("{{servers: '{url}', protocol: http2}}\n{more}"))
}

#[tokio::test]
async fn in_the_clear_grpc_gets_http2_and_an_upgrade_never_does() {
    let backend = Backend::start(None, describe).await;
    let auto = gateway(&backend.url());
    for (kind, sent) in [("grpc+proto", "HTTP/2.0 http://api/m -"), ("grpc-web", "HTTP/1.1 /m api")]
    {
        let call = post("/m").header("Content-Type", format!("application/{kind}"));
        assert_eq!(auto.send(call.header("Host", "api")).await.text(), sent);
    }
    let call = get("/").header("Connection", "Upgrade").header("Upgrade", "websocket");
    let call = call
        .header("Sec-WebSocket-Version", "13")
        .header("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==");
    assert!(before(&backend.url(), "").send(call).await.text().starts_with("HTTP/1.1"));
}

#[tokio::test]
async fn a_burst_opens_as_few_connections_as_the_server_allows() {
    let all_arrived = Arc::new(Barrier::new(3 * MAX_STREAMS));
    let backend = Backend::start(None, move |_| {
        let all_arrived = Arc::clone(&all_arrived);
        async move {
            all_arrived.wait().await;
            Response::new(String::new())
        }
    })
    .await;
    let gateway = before(&backend.url(), "");
    let replies = join_all((0..3 * MAX_STREAMS).map(|_| gateway.get("/"))).await;
    assert!(replies.iter().all(|reply| reply.status == 200));
    assert_eq!(backend.connections.lock().len(), 3);
}

#[tokio::test]
async fn a_request_that_was_turned_away_is_sent_again_with_its_body() {
    const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
    const REFUSED_STREAM: &[u8] = b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x07";
    const GOAWAY: &[u8] = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";
    for refusal in [REFUSED_STREAM, GOAWAY] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = before(&format!("http://{}", listener.local_addr().unwrap()), "");
        let refuse_once = async {
            let (mut stream, mut read) = (listener.accept().await.unwrap().0, Vec::new());
            stream.write_all(SETTINGS).await.unwrap();
            while memchr::memmem::find(&read, b"payload").is_none() {
                assert_ne!(stream.read_buf(&mut read).await.unwrap(), 0);
            }
            stream.write_all(refusal).await.unwrap();
            (stream, Backend::on(listener, None, describe))
        };
        let call = post("/a").header("Host", "api").body("payload");
        let (reply, _servers) = tokio::join!(gateway.send(call), refuse_once);
        assert_eq!(reply.text(), "HTTP/2.0 http://api/a - payload");
    }
}

#[tokio::test]
async fn a_large_body_and_trailers_pass_both_ways() {
    let echo = async |request: Request<Incoming>| {
        Response::builder().header("trailer", "x-sum").body(request.into_body()).unwrap()
    };
    let backend = Backend::start(None, echo).await;
    let gateway = before(&backend.url(), "");
    let large = vec![7; 4 << 20];
    assert!(gateway.send(post("/").body(large.clone())).await.body == large);
    let request = "POST / HTTP/1.1\r\nHost: api\r\nConnection: close\r\nTE: trailers\r\n\
        Transfer-Encoding: chunked\r\nTrailer: x-sum\r\n\r\n2\r\nhi\r\n0\r\nx-sum: 5\r\n\r\n";
    assert!(raw(gateway.address(), request).await.ends_with("hi\r\n0\r\nx-sum: 5\r\n\r\n"));
}

#[tokio::test]
async fn a_server_that_stops_reading_is_a_504_and_a_broken_upload_a_400() {
    let backend = Backend::start(None, async |_unread: Request<Incoming>| {
        std::future::pending::<Response<String>>().await
    })
    .await;
    let gateway = before(&backend.url(), "routes: {match: /slow, timeout: 100ms}");
    assert_eq!(gateway.send(post("/slow").body(vec![0; 3 << 19])).await.status, 504);
    let broken = "POST / HTTP/1.1\r\nHost: api\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n";
    assert!(raw(gateway.address(), broken).await.starts_with("HTTP/1.1 400"));
}

#[tokio::test]
async fn an_answer_before_the_uploads_end_gets_through() {
    let refuse = async |_| Response::builder().status(413).body(String::from("too much")).unwrap();
    let backend = Backend::start(None, refuse).await;
    let gateway = before(&backend.url(), "");
    let mut client = Raw::connect(gateway.address()).await;
    client.write("POST / HTTP/1.1\r\nHost: api\r\nContent-Length: 9000\r\n\r\nthe start").await;
    assert!(client.read_until("too much").await.starts_with("HTTP/1.1 413"));
}
