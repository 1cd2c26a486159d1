//! Bodies stream both ways, keep their framing, and never cost a client its answer.

use super::{CHUNKED, Exchange, GET, NO_CONTENT, REFUSE_ALL, before_echo};
use crate::support::{Raw, post, raw};

/// More than the sockets between two processes hold.
const LARGE: usize = 24 << 20;

fn upload_head(length: usize, more: &str) -> String {
    format!("POST / HTTP/1.1\r\nHost: api\r\nContent-Length: {length}\r\n{more}\r\n")
}

#[tokio::test]
async fn each_chunk_passes_before_the_next_exists() {
    let head = "POST / HTTP/1.1\r\nHost: api\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut exchange = Exchange::begin(head).await;
    exchange.answer(CHUNKED).await;

    for chunk in ["3\r\none\r\n", "3\r\ntwo\r\n", "0\r\n\r\n"] {
        exchange.client.write(chunk).await;
        assert_eq!(exchange.server.read_until(chunk).await, chunk);
        exchange.server.write(chunk).await;
        assert_eq!(exchange.client.read_until(chunk).await, chunk);
    }
}

#[tokio::test]
async fn a_large_body_arrives_whole_both_ways() {
    let (gateway, _upstream) = before_echo("");
    let body = b"0123456789abcdefg".repeat(300_000);
    assert!(gateway.send(post("/").body(body.clone())).await.body == body);
}

#[tokio::test]
async fn trailers_reach_a_client_that_asks_for_them() {
    let mut exchange = Exchange::begin("GET / HTTP/1.1\r\nHost: api\r\nTE: trailers\r\n\r\n").await;
    assert!(exchange.head.contains("te: trailers"), "{}", exchange.head);
    exchange
        .answer(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: x-sum\r\n\r\n\
             1\r\na\r\n0\r\nx-sum: 97\r\n\r\n",
        )
        .await;
    assert_eq!(exchange.client.read_head().await, "1\r\na\r\n0\r\nx-sum: 97\r\n\r\n");
}

#[tokio::test]
async fn no_body_is_invented() {
    for (method, response) in [
        ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"),
        ("HEAD", CHUNKED),
        ("GET", NO_CONTENT),
        ("GET", "HTTP/1.1 304 Not Modified\r\n\r\n"),
    ] {
        let request = format!("{method} / HTTP/1.1\r\nHost: api\r\nConnection: close\r\n\r\n");
        let mut exchange = Exchange::begin(&request).await;
        let sent = &exchange.head;
        assert!(!sent.contains("transfer-encoding") && !sent.contains("content-length"), "{sent}");

        let head = exchange.answer(response).await;
        assert!(!head.contains("transfer-encoding"), "{head}");
        assert_eq!(head.contains("content-length"), response.contains("Length"), "{head}");
        assert_eq!(exchange.client.read_to_end().await, "");
    }
}

#[tokio::test]
async fn a_message_with_two_lengths_is_forwarded_with_one() {
    let both = "Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n";
    let mut exchange = Exchange::begin(&format!("GET / HTTP/1.1\r\nHost: api\r\n{both}")).await;
    assert!(!exchange.head.contains("content-length"), "{}", exchange.head);
    assert_eq!(exchange.server.read_head().await, "5\r\nhello\r\n0\r\n\r\n");

    let head = exchange.answer(format!("HTTP/1.1 200 OK\r\n{both}")).await;
    assert!(!head.contains("content-length"), "{head}");
    assert_eq!(exchange.client.read_head().await, "5\r\nhello\r\n0\r\n\r\n");
}

#[tokio::test]
async fn other_transfer_codings_are_not_forwarded() {
    let (gateway, upstream) = before_echo("");
    let request = "POST / HTTP/1.1\r\nHost: api\r\nConnection: close\r\n\
                   Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n";
    assert!(raw(gateway.address(), request).await.starts_with("HTTP/1.1 501"));
    assert_eq!(upstream.count(), 0);
}

#[tokio::test]
async fn an_admitted_upload_is_asked_to_continue() {
    let mut exchange = Exchange::begin(&upload_head(5, "Expect: 100-continue\r\n")).await;
    assert_eq!(exchange.client.read_head().await, "HTTP/1.1 100 Continue\r\n\r\n");
    exchange.client.write("hello").await;
    exchange.server.read_until("hello").await;
    assert!(exchange.answer(NO_CONTENT).await.starts_with("HTTP/1.1 204"));
}

#[tokio::test]
async fn a_refused_upload_is_not_asked_to_continue() {
    let (gateway, _upstream) = before_echo(REFUSE_ALL);
    let reply = raw(gateway.address(), upload_head(5, "Expect: 100-continue\r\n")).await;
    assert!(reply.starts_with("HTTP/1.1 429") && reply.contains("connection: close"), "{reply}");
}

#[tokio::test]
async fn a_small_refused_upload_leaves_the_connection_usable() {
    let (gateway, _upstream) = before_echo(REFUSE_ALL);
    let mut client = Raw::connect(gateway.address()).await;
    for _ in 0..3 {
        client.write(upload_head(100_000, "")).await;
        assert!(client.read_head().await.contains("HTTP/1.1 429"));
        client.write([b'a'; 100_000]).await;
    }
}

#[tokio::test]
async fn a_large_refused_upload_gets_its_429_and_no_reset() {
    let (gateway, _upstream) = before_echo(REFUSE_ALL);
    let reply = raw(gateway.address(), upload_head(LARGE, "") + &"a".repeat(LARGE)).await;
    assert!(reply.starts_with("HTTP/1.1 429") && reply.contains("connection: close"), "{reply}");
}

#[tokio::test]
async fn an_answer_before_the_uploads_end_gets_through() {
    let Exchange { gateway: _gateway, mut client, mut server, .. } =
        Exchange::begin(&upload_head(LARGE, "")).await;
    let refuse = async move {
        server.read_until("aaaa").await;
        server.write("HTTP/1.1 413 Content Too Large\r\nContent-Length: 0\r\n\r\n").await;
    };
    tokio::join!(client.write(vec![b'a'; LARGE]), refuse);

    let head = client.read_head().await;
    assert!(head.starts_with("HTTP/1.1 413"), "{head}");
}

#[tokio::test]
async fn an_upstream_that_dies_in_a_body_leaves_it_unfinished() {
    let mut exchange = Exchange::begin(GET).await;
    exchange.answer(format!("{CHUNKED}4\r\nhalf\r\n")).await;
    exchange.client.read_until("half\r\n").await;
    drop(exchange.server);
    assert_eq!(exchange.client.read_to_end().await, "", "no last chunk may follow");
}

#[tokio::test]
async fn a_client_that_hangs_up_frees_the_upstream() {
    for answered in [false, true] {
        let mut exchange = Exchange::begin(GET).await;
        if answered {
            exchange.answer(CHUNKED).await;
        }
        drop(exchange.client);
        assert_eq!(exchange.server.read_to_end().await, "");
    }
}
