//! TLS, Unix sockets, names, and what becomes of a request's host and path.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt as _, Empty};
use parking_lot::Mutex;
use tokio::net::{TcpListener, UnixListener};
use tollgate::upstream::{Protocol, Resolver, Upstream, UpstreamSettings};

use super::backend::{Backend, serve};
use super::{describe, gateway};
use crate::support::{Authority, Gateway, Raw, ReservedPort, eventually, get};

#[tokio::test]
async fn https_takes_the_protocol_that_the_server_chooses() {
    let authority = Authority::new();
    for (alpn, expected) in [("h2", "HTTP/2.0 https://HOST/a -"), ("http/1.1", "HTTP/1.1 /a HOST")]
    {
        let tls = authority.server(&["localhost"]).server_config(&[alpn], None);
        let backend = Backend::start(Some(tls), describe).await;
        let host = format!("localhost:{}", backend.address.port());
        let gateway = Gateway::with_policy(&format!("upstream: https://{host}"));
        let gateway =
            gateway.file("ca.pem", authority.pem()).env("SSL_CERT_FILE", "ca.pem").start();
        assert_eq!(gateway.get("/a").await.text(), expected.replace("HOST", &host));
        assert_eq!(*backend.connections.lock(), [Some("localhost".into())]);
    }
}

#[tokio::test]
async fn both_sides_certificates_are_verified() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let tls = authority.server(&["127.0.0.1"]).server_config(&["h2"], Some(&authority));
    let backend = Backend::start(Some(tls), describe).await;
    let (port, me) = (backend.address.port(), authority.client("gateway"));
    for (host, tls, status) in [
        ("127.0.0.1", "ca: ca.pem, cert: me.pem, key: me.key", 200),
        ("localhost", "ca: ca.pem, cert: me.pem, key: me.key", 502),
        ("127.0.0.1", "ca: other.pem, cert: me.pem, key: me.key", 502),
        ("127.0.0.1", "ca: ca.pem", 502),
    ] {
        let policy = format!("upstream: {{servers: 'https://{host}:{port}', tls: {{{tls}}}}}");
        let launch = Gateway::with_policy(&policy).file("me.pem", &me.cert).file("me.key", &me.key);
        let launch = launch.file("ca.pem", authority.pem()).file("other.pem", stranger.pem());
        assert_eq!(launch.start().get("/").await.status, status, "{host}, {tls}");
    }
}

#[tokio::test]
async fn a_unix_socket_is_a_server_and_host_is_a_choice() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("api.sock");
    let listener = UnixListener::bind(&path).unwrap();
    for (host, sent) in [("preserve", "client"), ("upstream", "localhost"), ("api:81", "api:81")] {
        let gateway = gateway(&format!("{{servers: 'unix:{}', host: '{host}'}}", path.display()));
        let serving = async {
            tokio::spawn(serve(listener.accept().await.unwrap().0, describe, Default::default()));
        };
        let (reply, ()) = tokio::join!(gateway.send(get("/").header("Host", "client")), serving);
        assert_eq!(reply.text(), format!("HTTP/1.1 / {sent}"));
    }
}

#[tokio::test]
async fn a_stripped_prefix_is_no_way_out_of_the_upstreams() {
    let backend = Backend::start(None, describe).await;
    let route = "routes: [{match: /api*, strip_prefix: /api}]";
    let gateway = gateway(&format!("{}/v1\n{route}", backend.url()));
    for (target, sent) in [
        ("/api/a?b", "/v1/a?b"),
        ("//%41pi;x/a", "/v1/a"),
        ("/api../a", "/v1/api../a"),
        ("/api/../../a", "/v1/a"),
    ] {
        assert_eq!(gateway.get(target).await.text().split(' ').nth(1), Some(sent));
    }
    assert_eq!(gateway.get("/api%2F../a").await.status, 400);
}

#[tokio::test]
async fn a_response_that_falls_silent_is_broken_off() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let gateway = gateway(&format!("{{servers: 'http://{address}', idle_timeout: 50ms}}"));
    let mut client = Raw::connect(gateway.address()).await;
    client.write("GET / HTTP/1.1\r\nHost: api\r\n\r\n").await;
    let mut server = Raw::from(listener.accept().await.unwrap().0);
    server.read_head().await;
    server.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n").await;
    assert!(client.read_to_end().await.ends_with("hi\r\n"));
    assert_eq!(server.read_to_end().await, "");
}

#[tokio::test]
async fn a_name_that_moves_is_followed_while_its_connection_is_busy() {
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let (old, new) =
            (Backend::start(None, describe).await, Backend::start(None, describe).await);
        let dead = ReservedPort::new();
        let record = Arc::new(Mutex::new(vec![dead.address(), old.address]));
        let read = Arc::clone(&record);
        let lookup = move |_, _| std::future::ready(Ok(read.lock().clone()));
        let settings = UpstreamSettings::new("api", "http://api.invalid".parse().unwrap());
        let resolver = Resolver::new(Duration::from_millis(10), lookup);
        let upstream =
            Upstream::with_resolver(UpstreamSettings { protocol, ..settings }, &resolver);
        let call = async || {
            let response = upstream
                .send(Request::new(Empty::<Bytes>::new()), upstream.settings().timeout)
                .await
                .unwrap();
            assert_eq!(upstream.servers().next().unwrap().in_flight, 1);
            response.into_body().collect().await.unwrap();
        };
        call().await;
        *record.lock() = vec![new.address];
        eventually("the new address", async || {
            call().await;
            !new.connections.lock().is_empty()
        })
        .await;
    }
}
