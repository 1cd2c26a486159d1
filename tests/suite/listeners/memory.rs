//! What a stalled client costs, by the growth of the gateway's resident memory.

use tokio::time::sleep;

use super::*;
use crate::support::{Raw, eventually};

/// Resident memory grows in steps of 2 MiB or more, so fewer clients would give a coarse figure.
const CLIENTS: u64 = 200;

fn start(upstream: &str) -> Gateway {
    Gateway::start(&format!(
        "upstream: {upstream}\nadmin: 0\nserver: {{workers: 1, header_timeout: 1h}}"
    ))
}

/// The KiB that each of `clients` adds, once `progress` has stopped. A pause that is mistaken for
/// the stop can only lower the figure.
async fn kib_each<T>(
    gateway: &Gateway,
    clients: u64,
    client: impl AsyncFn() -> T,
    progress: impl Fn() -> usize,
) -> u64 {
    let mut open = Vec::new();
    let mut resident_with = async |more| {
        for _ in 0..more {
            open.push(client().await);
        }
        eventually("a stall", async || {
            let before = progress();
            sleep(SHORT).await;
            progress() == before
        })
        .await;
        gateway.metric("process_resident_memory_bytes").await.unwrap()
    };
    // The first few page in the code.
    let before = resident_with(5).await;
    let kib = resident_with(clients).await.saturating_sub(before) / clients / 1024;
    println!("{kib} KiB each");
    kib
}

#[tokio::test]
async fn an_unread_download_costs_under_256_kib() {
    let (http1, flow) = endless_upstream();
    let shared = Arc::clone(&flow);
    let http2 = http2_upstream(move || ready(Response::new(shared.endless_body()))).await;
    for (protocol, upstream) in
        [(Protocol::Http1, http1.url()), (Protocol::Http2, http1.url()), (Protocol::Http1, http2)]
    {
        let gateway = start(&upstream);
        let client = async || {
            let mut link = Link::to(gateway.address(), protocol).await;
            (link.send(get()).await, link)
        };
        let kib = kib_each(&gateway, CLIENTS, client, || flow.produced.load(SeqCst)).await;
        assert!(kib < 256, "{kib} KiB for {protocol:?} from {upstream}");
    }
}

#[tokio::test]
async fn an_upload_that_the_upstream_does_not_read_costs_under_256_kib() {
    let (upstream, flow) = (stalled_upstream(), Arc::new(Flow::default()));
    let gateway = start(&upstream.url());
    let client = async || {
        let (mut link, body) =
            (Link::to(gateway.address(), Protocol::Http1).await, flow.endless_body());
        tokio::spawn(async move { link.try_send(post(body)).await });
    };
    let kib = kib_each(&gateway, CLIENTS, client, || flow.produced.load(SeqCst)).await;
    assert!(kib < 256, "{kib} KiB");
}

#[tokio::test]
async fn an_unfinished_head_costs_under_128_kib() {
    let upstream = Upstream::echo();
    let gateway = start(&upstream.url());
    let client = async || {
        let mut client = Raw::connect(gateway.address()).await;
        client.write(format!("GET / HTTP/1.1\r\nX-Long: {}", "x".repeat(60_000))).await;
        client
    };
    let kib = kib_each(&gateway, CLIENTS, client, || 0).await;
    assert!(kib < 128, "{kib} KiB");
}
