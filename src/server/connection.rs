//! One client's HTTP/1.1 connection, from its first byte to its close.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::TryFutureExt as _;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, copy, sink};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tower::Service as _;

use super::shutdown::Shutdown;
use super::stack;
use super::upload::Upload;
use crate::gateway::Gateway;

/// For the head of a connection's first request.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// For each later head, the wait for it included. Load balancers tend to give up after 60 s, and
/// the side that sends requests should be the one to close.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const MAX_HEADER_SIZE: usize = 64 << 10;
const MAX_LINGER_BYTES: u64 = 64 << 20;
const LINGER_TIMEOUT: Duration = Duration::from_secs(10);

/// What a connection learns from its requests.
#[derive(Debug, Default)]
pub(super) struct Progress {
    requested: AtomicBool,
    upload_abandoned: AtomicBool,
}

impl Progress {
    /// The rest of the request's body will not be read, so no other request can follow it.
    pub fn abandon_upload(&self) {
        self.upload_abandoned.store(true, Ordering::Relaxed);
    }

    fn upload_abandoned(&self) -> bool {
        self.upload_abandoned.load(Ordering::Relaxed)
    }
}

pub(super) async fn serve(
    mut stream: TcpStream,
    address: SocketAddr,
    gateway: Arc<Gateway>,
    shutdown: Arc<Shutdown>,
) {
    let stack = RefCell::new(stack::build(gateway, address, false, Arc::clone(&shutdown)));
    let progress = &Arc::new(Progress::default());
    let service = service_fn(move |request| {
        progress.requested.store(true, Ordering::Relaxed);
        // No layer is ever unready, so the stack is called in place rather than cloned and asked.
        stack.borrow_mut().call(Upload::wrap(request, progress)).map_ok(|mut response| {
            if progress.upload_abandoned() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });

    let outcome = {
        let mut connection = pin!(http1().serve_connection(TokioIo::new(&mut stream), service));
        let silent = async {
            sleep(HEADER_TIMEOUT).await;
            if progress.requested.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            outcome = connection.as_mut() => outcome,
            () = silent => return,
            () = shutdown.begun() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if let Err(error) = &outcome {
        tracing::debug!(peer = %address, %error, "connection failed");
    }
    // hyper answers a head that it cannot parse, with 400 or 431, and reads no further.
    if progress.upload_abandoned() || outcome.is_err_and(|error| error.is_parse()) {
        linger(stream).await;
    }
}

fn http1() -> Builder {
    let mut builder = Builder::new();
    // Copying a head and a small body into one buffer is cheaper than a vectored write.
    builder.writev(false).max_header_size(MAX_HEADER_SIZE);
    builder.timer(TokioTimer::new()).header_read_timeout(KEEP_ALIVE);
    builder
}

/// Lets a client that is still sending finish and read its answer, which a reset would destroy.
async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER_TIMEOUT, copy(&mut stream.take(MAX_LINGER_BYTES), &mut sink())).await;
}
