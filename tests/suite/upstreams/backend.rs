//! A server that speaks both versions of HTTP, with or without TLS, and can stop gracefully.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

pub const MAX_STREAMS: usize = 10;

pub trait Handler: Clone + Send + Sync + 'static {
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static;
    fn call(self, request: Request<Incoming>) -> impl Future<Output = Response<Self::Body>> + Send;
}

impl<H, F, B> Handler for H
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response<B>> + Send,
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Body = B;

    fn call(self, request: Request<Incoming>) -> impl Future<Output = Response<B>> + Send {
        self(request)
    }
}

pub struct Backend {
    pub address: SocketAddr,
    /// The name that each connection asked for, if any.
    pub connections: Arc<Mutex<Vec<Option<String>>>>,
    pub stop: CancellationToken,
}

impl Backend {
    pub async fn start(tls: Option<Arc<ServerConfig>>, handler: impl Handler) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), tls, handler)
    }

    pub fn on(
        listener: TcpListener,
        tls: Option<Arc<ServerConfig>>,
        handler: impl Handler,
    ) -> Self {
        let address = listener.local_addr().unwrap();
        let backend = Self { address, connections: Arc::default(), stop: CancellationToken::new() };
        let (connections, stop) = (Arc::clone(&backend.connections), backend.stop.clone());
        tokio::spawn(async move {
            while let Some(Ok((stream, _))) = stop.run_until_cancelled(listener.accept()).await {
                stream.set_nodelay(true).unwrap();
                let Some(tls) = tls.clone() else {
                    connections.lock().push(None);
                    tokio::spawn(serve(stream, handler.clone(), stop.clone()));
                    continue;
                };
                if let Ok(stream) = TlsAcceptor::from(tls).accept(stream).await {
                    connections.lock().push(stream.get_ref().1.server_name().map(String::from));
                    tokio::spawn(serve(stream, handler.clone(), stop.clone()));
                }
            }
        });
        backend
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: impl Handler,
    stop: CancellationToken,
) {
    let service = service_fn(move |request| {
        let handler = handler.clone();
        async move { Ok::<_, Infallible>(handler.call(request).await) }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(MAX_STREAMS as u32);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = serving.await;
    }
}
