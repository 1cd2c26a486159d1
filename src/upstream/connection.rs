//! One HTTP/1.1 connection to a server, and one exchange on it.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::future::{Either, select};
use http::{Request, Response, StatusCode};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, Sleep, sleep};

use super::body::RequestBody;
use super::replay::Replay;
use super::socket::Socket;
use super::{ServerUrl, UpstreamError};

#[derive(Debug)]
pub(super) struct Connection {
    sender: SendRequest<RequestBody>,
    /// Kept between requests: moving a timer later is one atomic write, while a new one locks the
    /// runtime's timer wheel twice.
    timer: Pin<Box<Sleep>>,
    replay: Replay,
    reused: bool,
    upgraded: bool,
}

pub(super) enum Failure {
    /// The server had given up on this idle connection, and the request is safe to send again.
    Stale(Box<Request<RequestBody>>),
    Final(UpstreamError),
}

impl Connection {
    /// `patience` bounds the wait for the connection, and each pause in the taking of an upload.
    pub async fn open(server: &ServerUrl, patience: Duration) -> Result<Box<Self>, UpstreamError> {
        let socket = Socket::connect(server, patience)
            .await
            .map_err(|cause| UpstreamError::Connect { server: server.authority(), cause })?;
        // Copying a head and a small body into one buffer is cheaper than a vectored write.
        let (sender, driver) = Builder::new().writev(false).handshake(TokioIo::new(socket)).await?;
        // Its errors reach the request or body that they concern.
        tokio::spawn(driver.with_upgrades());
        let timer = Box::pin(sleep(patience));
        Ok(Box::new(Self {
            sender,
            timer,
            replay: Replay::default(),
            reused: false,
            upgraded: false,
        }))
    }

    pub fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    pub fn is_closed(&self) -> bool {
        self.upgraded || self.sender.is_closed()
    }

    /// Waits for the response head, for up to `timeout` after the request's end.
    pub fn send(
        &mut self,
        mut request: Request<RequestBody>,
        timeout: Duration,
    ) -> impl Future<Output = Result<Response<Incoming>, Failure>> {
        let reused = std::mem::replace(&mut self.reused, true);
        let repeatable =
            reused && request.body().is_end_stream() && request.method().is_idempotent();
        if repeatable {
            self.replay.record(&request);
        }
        let may_upgrade = request.headers().contains_key(http::header::UPGRADE);
        let upload_end = request.body_mut().end();
        let answer = self.sender.try_send_request(request);

        async move {
            let timer = &mut self.timer;
            let overdue = async {
                if let Some(end) = upload_end {
                    let _ = end.await;
                }
                timer.as_mut().reset(Instant::now() + timeout);
                timer.await;
            };
            let mut failed = match select(pin!(answer), pin!(overdue)).await {
                Either::Left((Ok(head), _)) if head.status() == StatusCode::SWITCHING_PROTOCOLS => {
                    self.upgraded = true;
                    return may_upgrade
                        .then_some(head)
                        .ok_or(Failure::Final(UpstreamError::UnaskedUpgrade));
                }
                Either::Left((Ok(head), _)) => return Ok(head),
                Either::Left((Err(failed), _)) => failed,
                Either::Right(_) => return Err(Failure::Final(UpstreamError::Timeout)),
            };

            let unsent = failed.take_message().filter(|_| reused);
            let error = UpstreamError::from(failed.into_error());
            let unanswered = repeatable && matches!(error, UpstreamError::Closed(_));
            let again = unsent.or_else(|| unanswered.then(|| self.replay.request())?);
            Err(again.map_or(Failure::Final(error), |request| Failure::Stale(Box::new(request))))
        }
    }
}
