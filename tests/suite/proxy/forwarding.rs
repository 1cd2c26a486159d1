//! Where requests go, and on which connections.

use futures_util::future::join_all;

use super::{Exchange, GET, NO_CONTENT, before_echo, gateway};
use crate::support::{Call, Gateway, Upstream, post, raw};

#[tokio::test]
async fn method_target_and_body_arrive_unchanged() {
    let (gateway, upstream) = before_echo("");
    let reply = gateway.send(Call::new("PATCH", "/files/a%2Fb?q=a+b%20c").body("hello")).await;

    assert_eq!((reply.status, reply.text()), (200, "hello"));
    let seen = upstream.last();
    assert_eq!((seen.method.as_str(), &*seen.target), ("PATCH", "/files/a%2Fb?q=a+b%20c"));
}

#[tokio::test]
async fn routes_choose_named_upstreams_and_the_rest_is_404() {
    let (search, users) = (Upstream::echo(), Upstream::echo());
    let gateway = Gateway::start(&format!(
        "upstreams:\n  search: {}\n  users: {}\nroutes:\n\
         - {{match: /search, upstream: search}}\n- {{match: /users/*, upstream: users}}\n",
        search.url(),
        users.url(),
    ));

    gateway.get("/search").await;
    gateway.get("/users/7").await;
    let lost = gateway.get("/elsewhere").await;

    assert_eq!((&*search.last().target, &*users.last().target), ("/search", "/users/7"));
    assert_eq!((lost.status, &lost.json()["status"]), (404, &404.into()));
    assert_eq!((search.count(), users.count()), (1, 1));
}

#[tokio::test]
async fn an_upstreams_path_is_a_prefix_that_cannot_be_left() {
    let upstream = Upstream::echo();
    let gateway = gateway(&format!("{}/v1/", upstream.url()), "");
    for (sent, arrived) in [("/", "/v1/"), ("/a?b=c", "/v1/a?b=c"), ("/../admin", "/v1/admin")] {
        gateway.get(sent).await;
        assert_eq!(upstream.last().target, arrived);
    }
}

#[tokio::test]
async fn an_absolute_target_names_the_host() {
    let (gateway, upstream) = before_echo("");
    for (sent, arrived) in [("/a?b", "/a?b"), ("", "/"), ("?b", "/?b")] {
        let head = "HTTP/1.1\r\nHost: other\r\nConnection: close\r\n\r\n";
        raw(gateway.address(), format!("GET http://me@api.test:81{sent} {head}")).await;
        let seen = upstream.last();
        assert_eq!((&*seen.target, seen.header("host")), (arrived, Some("api.test:81")));
    }
}

#[tokio::test]
async fn connect_and_two_hosts_are_not_forwarded() {
    let (gateway, upstream) = before_echo("");
    for (head, status) in [
        ("CONNECT api.test:443 HTTP/1.1\r\nHost: api.test", "HTTP/1.1 501"),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: b", "HTTP/1.1 400"),
    ] {
        let reply = raw(gateway.address(), format!("{head}\r\nConnection: close\r\n\r\n")).await;
        assert!(reply.starts_with(status), "{reply}");
    }
    assert_eq!(upstream.count(), 0);
}

#[tokio::test]
async fn an_http_1_0_client_needs_no_host() {
    let (gateway, upstream) = before_echo("");
    let reply = raw(gateway.address(), "GET / HTTP/1.0\r\n\r\n").await;
    assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
    assert_eq!(upstream.last().header("host"), Some(&*upstream.address().to_string()));
}

#[tokio::test]
async fn an_http_1_0_upstream_does_not_end_the_clients_connection() {
    let mut exchange = Exchange::begin(GET).await;
    let head = exchange.answer("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n").await;
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");

    exchange.client.write(GET).await;
    exchange.server = exchange.upstream.accept().await;
    exchange.server.read_head().await;
    assert!(exchange.answer(NO_CONTENT).await.starts_with("HTTP/1.1 204"));
}

#[tokio::test]
async fn requests_in_turn_share_one_connection() {
    let (gateway, upstream) = before_echo("server: {workers: 1}");
    for _ in 0..10 {
        assert_eq!(gateway.get("/").await.status, 200);
        assert_eq!(gateway.send(post("/").body("a body")).await.status, 200);
    }
    assert_eq!(upstream.connections(), 1);
}

#[tokio::test]
async fn concurrent_clients_get_their_own_answers() {
    let (gateway, upstream) = before_echo("server: {workers: 3}");
    let gateway = &gateway;
    join_all((0..16).map(|client| async move {
        let mut connection = gateway.connect().await;
        for turn in 0..25 {
            let body = format!("{client}/{turn}");
            assert_eq!(connection.send(post("/").body(body.clone())).await.text(), body);
        }
    }))
    .await;
    assert!(upstream.connections() < 100, "{} connections", upstream.connections());
}
