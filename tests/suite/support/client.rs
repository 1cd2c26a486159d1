//! An HTTP/1.1 client that sends what it is given, and adds only `Host` and the body's length.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream};

use super::wait::soon;

pub fn get(target: &str) -> Call {
    Call::new("GET", target)
}

pub fn post(target: &str) -> Call {
    Call::new("POST", target)
}

/// A request to send: `get("/items").header("X-Api-Key", "a").source("127.0.0.2")`.
#[derive(Clone, Debug)]
pub struct Call {
    request: Request<Full<Bytes>>,
    source: Option<IpAddr>,
}

impl Call {
    pub fn new(method: &str, target: &str) -> Self {
        let request = Request::builder().method(method).uri(target).body(Full::default());
        Self { request: request.unwrap(), source: None }
    }

    /// Adds a header line, beside any others of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).unwrap();
        self.request.headers_mut().append(name.parse::<HeaderName>().unwrap(), value);
        self
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.request.body_mut() = Full::new(body.into());
        self
    }

    /// Makes `send` connect from another loopback address.
    pub fn source(mut self, address: &str) -> Self {
        self.source = Some(address.parse().unwrap());
        self
    }

    /// Sends it on a connection of its own.
    pub async fn send(self, server: SocketAddr) -> Reply {
        Client::open(server, self.source).await.send(self).await
    }
}

/// One keep-alive connection.
pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    host: HeaderValue,
}

impl Client {
    pub async fn connect(server: SocketAddr) -> Self {
        Self::open(server, None).await
    }

    async fn open(server: SocketAddr, source: Option<IpAddr>) -> Self {
        let stream = TokioIo::new(dial(server, source).await);
        let (sender, connection) = handshake(stream).await.unwrap();
        tokio::spawn(connection);
        Self { sender, host: server.to_string().parse().unwrap() }
    }

    pub async fn get(&mut self, target: &str) -> Reply {
        self.send(get(target)).await
    }

    pub async fn send(&mut self, call: Call) -> Reply {
        let (head, body) = self.stream(call).await.unwrap().into_parts();
        let body = soon("the response's body", body.collect()).await.unwrap().to_bytes();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// Returns at the response's head, and leaves its body and any failure to the test.
    pub async fn stream(&mut self, call: Call) -> hyper::Result<Response<Incoming>> {
        let mut request = call.request;
        request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
        soon("a response", async {
            self.sender.ready().await?;
            self.sender.send_request(request).await
        })
        .await
    }
}

/// A response, read to its end.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// The header's value. A repeated header fails the test.
    pub fn header(&self, name: &str) -> Option<&str> {
        only_value(&self.headers, name)
    }

    /// The value of a header that must be there, and be a whole number.
    pub fn number(&self, name: &str) -> u64 {
        let value = self.header(name).and_then(|value| value.parse().ok());
        value.unwrap_or_else(|| panic!("no number in {name}: {self:?}"))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub(super) fn only_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    assert!(headers.get_all(name).iter().count() <= 1, "{name} is repeated in {headers:?}");
    headers.get(name).map(|value| value.to_str().unwrap())
}

pub(super) async fn dial(server: SocketAddr, source: Option<IpAddr>) -> TcpStream {
    let socket = if server.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }.unwrap();
    if let Some(source) = source {
        socket.bind((source, 0).into()).unwrap();
    }
    socket.set_nodelay(true).unwrap();
    soon("a connection", socket.connect(server)).await.unwrap()
}
