//! Listeners: TLS, HTTP/2, the PROXY protocol, the bounds under `server`, and stopping.

mod bodies;
mod heads;
#[cfg(target_os = "linux")]
mod memory;
mod moving;
mod overload;
mod proxy_protocol;
mod stopping;
mod tls;

use std::convert::Infallible;
use std::future::{pending, ready};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt as _, StreamExt as _, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt as _, Full, StreamBody};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;

use crate::support::{Gateway, Upstream, soon};

/// The time-out under test, as the policies below spell it: `300ms`.
const SHORT: Duration = Duration::from_millis(300);
const GET: &str = "GET / HTTP/1.1\r\nHost: api\r\n\r\n";

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Every time-out that `server` leaves out is too long to end a test.
fn gateway(upstream: &Upstream, server: &str) -> Gateway {
    Gateway::start(&format!(
        "upstream: {}\nserver: {{<<: {{header_timeout: 1h, drain: 1h}}, {server}}}",
        upstream.url()
    ))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Http1,
    Http2,
}

const BOTH: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];

/// One connection, in either protocol.
struct Link {
    sender: Sender,
    connection: JoinHandle<hyper::Result<()>>,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Link {
    async fn to(server: SocketAddr, protocol: Protocol) -> Self {
        Self::over(TcpStream::connect(server).await.unwrap(), protocol).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        protocol: Protocol,
    ) -> Self {
        let io = TokioIo::new(stream);
        if protocol == Protocol::Http1 {
            let (sender, connection) = http1::handshake(io).await.unwrap();
            return Self { sender: Sender::Http1(sender), connection: tokio::spawn(connection) };
        }
        let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
        Self { sender: Sender::Http2(sender), connection: tokio::spawn(connection) }
    }

    async fn try_send(&mut self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        soon("a response", async {
            match &mut self.sender {
                Sender::Http1(sender) => {
                    sender.ready().await?;
                    sender.send_request(request).await
                }
                Sender::Http2(sender) => sender.send_request(request).await,
            }
        })
        .await
    }

    async fn send(&mut self, request: Request<Body>) -> Response<Incoming> {
        self.try_send(request).await.unwrap()
    }

    /// The status of a request whose response is read to its end.
    async fn status(&mut self, request: Request<Body>) -> u16 {
        let response = self.send(request).await;
        let status = response.status().as_u16();
        read(response).await;
        status
    }

    async fn closed(&mut self) {
        let _ = soon("the gateway to close", &mut self.connection).await.unwrap();
    }
}

fn get() -> Request<Body> {
    Request::get("http://api/").body(Body::default()).unwrap()
}

fn post(body: Body) -> Request<Body> {
    Request::post("http://api/").body(body).unwrap()
}

fn sized(length: usize) -> Body {
    Full::from(vec![b'x'; length]).boxed_unsync()
}

/// A body of no declared length, which ends when its sender is dropped.
fn piped() -> (mpsc::Sender<Bytes>, Body) {
    let (sender, mut receiver) = mpsc::channel(8);
    let chunks = stream::poll_fn(move |cx| receiver.poll_recv(cx));
    (sender, StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync())
}

async fn read(response: Response<Incoming>) -> Bytes {
    soon("a body", response.into_body().collect()).await.unwrap().to_bytes()
}

/// Answers `first` at once, and `last` when it is told to. It keeps the request's body open.
fn pausing_upstream() -> (Upstream, Arc<Notify>) {
    let go_on = Arc::new(Notify::new());
    let told = Arc::clone(&go_on);
    let upstream = Upstream::start(move |request| {
        let (told, (sender, body)) = (Arc::clone(&told), piped());
        tokio::spawn(async move {
            let _request = request;
            let _ = sender.send("first".into()).await;
            told.notified().await;
            let _ = sender.send("last".into()).await;
        });
        async { Response::new(body) }
    });
    (upstream, go_on)
}

/// Answers with the length of the request's body, or as much of it as came.
fn counting_upstream() -> Upstream {
    Upstream::start(|request| async {
        let (mut body, mut length) = (request.into_body(), 0);
        while let Some(Ok(frame)) = body.frame().await {
            length += frame.data_ref().map_or(0, Bytes::len);
        }
        Response::new(length.to_string())
    })
}

/// How the responses of an [`endless_upstream`] are getting on.
#[derive(Default)]
struct Flow {
    /// Bytes so far, in all of them.
    produced: AtomicUsize,
    dropped: Notify,
}

impl Flow {
    fn endless_body(self: &Arc<Self>) -> Body {
        const CHUNK: &[u8] = &[0; 1 << 16];
        let (flow, (sender, body)) = (Arc::clone(self), piped());
        tokio::spawn(async move {
            while let Ok(room) = sender.reserve().await {
                flow.produced.fetch_add(CHUNK.len(), SeqCst);
                room.send(Bytes::from_static(CHUNK));
            }
            flow.dropped.notify_one();
        });
        body
    }
}

fn endless_upstream() -> (Upstream, Arc<Flow>) {
    let flow = Arc::new(Flow::default());
    let shared = Arc::clone(&flow);
    (Upstream::start(move |_| ready(Response::new(shared.endless_body()))), flow)
}

/// Takes requests, and neither reads their bodies nor answers.
fn stalled_upstream() -> Upstream {
    Upstream::start(|request| async move {
        let _request = request;
        pending::<Response<Body>>().await
    })
}

/// Answers with `handler` in HTTP/2, on the test's runtime. Returns the policy's block for it.
async fn http2_upstream<F>(handler: impl Fn() -> F + Clone + Send + 'static) -> String
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handler = handler.clone();
            let service = service_fn(move |_| handler().map(Ok::<_, Infallible>));
            let builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(builder.serve_connection(TokioIo::new(stream), service));
        }
    });
    format!("{{servers: 'http://{address}', protocol: http2}}")
}
