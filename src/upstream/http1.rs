//! One HTTP/1.1 connection to a server, and one exchange on it.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::{Either, select};
use http::header::UPGRADE;
use http::{Request, StatusCode, Version};
use http_body::Body as _;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot::error::TryRecvError::Empty;
use tokio::time::Instant;

use super::UpstreamError;
use super::body::RequestBody;
use super::capacity::Held;
use super::dial::Dialed;
use super::dns::Origin;
use super::driver::Driver;
use super::link::{Failure, Fate, Outcome};
use super::replay::Replay;
use super::timer::Timer;
use crate::tcp::Unsent;

#[derive(Debug)]
pub(super) struct Connection {
    sender: SendRequest<RequestBody>,
    pub driver: Driver,
    origin: Origin,
    pub timer: Timer,
    replay: Replay,
    reused: bool,
    upgraded: bool,
    unsent: Arc<Unsent>,
    /// Counts for each request that it carries.
    pub request: Option<Held>,
}

impl Connection {
    pub async fn open(dialed: Dialed) -> io::Result<Box<Self>> {
        let unsent = Arc::clone(&dialed.socket.unsent);
        let handshake = Builder::new().handshake(TokioIo::new(dialed.socket));
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        Ok(Box::new(Self {
            sender,
            // Its errors reach the request or body that they concern.
            driver: Driver::new(driver.with_upgrades().map(drop)),
            origin: dialed.origin,
            timer: Timer::new(),
            replay: Replay::default(),
            reused: false,
            upgraded: false,
            unsent,
            request: None,
        }))
    }

    pub fn is_ready(&self) -> bool {
        self.sender.is_ready() && !self.origin.has_moved()
    }

    /// Whether it will never take another request. This is when an idle one finds itself closed.
    pub fn is_spent(&mut self) -> bool {
        self.driver.turn();
        self.upgraded || self.sender.is_closed() || self.origin.has_moved()
    }

    pub fn send(
        &mut self,
        mut request: Request<RequestBody>,
        timeout: Duration,
    ) -> impl Future<Output = Outcome> {
        *request.version_mut() = Version::HTTP_11;
        let repeatable = request.body().is_end_stream() && request.method().is_idempotent();
        if repeatable {
            self.replay.record(&request);
        }
        let may_upgrade = request.headers().contains_key(UPGRADE);
        let mut upload_end = request.body_mut().end();
        request.body_mut().keep_pace_with(Some(&self.unsent));
        let answer = self.sender.try_send_request(request);
        self.timer.heard();

        async move {
            let Self { driver, timer, .. } = self;
            let mut answer = pin!(answer);
            let answer = poll_fn(|cx| driver.poll(cx, |cx| answer.as_mut().poll(cx)));
            let overdue = async {
                if let Some(end) = &mut upload_end {
                    let _ = end.await;
                }
                timer.until(Instant::now() + timeout).await;
            };
            let answer = match select(answer, pin!(overdue)).await {
                Either::Left((answer, _)) => answer,
                Either::Right(_) => return Err(UpstreamError::Timeout.into()),
            };
            let head = answer.map_err(|failed| self.failure(failed, repeatable))?;
            self.reused = true;
            self.upgraded = head.status() == StatusCode::SWITCHING_PROTOCOLS;
            if self.upgraded && !may_upgrade {
                return Err(UpstreamError::UnaskedUpgrade.into());
            }
            // Both go on whether or not anybody reads the response.
            if self.upgraded || upload_end.is_some_and(|mut end| end.try_recv() == Err(Empty)) {
                self.driver.detach();
            }
            Ok(head)
        }
    }

    fn failure(
        &self,
        mut failed: TrySendError<Request<RequestBody>>,
        repeatable: bool,
    ) -> Box<Failure> {
        let mut unsent = failed.take_message();
        unsent.iter_mut().for_each(|request| request.body_mut().keep_pace_with(None));
        let error = UpstreamError::from(failed.into_error());
        let closed = matches!(error, UpstreamError::Closed(_));
        let fate = match unsent {
            Some(_) if self.reused => Fate::Declined,
            None if self.reused && closed => Fate::Stale,
            _ => Fate::Failed,
        };
        let again = unsent.or_else(|| (repeatable && closed).then(|| self.replay.request())?);
        Box::new(Failure { error, fate, again })
    }
}
