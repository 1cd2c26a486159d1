//! An HTTP/1 connection, from its first request to its close.
//!
//! hyper keeps at least 16 KiB of buffers for a connection, and far more after a large upload. So
//! it has the connection only while requests keep coming. After a pause it gives the socket back,
//! along with whatever it has read of the next head, which tells a slow head from an idle client.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt as _, TryFutureExt as _};
use http::header::CONNECTION;
use http::{HeaderValue, Response};
use http_body::{Body, Frame, SizeHint};
use hyper::server::conn::http1::{Builder, Parts};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, copy, sink};
use tokio::time::{Instant, sleep_until, timeout};

use super::activity::{Activity, Busy};
use super::shutdown::Shutdown;
use super::stack::Stack;
use super::upload;
use super::wire::Wire;
use crate::relay::seldom;

/// How long hyper keeps a connection that has nothing to do.
const PAUSE: Duration = Duration::from_millis(500);
/// The most that hyper holds of a body, in each direction.
const MAX_BUFFER: usize = 256 << 10;
const MAX_LINGER_BYTES: u64 = 64 << 20;
const LINGER_TIMEOUT: Duration = Duration::from_secs(10);
/// Bare, like hyper's own answers to a head that it cannot read.
const HEAD_TIMED_OUT: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub(super) async fn serve(
    mut wire: Wire,
    stack: impl Stack,
    activity: &Arc<Activity>,
    shutdown: &Shutdown,
) -> hyper::Result<()> {
    let stack = RefCell::new(stack);
    let mut service = service_fn(move |request| {
        let busy = activity.busy();
        let answer = upload::pass(request, activity, &mut *stack.borrow_mut());
        answer.map_ok(|response| Answer::wrap(response, busy))
    });
    let bounds = &activity.bounds;
    let pause = PAUSE.min(bounds.keep_alive).min(bounds.header_timeout / 4);
    let mut head_due = Some(activity.first_head_due());
    loop {
        let last = activity.last();
        let connection = builder(activity).serve_connection(TokioIo::new(wire), service);
        let mut connection = Box::new(connection.with_upgrades());
        let mut stopping = false;
        let outcome = loop {
            let is_stop = async {
                tokio::select! {
                    () = activity.quiet_for(pause) => false,
                    () = shutdown.begun(), if !stopping => true,
                }
            };
            stopping = tokio::select! {
                biased;
                outcome = &mut *connection => break Some(outcome),
                is_stop = seldom(is_stop) => is_stop,
            };
            if !stopping {
                break None;
            }
            Pin::new(&mut *connection).graceful_shutdown();
        };
        // Without its parts, the connection has become a tunnel.
        let Some(Parts { io, read_buf, service: same, .. }) = connection.into_parts() else {
            return Ok(());
        };
        (wire, service) = (io.into_inner(), same);

        // hyper answers a head that it cannot parse, with 400 or 431, and reads no further.
        let refused = matches!(&outcome, Some(Err(error)) if error.is_parse());
        if refused || activity.upload_abandoned() {
            drop(read_buf);
            linger(wire, b"").await;
            return outcome.unwrap_or(Ok(()));
        }
        if let Some(outcome) = outcome {
            return outcome;
        }

        // Some clients end a request with an empty line too many, which starts no other.
        let blank = read_buf.iter().all(|byte| b"\r\n".contains(byte));
        wire.put_back(if blank { &[] } else { &read_buf });
        drop(read_buf);
        head_due = head_due.filter(|_| activity.last() == last);
        if head_due.is_none() && wire.ahead().is_empty() {
            let spoke = tokio::select! {
                biased;
                more = wire.look_further() => more.is_ok(),
                () = sleep_until(activity.last() + bounds.keep_alive) => false,
                () = shutdown.begun() => false,
            };
            if !spoke {
                // For TLS's goodbye, which is not worth a wait.
                wire.shutdown().now_or_never();
                return Ok(());
            }
        }
        let now = Instant::now();
        if *head_due.get_or_insert(now + bounds.header_timeout) <= now {
            linger(wire, HEAD_TIMED_OUT).await;
            return Ok(());
        }
    }
}

fn builder(activity: &Activity) -> Builder {
    let max_head = activity.bounds.max_header_size as usize;
    let mut builder = Builder::new();
    builder.header_read_timeout(None);
    builder.max_header_size(max_head).max_buf_size(MAX_BUFFER.max(max_head));
    builder
}

/// Lets a client that is still sending finish and read its answer, which a reset would destroy.
///
/// One that was too slow already is given only a moment.
async fn linger(mut wire: Wire, last_words: &[u8]) {
    let patience = if last_words.is_empty() { LINGER_TIMEOUT } else { PAUSE };
    let closing = async {
        wire.write_all(last_words).await?;
        wire.shutdown().await?;
        copy(&mut wire.take(MAX_LINGER_BYTES), &mut sink()).await
    };
    let _ = Box::pin(timeout(patience, closing)).await;
}

pin_project_lite::pin_project! {
    /// A response's body, which keeps its connection busy.
    struct Answer<B> {
        #[pin]
        body: B,
        busy: Busy,
    }
}

impl<B> Answer<B> {
    fn wrap(mut response: Response<B>, busy: Busy) -> Response<Self> {
        if busy.activity().upload_abandoned() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(|body| Self { body, busy })
    }
}

impl<B: Body<Data = Bytes>> Body for Answer<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        self.project().body.poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
