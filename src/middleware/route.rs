//! Matches a request to its routes, and sees to it that what was matched is what goes on.

use http::header::HOST;
use http::{HeaderValue, StatusCode, Uri};

use super::{Call, Next, Reply, Step, at_once};
use crate::identity;
use crate::problem::Problem;

/// Answers 400 to a path or host that servers read in different ways.
#[derive(Clone, Copy, Debug)]
pub struct Route;

impl<B> Step<B> for Route {
    fn call<S: Next<B>>(&self, mut call: Box<Call<B>>, next: &mut S) -> Reply<S::Body, S::Error> {
        match route(&mut call) {
            Ok(()) => next.run(call),
            Err(problem) => at_once(call.answer(problem)),
        }
    }
}

fn route<B>(Call { request, context }: &mut Call<B>) -> Result<(), Problem> {
    let policy = &context.snapshot.policy;
    let routing = policy.route(request.method(), identity::host(request)?, request.uri().path())?;
    if let Some(path) = routing.resolved_path() {
        *request.uri_mut() = with_path(request.uri(), path).map_err(|_| bad_target())?;
    }
    context.routing = routing;
    // The target's host was matched, so a `Host` header that names another must not outlive it.
    if let Some(authority) = request.uri().authority()
        && request.headers().get_all(HOST).iter().any(|host| host != authority.as_str())
    {
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        let host = HeaderValue::from_str(host).map_err(|_| bad_target())?;
        request.headers_mut().insert(HOST, host);
    }
    if let Some(record) = &context.record {
        record.routed(&context.routing);
    }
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
