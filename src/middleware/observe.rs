//! Counts and times every answer, and writes its line in the access log.

mod decisions;
mod line;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;

pub(super) use self::decisions::decided;
use self::line::{Line, Sending};
use super::{Call, Next, Reply, Step, boxed};
use crate::gateway::Snapshot;
use crate::policy::Routing;

/// What nginx calls a request whose client left before its answer.
const HUNG_UP: u16 = 499;
const NO_ROUTE: usize = usize::MAX;

/// Goes right inside the outermost layer, where it sees the answers of all others. Does nothing
/// unless the policy has `admin` or `access_log`.
#[derive(Clone, Copy, Debug)]
pub struct Observe;

impl<B> Step<B> for Observe {
    fn call<S: Next<B>>(&self, mut call: Box<Call<B>>, next: &mut S) -> Reply<S::Body, S::Error> {
        let Some(record) = Record::begin(&call) else { return next.run(call) };
        call.context.record = Some(Arc::clone(&record));
        let (mut unanswered, reply) = (Unanswered(Some(record)), next.run(call));
        boxed(|| async move {
            let answer = reply.await;
            let status = answer.as_ref().map_or(500, |response| response.status().as_u16());
            match unanswered.answer(status) {
                Some(line) => Ok(answer?.map(|body| body.watched_by(Box::new(line)))),
                None => answer,
            }
        })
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
    fn begin<B>(Call { request, context }: &Call<B>) -> Option<Arc<Self>> {
        let snapshot = &context.snapshot;
        let line = || Mutex::new(Line::begin(request, context));
        (snapshot.admin.is_some() || snapshot.access_log.is_some()).then(|| {
            Arc::new(Self {
                snapshot: Arc::clone(snapshot),
                began: Instant::now(),
                route: AtomicUsize::new(NO_ROUTE),
                line: snapshot.access_log.is_some().then(line),
            })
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

impl Unanswered {
    fn answer(&mut self, status: u16) -> Option<Sending> {
        self.0.take()?.answered(status)
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        self.answer(HUNG_UP);
    }
}
