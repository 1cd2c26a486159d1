//! A stream moves at the pace of its ends: nothing is held back, and nothing piles up.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tokio::time::{sleep, timeout};

use super::gateway;
use super::pipes::{Desk, Http2, next_data, pipe, rest, whole};
use crate::support::{Raw, get};

#[tokio::test]
async fn each_event_arrives_at_once_and_a_pause_outlasts_the_time_outs() {
    let mut desk = Desk::open().await;
    let bounds = "server: {header_timeout: 1s, body_timeout: 1s, keep_alive: 1s}";
    let gateway = gateway(&format!("{{servers: ['{}'], timeout: 1s}}", desk.url), bounds);
    let mut answer = async || {
        let (writer, body) = pipe();
        desk.next()
            .await
            .1
            .send(Response::builder().header("content-type", "text/event-stream"), body);
        writer
    };
    let mut old = gateway.connect().await;
    let (over_1, writer_1) = tokio::join!(old.stream(get("/")), answer());
    let mut new = Http2::connect(gateway.address()).await;
    let (over_2, writer_2) = tokio::join!(new.send(Request::get("http://a/"), whole("")), answer());

    let mut streams = [(writer_1, over_1.unwrap()), (writer_2, over_2)];
    // The binary runs on the real clock, so its time-outs are short in place of a long pause.
    for pause in [Duration::ZERO, Duration::from_millis(2500)] {
        sleep(pause).await;
        for (writer, response) in &mut streams {
            writer.data("data: tick\n\n").await;
            assert_eq!(next_data(response.body_mut()).await, "data: tick\n\n");
        }
    }
    for (writer, response) in streams {
        drop(writer);
        assert_eq!(rest(response.into_body()).await.0, "");
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_the_upstream_back() {
    let mut desk = Desk::open().await;
    let gateway = gateway(&desk.url, "");
    let mut old = Raw::connect(gateway.address()).await;
    old.write("GET / HTTP/1.1\r\nHost: api\r\n\r\n").await;
    let mut new = Http2::connect(gateway.address()).await;
    let _unread = new.send(Request::get("http://api/"), whole(""));

    let mebibyte = Bytes::from(vec![0; 1 << 20]);
    for _ in 0..2 {
        let (writer, body) = pipe();
        desk.next().await.1.send(Response::builder(), body);
        let mut sent = 0;
        while timeout(Duration::from_millis(300), writer.data(mebibyte.clone())).await.is_ok() {
            sent += 1;
            // The kernel's buffers on two connections take most of this.
            assert!(sent < 100, "the gateway keeps reading");
        }
    }
}
