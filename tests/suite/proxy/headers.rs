//! Which headers pass, which stop, and which the gateway adds.

use super::{Exchange, GET, before_echo};
use crate::support::{Call, get, raw};

fn forged() -> Call {
    get("/")
        .header("Host", "api.test")
        .header("X-Forwarded-For", "198.51.100.1")
        .header("X-Forwarded-For", "203.0.113.7")
        .header("X-Forwarded-Proto", "https")
        .header("X-Forwarded-Host", "public.test")
        .header("X-Forwarded-Port", "443")
        .header("X-Real-IP", "198.51.100.2")
        .header("Forwarded", "for=198.51.100.3")
        .header("X_Forwarded_For", "198.51.100.4")
        .header("X-Real_IP", "198.51.100.5")
        .header("Tollgate-Flagged", "no")
        .header("Tollgate_Flagged", "no")
        .header("X_Custom", "kept")
}

const NEVER: [&str; 4] = ["x_forwarded_for", "x-real_ip", "tollgate-flagged", "tollgate_flagged"];

#[tokio::test]
async fn a_strangers_forwarding_headers_are_replaced() {
    let (gateway, upstream) = before_echo("");
    gateway.send(forged()).await;

    let seen = upstream.last();
    assert_eq!(seen.header("host"), Some("api.test"));
    assert_eq!(seen.header("x-forwarded-for"), Some("127.0.0.1"));
    assert_eq!(seen.header("x-forwarded-proto"), Some("http"));
    assert_eq!(seen.header("x-forwarded-host"), Some("api.test"));
    assert_eq!(seen.header("x-real-ip"), Some("127.0.0.1"));
    assert_eq!(seen.header("x_custom"), Some("kept"));
    for name in NEVER.into_iter().chain(["forwarded", "x-forwarded-port"]) {
        assert_eq!(seen.header(name), None, "{name}");
    }
}

#[tokio::test]
async fn a_trusted_proxys_forwarding_headers_are_extended() {
    let (gateway, upstream) = before_echo("trusted_proxies: 127.0.0.1");
    gateway.send(forged()).await;

    let seen = upstream.last();
    assert_eq!(seen.header("x-forwarded-for"), Some("198.51.100.1, 203.0.113.7, 127.0.0.1"));
    assert_eq!(seen.header("x-forwarded-proto"), Some("https"));
    assert_eq!(seen.header("x-forwarded-host"), Some("public.test"));
    assert_eq!(seen.header("x-forwarded-port"), Some("443"));
    assert_eq!(seen.header("x-real-ip"), Some("203.0.113.7"));
    for name in NEVER {
        assert_eq!(seen.header(name), None, "{name}");
    }
}

#[tokio::test]
async fn only_a_trusted_proxy_may_send_the_configured_headers() {
    let (gateway, upstream) = before_echo(
        "trusted_proxies: 127.0.0.2\nclient_ip_header: CF-Connecting-IP\ntrusted_headers: X-Plan",
    );
    let names = ["cf-connecting-ip", "x-plan", "cf_connecting_ip", "x_plan"];
    let call = names.iter().fold(get("/"), |call, name| call.header(name, "203.0.113.7"));

    for (source, arrived) in [("127.0.0.1", [false; 4]), ("127.0.0.2", [true, true, false, false])]
    {
        gateway.send(call.clone().source(source)).await;
        assert_eq!(names.map(|name| upstream.last().headers.contains_key(name)), arrived);
    }
}

#[tokio::test]
async fn each_request_has_an_id_and_keeps_its_own() {
    let (gateway, upstream) = before_echo("");
    let mut ids = Vec::new();
    for call in [get("/"), get("/"), get("/").header("X-Request-Id", "mine")] {
        gateway.send(call).await;
        ids.push(upstream.last().header("x-request-id").unwrap().to_owned());
    }
    assert!(ids[0].len() == 32 && u128::from_str_radix(&ids[0], 16).is_ok(), "{ids:?}");
    assert_ne!(ids[0], ids[1]);
    assert_eq!(ids[2], "mine");
}

#[tokio::test]
async fn connection_removes_the_clients_headers_but_not_ours() {
    let (gateway, upstream) = before_echo("");
    let call = get("/")
        .header("Connection", "X-Foo, X-Forwarded-For")
        .header("Connection", "x-request-id,X-Real-IP, Host")
        .header("Host", "api.test")
        .header("X-Foo", "1")
        .header("Keep-Alive", "timeout=5")
        .header("Proxy-Authorization", "Basic YTpi")
        .header("TE", "gzip");
    gateway.send(call).await;

    let seen = upstream.last();
    for name in ["connection", "x-foo", "keep-alive", "proxy-authorization", "te"] {
        assert_eq!(seen.header(name), None, "{name}");
    }
    for name in ["x-forwarded-for", "x-real-ip", "x-request-id"] {
        assert!(seen.header(name).is_some(), "{name}");
    }
    assert_eq!(seen.header("host"), Some("api.test"));
}

#[tokio::test]
async fn an_offer_of_h2c_is_served_as_http_1_1() {
    let mut exchange = Exchange::begin(
        "GET / HTTP/1.1\r\nHost: api\r\nConnection: Upgrade, HTTP2-Settings\r\n\
         Upgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n",
    )
    .await;
    assert!(!exchange.head.contains("upgrade") && !exchange.head.contains("http2-settings"));

    let head = exchange.answer("HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n").await;
    assert!(head.starts_with("HTTP/1.1 502"), "{head}");
}

#[tokio::test]
async fn a_response_keeps_all_but_its_hop_by_hop_headers() {
    let mut exchange = Exchange::begin(GET).await;
    let head = exchange
        .answer(
            "HTTP/1.1 200 OK\r\nSet-Cookie: a=1\r\nConnection: close, X-Hop\r\nX-Hop: 1\r\n\
             Keep-Alive: timeout=5\r\nSet-Cookie: b=2\r\nX-Name: Zoë\r\nContent-Length: 0\r\n\r\n",
        )
        .await;

    assert!(head.contains("set-cookie: a=1\r\nset-cookie: b=2\r\n"), "{head}");
    assert!(head.contains("x-name: Zoë\r\n"), "{head}");
    for name in ["connection", "x-hop", "keep-alive"] {
        assert!(!head.contains(name), "{head}");
    }
}

#[tokio::test]
async fn bytes_above_127_reach_the_upstream() {
    let (gateway, upstream) = before_echo("");
    gateway.send(get("/").header("X-Name", b"Zo\xeb")).await;
    assert_eq!(upstream.last().headers["x-name"].as_bytes(), b"Zo\xeb");
}

#[tokio::test]
async fn an_oversized_head_gets_431() {
    let (gateway, upstream) = before_echo("");
    let request = format!("GET / HTTP/1.1\r\nHost: api\r\nX-Big: {}\r\n\r\n", "a".repeat(1 << 20));
    assert!(raw(gateway.address(), request).await.starts_with("HTTP/1.1 431"));
    assert_eq!(upstream.count(), 0);
}

#[tokio::test]
async fn a_401_names_the_scheme_that_the_limit_reads() {
    for (by, scheme) in
        [("header.X-Key or bearer", "Bearer"), ("basic", "Basic"), ("query.k", "ApiKey")]
    {
        let policy =
            format!("limits: {{api: {{rate: 9/s, by: {by}, missing: reject}}}}\nalways: api");
        let (gateway, _upstream) = before_echo(&policy);
        let reply = gateway.get("/").await;
        assert_eq!(reply.status, 401);
        assert_eq!(reply.header("www-authenticate").unwrap(), format!("{scheme} realm=\"api\""));
    }
}
