//! Messages that cross from one version of HTTP to the other.

use http::{Request, Response, Version};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::pipes::{Desk, Http2, pipe, rest, whole};
use super::{ONE_AN_HOUR, gateway};
use crate::support::{Authority, Gateway, Raw, ReservedPort, Upstream};

const URL: &str = "http://api.test:81/items?page=2";

#[tokio::test]
async fn an_http_1_upstream_gets_one_cookie_and_a_host() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream.url(), "");
    let head = Request::get(URL).header("cookie", "a=1").header("cookie", "b=2; c=3");
    let response = Http2::connect(gateway.address()).await.send(head, whole("")).await;
    assert_eq!(response.status(), 200);

    let seen = upstream.last();
    assert_eq!(seen.target, "/items?page=2");
    assert_eq!(seen.header("cookie"), Some("a=1; b=2; c=3"));
    assert_eq!(seen.header("host"), Some("api.test:81"));
    assert_eq!(seen.header("x-forwarded-host"), Some("api.test:81"));
    assert_eq!(seen.header("transfer-encoding"), None);
}

#[tokio::test]
async fn a_body_of_unknown_length_arrives_with_any_method() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream.url(), "");
    let mut client = Http2::connect(gateway.address()).await;
    for method in ["POST", "GET"] {
        let (writer, body) = pipe();
        let response = client.send(Request::builder().method(method).uri(URL), body);
        writer.data("one, ").await;
        writer.data("two").await;
        drop(writer);
        assert_eq!(rest(response.await.into_body()).await.0, "one, two", "{method}");
    }
}

#[tokio::test]
async fn trailers_cross_to_an_http_1_upstream_and_back() {
    let mut desk = Desk::open().await;
    let gateway = gateway(&desk.url, "");
    let mut client = Http2::connect(gateway.address()).await;
    let (writer, body) = pipe();
    let head = Request::post(URL).header("te", "trailers").header("trailer", "x-sum");
    let response = client.send(head.header("content-length", 2), body);
    writer.data("up").await;
    writer.trailer("x-sum", "1").await;

    let (request, responder) = desk.next().await;
    assert_eq!(request.version(), Version::HTTP_11);
    let (data, trailers) = rest(request.into_body()).await;
    assert_eq!((&data[..], trailers["x-sum"].as_bytes()), (&b"up"[..], &b"1"[..]));

    let (writer, body) = pipe();
    responder.send(Response::builder().header("trailer", "x-sum"), body);
    writer.data("down").await;
    writer.trailer("x-sum", "2").await;
    let (data, trailers) = rest(response.await.into_body()).await;
    assert_eq!((&data[..], trailers["x-sum"].as_bytes()), (&b"down"[..], &b"2"[..]));
}

#[tokio::test]
async fn trailers_cross_to_an_http_2_upstream_and_back() {
    let mut desk = Desk::open().await;
    let gateway = gateway(&format!("{{servers: ['{}'], protocol: http2}}", desk.url), "");
    let mut client = Raw::connect(gateway.address()).await;
    client
        .write(
            "POST / HTTP/1.1\r\nHost: api\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\n\r\n\
             2\r\nup\r\n0\r\nx-sum: 1\r\n\r\n",
        )
        .await;

    let (request, responder) = desk.next().await;
    assert_eq!(request.version(), Version::HTTP_2);
    assert_eq!(rest(request.into_body()).await.1["x-sum"], "1");

    let (writer, body) = pipe();
    let head = Response::builder().header("trailer", "x-sum").header("content-length", 4);
    responder.send(head, body);
    writer.data("down").await;
    writer.trailer("x-sum", "2").await;
    assert!(!client.read_head().await.contains("content-length"));
    assert_eq!(client.read_head().await, "4\r\ndown\r\n0\r\nx-sum: 2\r\n\r\n");
}

#[tokio::test]
async fn each_stream_is_a_request_to_the_limiter() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream.url(), ONE_AN_HOUR);
    let mut client = Http2::connect(gateway.address()).await;
    let mut statuses = Vec::new();
    for response in [(); 3].map(|()| client.send(Request::get(URL), whole(""))) {
        statuses.push(response.await.status().as_u16());
    }
    statuses.sort_unstable();
    assert_eq!((statuses, upstream.count()), (vec![200, 429, 429], 1));
}

#[tokio::test]
async fn the_upstream_hears_that_the_client_used_tls() {
    let (upstream, authority, port) = (Upstream::echo(), Authority::new(), ReservedPort::new());
    let site = authority.server(&["api.test"]);
    let policy = format!(
        "upstream: {}\nlisten: [0, {{address: '{}', tls: {{cert: site.pem, key: site.key}}}}]",
        upstream.url(),
        port.address(),
    );
    let launch = Gateway::with_args(&["run", "tollgate.yaml"]).file("tollgate.yaml", policy);
    let _gateway = launch.file("site.pem", site.cert).file("site.key", site.key).start();

    let stream = TcpStream::connect(port.address()).await.unwrap();
    let connector = TlsConnector::from(authority.client_config(&["h2"]));
    let stream = connector.connect("api.test".try_into().unwrap(), stream).await.unwrap();
    // The connection decides, whatever scheme the request names.
    Http2::over(stream).await.send(Request::get(URL), whole("")).await;
    assert_eq!(upstream.last().header("x-forwarded-proto"), Some("https"));
}
