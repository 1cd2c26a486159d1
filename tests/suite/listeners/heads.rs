//! What comes between requests: heads, idleness, and the number of connections.

use std::time::Instant;

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::time::{sleep, timeout};

use super::*;
use crate::support::Raw;

const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const NO_SETTINGS: &str = "\0\0\0\x04\0\0\0\0\0";

#[tokio::test]
async fn connections_that_never_ask_are_closed_while_others_are_served() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "header_timeout: 1s");
    let start = Instant::now();
    let mut silent = Vec::new();
    for opening in ["", "PRI * HT", PREFACE, &format!("{PREFACE}{NO_SETTINGS}")].repeat(100) {
        let mut connection = Raw::connect(gateway.address()).await;
        connection.write(opening).await;
        silent.push(connection);
    }
    assert_eq!(gateway.get("/").await.status, 200);
    for mut connection in silent {
        connection.read_to_end().await;
        assert!(start.elapsed() >= Duration::from_secs(1));
    }
}

#[tokio::test]
async fn a_head_that_trickles_in_gets_408_be_it_the_first_or_a_later_one() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "header_timeout: 1s");
    let trickle = async |before: &str| {
        let (mut reader, mut writer) =
            TcpStream::connect(gateway.address()).await.unwrap().into_split();
        writer.write_all(format!("{before}GET / HTTP/1.1\r\nX-Slow: ").as_bytes()).await.unwrap();
        tokio::spawn(async move {
            while writer.write_all(b"x").await.is_ok() {
                sleep(SHORT / 10).await;
            }
        });
        let mut answers = String::new();
        soon("the end", reader.read_to_string(&mut answers)).await.unwrap();
        answers
    };
    let (first, later) = tokio::join!(trickle(""), trickle(GET));
    assert!(first.starts_with("HTTP/1.1 408 "), "{first}");
    assert!(later.starts_with("HTTP/1.1 200 ") && later.contains("HTTP/1.1 408 "), "{later}");
}

#[tokio::test]
async fn a_head_may_pause_within_its_time() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "keep_alive: 300ms");
    let mut connection = Raw::connect(gateway.address()).await;
    for part in ["P", "UT /slow HTTP/1.1\r\nHo", "st: api\r\n"] {
        connection.write(part).await;
        sleep(SHORT * 3 / 2).await;
    }
    connection.write("\r\n").await;
    assert!(connection.read_head().await.starts_with("HTTP/1.1 200 "));
    assert_eq!((upstream.last().method.as_str(), &*upstream.last().target), ("PUT", "/slow"));
}

#[tokio::test]
async fn an_idle_connection_outlives_header_timeout() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "header_timeout: 1s");
    let idle = async |protocol| {
        let mut link = Link::to(gateway.address(), protocol).await;
        assert_eq!(link.status(post(sized(100_000))).await, 200);
        sleep(SHORT * 5).await;
        assert_eq!(link.status(post(sized(100_000))).await, 200);
    };
    tokio::join!(idle(Protocol::Http1), idle(Protocol::Http2));
}

#[tokio::test]
async fn an_idle_connection_is_closed_after_keep_alive() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "keep_alive: 300ms");
    for protocol in BOTH {
        let start = Instant::now();
        let mut link = Link::to(gateway.address(), protocol).await;
        assert_eq!(link.status(get()).await, 200);
        link.closed().await;
        assert!(start.elapsed() >= SHORT, "{protocol:?}");
    }
    let mut connection = Raw::connect(gateway.address()).await;
    connection.write(format!("{GET}\r\n")).await;
    assert!(!connection.read_to_end().await.contains(" 408 "), "an empty line is no request");
}

#[tokio::test]
async fn a_head_over_max_header_size_gets_431() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "max_header_size: 4KiB");
    for protocol in BOTH {
        let mut link = Link::to(gateway.address(), protocol).await;
        for (length, status) in [(3_500, 200), (4_500, 431)] {
            let mut request = get();
            request.headers_mut().insert("x-large", "x".repeat(length).parse().unwrap());
            assert_eq!(link.status(request).await, status, "{protocol:?}");
        }
    }
    assert_eq!(upstream.count(), 2);
}

#[tokio::test]
async fn a_connection_over_max_connections_waits_for_another_to_close() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "max_connections: 2");
    let mut seated = Vec::new();
    for protocol in BOTH {
        let mut link = Link::to(gateway.address(), protocol).await;
        assert_eq!(link.status(get()).await, 200);
        seated.push(link);
    }
    let mut third = Raw::connect(gateway.address()).await;
    third.write(GET).await;
    gateway.wait_for_log("`server.max_connections` (2) is reached");
    assert!(timeout(SHORT, third.read_head()).await.is_err());
    seated.pop();
    assert!(third.read_head().await.starts_with("HTTP/1.1 200 "));
}

#[tokio::test]
async fn a_long_head_is_served_however_it_is_split_and_times_out_if_unfinished() {
    let upstream = Upstream::echo();
    let (patient, hasty) = (gateway(&upstream, ""), gateway(&upstream, "header_timeout: 300ms"));
    let start = format!("GET / HTTP/1.1\r\nHost: api\r\nX-Long: {}", "x".repeat(60_000));
    for end in ["\r\n\r\n", "\n\n"] {
        let mut client = Raw::connect(patient.address()).await;
        client.write(&start).await;
        for byte in end.bytes() {
            // A round trip, in which the gateway reads what came before.
            patient.get("/").await;
            client.write([byte]).await;
        }
        assert!(client.read_head().await.starts_with("HTTP/1.1 200 "));
    }
    assert!(crate::support::raw(hasty.address(), start).await.starts_with("HTTP/1.1 408 "));
}
