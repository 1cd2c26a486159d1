//! The servers behind the gateway, and the connections to them. Knows no limits.
//!
//! hyper-util's clients are not used: the legacy one loses a request when a connect fails, and
//! `client::pool` has neither a bound nor an expiry of its own.

mod body;
mod connection;
mod error;
mod pool;
mod replay;
mod settings;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri, Version};
use http_body::Body;

use body::RequestBody;
pub use body::UpstreamBody;
use connection::{Connection, Failure};
use error::FailureLog;
pub use error::{UploadError, UpstreamError};
use pool::Pool;
pub use settings::{ServerUrl, ServerUrlError, UpstreamSettings};

use crate::clock::Span;
use crate::problem::Problem;

#[derive(Debug)]
pub struct Upstream {
    settings: UpstreamSettings,
    /// One for each server.
    pools: Vec<Arc<Pool>>,
    failures: FailureLog,
}

impl Upstream {
    /// Connects to nothing yet, and needs no runtime.
    pub fn new(settings: UpstreamSettings) -> Self {
        let pools = settings.servers.iter().map(|url| Arc::new(Pool::new(url.clone()))).collect();
        Self { settings, pools, failures: FailureLog::default() }
    }

    pub fn settings(&self) -> &UpstreamSettings {
        &self.settings
    }

    /// Sends a request whose target is a path and whose hop-by-hop headers are gone.
    /// Both bodies stream. `timeout` is a route's, in place of the upstream's own.
    pub fn send<B>(
        &self,
        request: Request<B>,
        timeout: Option<Span>,
    ) -> impl Future<Output = Result<Response<UpstreamBody>, UpstreamError>> + Send
    where
        B: Body<Data = Bytes, Error: Into<tower::BoxError>> + Send + 'static,
    {
        self.exchange(
            request.map(RequestBody::new),
            timeout.unwrap_or(self.settings.timeout).into(),
        )
    }

    /// Logs a failure, at a bounded pace, and says what the client is told of it.
    pub fn report(&self, error: &UpstreamError) -> Problem {
        self.failures.record(&self.settings.name, error);
        error.problem()
    }

    async fn exchange(
        &self,
        mut request: Request<RequestBody>,
        timeout: Duration,
    ) -> Result<Response<UpstreamBody>, UpstreamError> {
        let pool = self.pools.first().ok_or(UpstreamError::NoServer)?;
        let patience = self.settings.timeout.into();
        address(&mut request, pool.server())?;

        let mut idle = pool.take();
        loop {
            let mut connection = match idle.take() {
                Some(connection) => connection,
                // Boxed, so that the rare path does not enlarge the future of every request.
                None => Box::pin(Connection::open(pool.server(), patience)).await?,
            };
            match connection.send(request, timeout).await {
                Ok(response) => {
                    let lease = pool.lease(connection);
                    return Ok(response.map(|body| UpstreamBody::new(body, lease)));
                }
                // Only a reused connection is stale, so this comes round at most once.
                Err(Failure::Stale(again)) => request = *again,
                Err(Failure::Final(error)) => return Err(error),
            }
        }
    }
}

/// Fits a request to the server that it goes to.
fn address<B>(request: &mut Request<B>, server: &ServerUrl) -> Result<(), UpstreamError> {
    *request.version_mut() = Version::HTTP_11;
    if !request.headers().contains_key(HOST)
        && let Ok(host) = HeaderValue::try_from(server.authority())
    {
        request.headers_mut().insert(HOST, host);
    }
    if !server.prefix.is_empty() && request.uri().path() != "*" {
        let target = format!("{}{}", server.prefix, request.uri());
        *request.uri_mut() = Uri::try_from(target).map_err(|_| UpstreamError::TargetTooLong)?;
    }
    Ok(())
}
