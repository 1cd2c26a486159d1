//! An API to stand behind the gateway.

use std::convert::Infallible;
use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};

use super::client::only_value;

pub struct Upstream {
    address: SocketAddr,
    counts: Arc<Counts>,
    seen: Arc<Mutex<Vec<Seen>>>,
    runtime: Option<Runtime>,
}

#[derive(Default)]
struct Counts {
    connections: AtomicUsize,
    requests: AtomicUsize,
}

/// A request as the echoing upstream received it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// Path and query, as written in the request line.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    /// The header's value. A repeated header fails the test.
    pub fn header(&self, name: &str) -> Option<&str> {
        only_value(&self.headers, name)
    }
}

impl Upstream {
    /// Answers with `handler`: `Upstream::start(|_| async { Response::new(String::from("hi")) })`.
    pub fn start<F, B>(handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096).unwrap()
        };

        let counts = Arc::new(Counts::default());
        let shared = Arc::new((handler, Arc::clone(&counts)));
        runtime.spawn(async move {
            loop {
                let (stream, _) = listener.accept().await.unwrap();
                stream.set_nodelay(true).unwrap();
                let shared = Arc::clone(&shared);
                shared.1.connections.fetch_add(1, Ordering::SeqCst);
                let service = service_fn(move |request| {
                    let (handler, counts) = &*shared;
                    counts.requests.fetch_add(1, Ordering::SeqCst);
                    let response = handler(request);
                    async { Ok::<_, Infallible>(response.await) }
                });
                let serving = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
                tokio::spawn(serving.with_upgrades());
            }
        });
        Self { address, counts, seen: Arc::default(), runtime: Some(runtime) }
    }

    /// Answers 200 with the request's own body, and keeps each request for `seen` and `last`.
    pub fn echo() -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&seen);
        let mut upstream = Self::start(move |request| {
            let kept = Arc::clone(&kept);
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap().to_bytes();
                let (method, target, headers) = (head.method, head.uri.to_string(), head.headers);
                kept.lock().push(Seen { method, target, headers, body: body.clone() });
                Response::new(Full::new(body))
            }
        });
        upstream.seen = seen;
        upstream
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many requests have arrived.
    pub fn count(&self) -> usize {
        self.counts.requests.load(Ordering::SeqCst)
    }

    /// How many connections have been opened.
    pub fn connections(&self) -> usize {
        self.counts.connections.load(Ordering::SeqCst)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen.lock().last().expect("no request was echoed").clone()
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        // A plain drop blocks, which tokio forbids inside an async test.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
