//! Counts and times every answer, and writes its line in the access log.

mod decisions;
mod line;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tower::{Layer, Service};

pub(super) use self::decisions::decided;
use self::line::{Line, Sending};
use super::Context;
use crate::gateway::Snapshot;
use crate::policy::Routing;

/// What nginx calls a request whose client left before its answer.
const HUNG_UP: u16 = 499;
const NO_ROUTE: usize = usize::MAX;

/// Goes right inside [`SnapshotLayer`](super::SnapshotLayer), where it sees the answers of all other
/// layers. Does nothing unless the policy has `admin` or `access_log`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ObserveLayer;

impl<S> Layer<S> for ObserveLayer {
    type Service = Observed<S>;

    fn layer(&self, inner: S) -> Observed<S> {
        Observed { inner }
    }
}

/// The service that [`ObserveLayer`] makes.
#[derive(Clone, Debug)]
pub struct Observed<S> {
    inner: S,
}

impl<S, B, R> Service<Request<B>> for Observed<S>
where
    S: Service<Request<B>, Response = Response<R>>,
{
    type Response = Response<LoggedBody<R>>;
    type Error = S::Error;
    type Future = Observing<S::Future>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let record = Record::begin(&request).map(Arc::new);
        if let Some(record) = &record
            && let Ok(context) = Context::of_mut(&mut request)
        {
            context.record = Some(Arc::clone(record));
        }
        Observing { answer: self.inner.call(request), unanswered: Unanswered(record) }
    }
}

/// What the inner layers learn of a request, kept where this layer can still read it.
#[derive(Debug)]
pub(super) struct Record {
    snapshot: Arc<Snapshot>,
    began: Instant,
    route: AtomicUsize,
    line: Option<Mutex<Line>>,
}

impl Record {
    fn begin<B>(request: &Request<B>) -> Option<Self> {
        let context = request.extensions().get::<Context>()?;
        let snapshot = &context.snapshot;
        (snapshot.admin.is_some() || snapshot.access_log.is_some()).then(|| Self {
            snapshot: Arc::clone(snapshot),
            began: Instant::now(),
            route: AtomicUsize::new(NO_ROUTE),
            line: snapshot.access_log.as_ref().map(|_| Mutex::new(Line::begin(request, context))),
        })
    }

    pub fn routed(&self, routing: &Routing) {
        let policy = &self.snapshot.policy;
        let index = policy.chosen_route(routing).and_then(|at| policy.routes().element_offset(at));
        self.route.store(index.unwrap_or(NO_ROUTE), Relaxed);
    }

    fn answered(&self, status: u16) -> Option<Sending> {
        let Snapshot { metrics, policy, .. } = &*self.snapshot;
        let route = self.route.load(Relaxed);
        metrics.route(route).count(status);
        metrics.request_duration.record(self.began.elapsed());
        let line = std::mem::take(&mut *self.line.as_ref()?.lock());
        let route = policy.routes().get(route).map(|route| &*route.name);
        Some(line.answered(route, status, self.began, &metrics.access_log))
    }
}

/// A server drops a request's future when its client hangs up.
struct Unanswered(Option<Arc<Record>>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(record) = &self.0 {
            record.answered(HUNG_UP);
        }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Observed`].
    pub struct Observing<F> {
        #[pin]
        answer: F,
        unanswered: Unanswered,
    }
}

impl<F, R, E> Future for Observing<F>
where
    F: Future<Output = Result<Response<R>, E>>,
{
    type Output = Result<Response<LoggedBody<R>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let answer = ready!(this.answer.poll(cx));
        let status = answer.as_ref().map_or(500, |response| response.status().as_u16());
        let line = this.unanswered.0.take().and_then(|record| record.answered(status));
        Poll::Ready(answer.map(|response| response.map(|body| LoggedBody { body, line })))
    }
}

pin_project_lite::pin_project! {
    /// A response's body, which ends its request's line in the access log when it is dropped.
    pub struct LoggedBody<B> {
        #[pin]
        body: B,
        line: Option<Sending>,
    }
}

impl<B: From<Bytes>> From<Bytes> for LoggedBody<B> {
    fn from(bytes: Bytes) -> Self {
        Self { body: bytes.into(), line: None }
    }
}

impl<B: Body<Data = Bytes>> Body for LoggedBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let frame = ready!(this.body.poll_frame(cx));
        if let (Some(line), Some(Ok(frame))) = (this.line, &frame) {
            line.bytes += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
