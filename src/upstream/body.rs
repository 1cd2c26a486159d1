//! The bodies that stream to and from an upstream.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt as _;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use tokio::sync::oneshot;
use tower::BoxError;

use super::UploadError;
use super::server::Lease;
use crate::tcp::Unsent;

pub(super) type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// What a client uploads. Most requests upload nothing, and for them this allocates nothing.
#[derive(Debug, Default)]
pub(super) struct RequestBody {
    body: Option<UnsyncBoxBody<Bytes, BoxError>>,
    /// Never used to send: hyper drops a body when it has taken the last of it.
    unfinished: Option<oneshot::Sender<()>>,
    unsent: Option<Arc<Unsent>>,
}

impl RequestBody {
    pub fn new(body: impl Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        Self {
            body: (!body.is_end_stream()).then(|| body.map_err(broken).boxed_unsync()),
            unfinished: None,
            unsent: None,
        }
    }

    /// Makes it wait for the HTTP/1.1 connection that it is on, or for none.
    pub fn keep_pace_with(&mut self, unsent: Option<&Arc<Unsent>>) {
        self.unsent = unsent.filter(|_| self.body.is_some()).cloned();
    }

    /// A future that is ready when the upload is over, if there is one.
    pub fn end(&mut self) -> Option<oneshot::Receiver<()>> {
        self.body.as_ref()?;
        let (unfinished, end) = oneshot::channel();
        self.unfinished = Some(unfinished);
        Some(end)
    }
}

fn broken(error: impl Into<BoxError>) -> BoxError {
    error.into().downcast::<UploadError>().unwrap_or_else(|_| Box::new(UploadError::Broken))
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        match &mut *self {
            Self { body: None, .. } => Poll::Ready(None),
            Self { body: Some(body), unsent: None, .. } => Pin::new(body).poll_frame(cx),
            Self { body: Some(body), unsent: Some(unsent), .. } => {
                unsent.poll_frame(Pin::new(body), cx)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

/// An upstream's response body. It fails after `idle_timeout` of silence.
#[derive(Debug)]
pub struct UpstreamBody {
    body: Incoming,
    lease: Lease,
}

impl UpstreamBody {
    pub(super) fn new(body: Incoming, lease: Lease) -> Self {
        Self { body, lease }
    }
}

impl Body for UpstreamBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { body, lease } = &mut *self;
        lease.poll_body(body, cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
