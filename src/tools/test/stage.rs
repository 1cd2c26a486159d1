//! The gateway's own layers on the memory store and a virtual clock, before a scripted upstream.
//!
//! When no request can go on, the clock skips to the next moment at which one can, so a test's
//! outcome never depends on the machine.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt as _;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::{BodyExt as _, Full};
use tokio::runtime::{Builder, Runtime};
use tower::{ServiceBuilder, ServiceExt as _};
use tracing::subscriber::NoSubscriber;

use super::call::{Call, Script};
use crate::body::ResponseBody;
use crate::clock::{Clock, Micros, Span, VirtualClock};
use crate::config::Config;
use crate::engine::RENEWAL;
use crate::gateway::{Gateway, Snapshot};
use crate::metrics::Ruling;
use crate::middleware::{self, SnapshotLayer, layers};
use crate::problem::Problem;
use crate::tools::flights::Flights;
use crate::upstream::UpstreamError;

/// How long requests are followed for. A `wait` could hold them for years.
pub const PATIENCE: Span = Span::secs(86_400);

/// How far a request got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// A layer answered it.
    #[default]
    Gateway,
    /// It was admitted, and has no upstream.
    Nowhere,
    Upstream,
}

/// What became of a request.
#[derive(Debug, Default)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub reach: Reach,
    /// From sending to the answer.
    pub after: Span,
    /// The limits that it was over.
    pub over: Vec<(Box<str>, Ruling)>,
}

impl Answer {
    pub fn limits(&self, wanted: Ruling) -> Vec<&str> {
        self.over.iter().filter(|(_, ruling)| *ruling == wanted).map(|(name, _)| &**name).collect()
    }

    /// The reason that the gateway gave for an answer of its own.
    pub fn detail(&self) -> Option<String> {
        if self.reach == Reach::Upstream {
            return None;
        } else if let Some(message) = self.headers.get("grpc-message") {
            let message = percent_encoding::percent_decode(message.as_bytes());
            return Some(message.decode_utf8_lossy().into());
        }
        let document: serde_json::Value = serde_json::from_slice(&self.body).ok()?;
        Some(document.get("detail")?.as_str()?.into())
    }
}

/// One gateway that has seen no request yet. `T` tells its requests apart.
pub struct Stage<T> {
    flights: Flights<(T, Answer)>,
    answers: Vec<(T, Answer)>,
    gateway: Arc<Gateway>,
    clock: VirtualClock,
    renewed: Micros,
    /// The layers expect one to be there. Its tasks are never run.
    runtime: Runtime,
}

impl<T: 'static> Stage<T> {
    pub fn new(config: Config, start: Micros) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().build()?;
        let clock = VirtualClock::starting_at(start);
        let gateway = runtime.block_on(Gateway::offline(config, Clock::Virtual(clock.clone())));
        let gateway = gateway.map_err(io::Error::other)?;
        let (flights, answers) = (Flights::new(), Vec::new());
        Ok(Self { flights, answers, gateway, clock, renewed: start, runtime })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.gateway.snapshot()
    }

    /// Takes a request as far as it gets without time passing.
    pub fn send(&mut self, tag: T, call: &Call, script: &Arc<Script>) {
        let answer = exchange(Arc::clone(&self.gateway), call.clone(), Arc::clone(script));
        self.flights.push(async { (tag, answer.await) });
        self.run();
    }

    pub fn sleep(&mut self, span: Span) {
        let until = self.clock.now() + span;
        self.follow(until);
        self.clock.set(until);
    }

    /// Lets time pass until every request is answered. `None` if that takes over [`PATIENCE`].
    pub fn answers(&mut self) -> Option<Vec<(T, Answer)>> {
        self.follow(self.clock.now() + PATIENCE);
        self.flights.is_empty().then(|| std::mem::take(&mut self.answers))
    }

    fn follow(&mut self, until: Micros) {
        while !self.flights.is_empty() && self.clock.now() < until {
            if self.clock.now() >= self.renewed + RENEWAL {
                self.gateway.engine().renew_leases();
                self.renewed = self.clock.now();
            }
            let latest = until.min(self.renewed + RENEWAL);
            self.clock.set(self.clock.next_wake().map_or(latest, |wake| wake.min(latest)));
            self.run();
        }
    }

    fn run(&mut self) {
        let _runtime = self.runtime.enter();
        // These refusals are nothing to log.
        let _quiet = tracing::subscriber::set_default(NoSubscriber::new());
        while let Some(answer) = self.flights.next_ended() {
            self.answers.push(answer);
        }
    }
}

async fn exchange(gateway: Arc<Gateway>, call: Call, script: Arc<Script>) -> Answer {
    let snapshot = gateway.snapshot();
    let (request, peer) = (call.request(), SocketAddr::new(call.peer, 0));
    let stack = ServiceBuilder::new()
        .layer(layers(SnapshotLayer::new(gateway, Some(peer)), snapshot.server.max_body_size))
        .service_fn(move |call| upstream(call, Arc::clone(&script)).boxed());

    let (sent, mut over) = (snapshot.clock.now(), Vec::new());
    let mut response = pin!(stack.oneshot(request));
    // An answer need not name its limits. But whatever is counted while it is polled is its own.
    let Ok(response) = poll_fn(|context| {
        let before: Vec<_> = tallies(&snapshot).collect();
        let polled = response.as_mut().poll(context);
        let risen = tallies(&snapshot).zip(before).filter(|(now, before)| now.2 > before.2);
        over.extend(risen.map(|((name, ruling, _), _)| (name.into(), ruling)));
        polled
    })
    .await;
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await;
    Answer {
        status: head.status,
        headers: head.headers,
        body: body.to_bytes(),
        reach: head.extensions.get().copied().unwrap_or_default(),
        after: snapshot.clock.now() - sent,
        over,
    }
}

fn tallies(snapshot: &Snapshot) -> impl Iterator<Item = (&str, Ruling, u64)> {
    snapshot.metrics.limits().iter().flat_map(|meter| {
        [Ruling::Refused, Ruling::Flagged, Ruling::Shadowed]
            .map(|ruling| (meter.name(), ruling, meter.total(ruling)))
    })
}

/// Stands where the gateway would forward. A policy without upstreams guards an application.
async fn upstream<B>(
    call: Box<middleware::Call<B>>,
    script: Arc<Script>,
) -> Result<Response<ResponseBody<Full<Bytes>>>, Infallible> {
    let (dialect, context) = (call.dialect(), call.context);
    let own = |problem: Problem, reach: Reach| {
        let mut response = problem.answer(dialect);
        response.extensions_mut().insert(reach);
        Ok(response)
    };
    match context.destination() {
        Err(problem) if !context.snapshot.upstreams.is_empty() => {
            return own(problem, Reach::Nowhere);
        }
        Ok((upstream, timeout)) if script.takes > timeout => {
            context.snapshot.clock.sleep(timeout).await;
            return own(upstream.report(&UpstreamError::Timeout), Reach::Upstream);
        }
        _ => context.snapshot.clock.sleep(script.takes).await,
    }
    let mut response = Response::new(script.body.clone().into());
    (*response.status_mut(), *response.headers_mut()) = (script.status, script.headers.clone());
    response.extensions_mut().insert(Reach::Upstream);
    Ok(response)
}
