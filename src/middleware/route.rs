//! Matches a request to its routes, and sees to it that what was matched is what goes on.

use std::task::{self, Poll};

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use tower::{Layer, Service};

use super::{Checked, Context, pass};
use crate::identity;
use crate::policy::Routing;
use crate::problem::Problem;

/// Sets [`Context::routing`]. Answers 400 to a path or host that servers read in different ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteLayer;

impl<S> Layer<S> for RouteLayer {
    type Service = Routed<S>;

    fn layer(&self, inner: S) -> Routed<S> {
        Routed { inner }
    }
}

/// The service that [`RouteLayer`] makes.
#[derive(Clone, Debug)]
pub struct Routed<S> {
    inner: S,
}

impl<S, B, R> Service<Request<B>> for Routed<S>
where
    S: Service<Request<B>, Response = Response<R>>,
    R: From<Bytes>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Checked<S::Future>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let check = route(&mut request);
        pass(&mut self.inner, request, check)
    }
}

fn route<B>(request: &mut Request<B>) -> Result<(), Problem> {
    let policy = &Context::of(request)?.snapshot.policy;
    let mut routing =
        policy.route(request.method(), identity::host(request)?, request.uri().path())?;
    let path = routing.resolved_path().unwrap_or(request.uri().path());
    let is_usage = policy.telling().is_usage_path(path);
    if let Some(path) = routing.resolved_path() {
        *request.uri_mut() = with_path(request.uri(), path).map_err(|_| bad_target())?;
    }
    if is_usage {
        // It meets the `always` limits alone.
        routing = Routing::default();
    }
    // The target's host was matched, so a `Host` header that names another must not outlive it.
    if let Some(authority) = request.uri().authority()
        && request.headers().get_all(HOST).iter().any(|host| host != authority.as_str())
    {
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        let host = HeaderValue::from_str(host).map_err(|_| bad_target())?;
        request.headers_mut().insert(HOST, host);
    }
    let context = Context::of_mut(request)?;
    if let Some(record) = &context.record {
        record.routed(&routing);
    }
    (context.routing, context.is_routed) = (routing, true);
    Ok(())
}

fn with_path(uri: &Uri, path: &str) -> Result<Uri, http::Error> {
    let target = match uri.query() {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    };
    http::uri::Builder::from(uri.clone()).path_and_query(target).build()
}

fn bad_target() -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "The request's target is not a valid URL.")
}
