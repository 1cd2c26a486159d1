//! Bodies that a test writes frame by frame, and both ends of HTTP/2 to carry them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::Incoming;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::support::soon;

pub type AnyBody = BoxBody<Bytes, Infallible>;

pub fn whole(text: &'static str) -> AnyBody {
    Full::from(text).boxed()
}

/// A body of unknown length, which ends when its writer is dropped.
pub fn pipe() -> (Writer, AnyBody) {
    let (frames, receiver) = mpsc::channel(1);
    (Writer(frames), Piped(receiver).boxed())
}

pub struct Writer(mpsc::Sender<Frame<Bytes>>);

impl Writer {
    pub async fn data(&self, data: impl Into<Bytes>) {
        self.0.send(Frame::data(data.into())).await.unwrap();
    }

    pub async fn trailer(self, name: &'static str, value: &str) {
        let mut trailers = HeaderMap::new();
        trailers.insert(name, value.parse().unwrap());
        self.0.send(Frame::trailers(trailers)).await.unwrap();
    }
}

struct Piped(mpsc::Receiver<Frame<Bytes>>);

impl Body for Piped {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(cx).map(|frame| frame.map(Ok))
    }
}

pub async fn next_data(body: &mut Incoming) -> Bytes {
    soon("data", body.frame()).await.unwrap().unwrap().into_data().unwrap()
}

/// The remaining data, and the trailers.
pub async fn rest(body: Incoming) -> (Bytes, HeaderMap) {
    let rest = soon("the body's end", body.collect()).await.unwrap();
    let trailers = rest.trailers().cloned().unwrap_or_default();
    (rest.to_bytes(), trailers)
}

/// One HTTP/2 connection.
pub struct Http2(SendRequest<AnyBody>);

impl Http2 {
    pub async fn connect(server: SocketAddr) -> Self {
        Self::over(TcpStream::connect(server).await.unwrap()).await
    }

    pub async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let (sender, connection) =
            handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    /// Sends the request at once, whether or not its response is awaited.
    pub fn send(
        &mut self,
        head: http::request::Builder,
        body: AnyBody,
    ) -> impl Future<Output = Response<Incoming>> + use<> {
        let response = self.0.send_request(head.body(body).unwrap());
        async { soon("a response", response).await.unwrap() }
    }
}

/// An upstream of either HTTP version that hands each request to the test.
pub struct Desk {
    pub url: String,
    requests: mpsc::Receiver<(Request<Incoming>, Responder)>,
}

pub struct Responder(mpsc::Sender<Response<AnyBody>>);

impl Responder {
    pub fn send(self, head: http::response::Builder, body: AnyBody) {
        self.0.try_send(head.body(body).unwrap()).unwrap();
    }
}

impl Desk {
    pub async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (inbox, requests) = mpsc::channel(1);
        let service = service_fn(move |request| {
            let inbox = inbox.clone();
            async move {
                let (responder, mut response) = mpsc::channel(1);
                inbox.send((request, Responder(responder))).await.unwrap();
                response.recv().await.ok_or("the test gave no response")
            }
        });
        tokio::spawn(async move {
            loop {
                let stream = TokioIo::new(listener.accept().await.unwrap().0);
                let (builder, service) =
                    (auto::Builder::new(TokioExecutor::new()), service.clone());
                tokio::spawn(async move { builder.serve_connection(stream, service).await });
            }
        });
        Self { url, requests }
    }

    pub async fn next(&mut self) -> (Request<Incoming>, Responder) {
        soon("a request from the gateway", self.requests.recv()).await.unwrap()
    }
}
