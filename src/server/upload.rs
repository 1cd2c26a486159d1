//! A request's body, and what becomes of it when the answer comes first.
//!
//! hyper closes a connection whose request body is dropped unread, and closing a socket with
//! unread bytes resets it, which can destroy the 429 on its way to the client. So a small rest is
//! read and thrown away, and the connection lives on. For a large one the response says
//! `Connection: close`, and the connection lingers before it closes.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::EXPECT;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt as _, Limited};
use hyper::body::Incoming;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::connection::Progress;

const MAX_DISCARD: usize = 1 << 20;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

/// Holds nothing if the request has no body, or once that has been read to its end.
#[derive(Debug)]
pub(super) struct Upload(Option<Unread>);

#[derive(Debug)]
struct Unread {
    body: Incoming,
    /// The client waits for `100 Continue`, which hyper sends when the body is first read.
    uninvited: bool,
    progress: Arc<Progress>,
}

impl Upload {
    pub fn wrap(request: Request<Incoming>, progress: &Arc<Progress>) -> Request<Self> {
        if request.body().is_end_stream() {
            return request.map(|_| Self(None));
        }
        let uninvited = request.headers().contains_key(EXPECT);
        request.map(|body| Self(Some(Unread { body, uninvited, progress: Arc::clone(progress) })))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let Some(unread) = &mut self.0 else { return Poll::Ready(None) };
        unread.uninvited = false;
        let frame = ready!(Pin::new(&mut unread.body).poll_frame(cx));
        if unread.body.is_end_stream() || !matches!(&frame, Some(Ok(frame)) if frame.is_data()) {
            self.0 = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |unread| unread.body.size_hint())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(Unread { body, uninvited, progress }) = self.0.take() else { return };
        if uninvited || body.size_hint().lower() > MAX_DISCARD as u64 {
            progress.abandon_upload();
        } else if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(discard(body, progress));
        }
    }
}

async fn discard(body: Incoming, progress: Arc<Progress>) {
    let mut body = Limited::new(body, MAX_DISCARD);
    let to_the_end = async {
        while let Some(frame) = body.frame().await {
            frame.ok()?;
        }
        Some(())
    };
    if !matches!(timeout(DISCARD_TIMEOUT, to_the_end).await, Ok(Some(()))) {
        progress.abandon_upload();
    }
}
