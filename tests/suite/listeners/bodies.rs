//! `max_body_size` and `body_timeout`.

use std::time::Instant;

use super::*;
use crate::support::eventually;

#[tokio::test]
async fn a_body_declared_too_large_gets_413_and_costs_nothing() {
    let upstream = counting_upstream();
    let gateway = Gateway::start(&format!(
        "{{upstream: '{}', server: {{max_body_size: 1KiB}}, limits: {{api: 2/h}}, always: api}}",
        upstream.url()
    ));
    for protocol in BOTH {
        for (length, status) in [(1025, 413), (3 << 20, 413), (1024, 200)] {
            let mut link = Link::to(gateway.address(), protocol).await;
            assert_eq!(link.status(post(sized(length))).await, status, "{protocol:?}");
        }
    }
    assert_eq!(upstream.count(), 2);
}

#[tokio::test]
async fn a_connection_keeps_its_bound_over_a_reload_and_its_413_still_costs_nothing() {
    let upstream = counting_upstream();
    let policy = |max: &str| {
        let url = upstream.url();
        format!(
            "upstream: {url}\nserver: {{max_body_size: {max}}}\nlimits: {{api: 9/h}}\nalways: api"
        )
    };
    let gateway = Gateway::start(&policy("1KiB"));
    let mut old = Link::to(gateway.address(), Protocol::Http2).await;
    assert_eq!(old.status(post(sized(2000))).await, 413);

    std::fs::write(gateway.folder().join("tollgate.yaml"), policy("1MiB")).unwrap();
    eventually("the new bound", async || {
        let mut new = Link::to(gateway.address(), Protocol::Http2).await;
        new.status(post(sized(2000))).await == 200
    })
    .await;
    assert_eq!(old.status(post(sized(2000))).await, 413);
    assert_eq!(gateway.get("/").await.number("x-ratelimit-remaining"), 7);
}

#[tokio::test]
async fn a_body_that_grows_too_large_gets_413_before_it_ends() {
    let upstream = counting_upstream();
    let gateway = gateway(&upstream, "max_body_size: 1KiB");
    for protocol in BOTH {
        let mut link = Link::to(gateway.address(), protocol).await;
        let (sender, body) = piped();
        sender.send(vec![0; 1024].into()).await.unwrap();
        drop(sender);
        assert_eq!(read(link.send(post(body)).await).await, "1024");

        let (sender, body) = piped();
        for length in [1000, 25] {
            sender.send(vec![0; length].into()).await.unwrap();
        }
        assert_eq!(link.status(post(body)).await, 413, "{protocol:?}");
    }
}

#[tokio::test]
async fn an_upload_that_stalls_gets_408() {
    let upstream = counting_upstream();
    let gateway = gateway(&upstream, "body_timeout: 300ms");
    for protocol in BOTH {
        let (start, (sender, body)) = (Instant::now(), piped());
        sender.send("some".into()).await.unwrap();
        let mut link = Link::to(gateway.address(), protocol).await;
        assert_eq!(link.status(post(body)).await, 408, "{protocol:?}");
        assert!(start.elapsed() >= SHORT);
    }
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off() {
    let (upstream, flow) = endless_upstream();
    let gateway = gateway(&upstream, "body_timeout: 300ms");
    for protocol in BOTH {
        let mut link = Link::to(gateway.address(), protocol).await;
        let unread = link.send(get()).await;
        soon("the upstream to be let go", flow.dropped.notified()).await;
        assert!(soon("the rest", unread.into_body().collect()).await.is_err(), "{protocol:?}");
        // In HTTP/2 only that stream is lost.
        assert_eq!(link.try_send(get()).await.is_ok(), protocol == Protocol::Http2);
    }
}
