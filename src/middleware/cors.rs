//! Lets web pages on other origins read the answers, the gateway's own included.
//!
//! tower-http's layer is fixed when it is built and answers every `OPTIONS`. This one follows
//! reloads, and leaves an `OPTIONS` that is no preflight to the API.

use std::future::ready;
use std::pin::Pin;
use std::task::{self, Poll};

use bytes::Bytes;
use futures_util::future::Either;
use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS as ALLOW_CREDENTIALS,
    ACCESS_CONTROL_ALLOW_HEADERS as ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS as ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN as ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS as EXPOSE_HEADERS,
    ACCESS_CONTROL_MAX_AGE as MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS as REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD as REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use tower::{Layer, Service};

use super::{Checked, Context};
use crate::policy::Cors;
use crate::problem::{Dialect, Problem};

/// How long a browser may keep the answer to a preflight, in seconds.
const PREFLIGHT_LIFE: HeaderValue = HeaderValue::from_static("600");

/// Under a policy with `cors`, answers preflights before they are charged, and gives every other
/// response the policy's CORS headers in place of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct CorsLayer;

impl<S> Layer<S> for CorsLayer {
    type Service = WithCors<S>;

    fn layer(&self, inner: S) -> WithCors<S> {
        WithCors { inner }
    }
}

/// The service that [`CorsLayer`] makes.
#[derive(Clone, Debug)]
pub struct WithCors<S> {
    inner: S,
}

impl<S, B, R> Service<Request<B>> for WithCors<S>
where
    S: Service<Request<B>, Response = Response<R>>,
    R: From<Bytes>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Granting<Checked<S::Future>>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (answer, grant) = match Context::of(&request) {
            Ok(context) => {
                let cors = context.snapshot.policy.telling().cors.as_ref();
                let grant = cors.map(|cors| Grant::new(cors, request.headers()));
                (grant.as_ref().and_then(|grant| preflight(&request, grant)), grant)
            }
            Err(problem) => (Some(problem.answer(Dialect::of(request.headers()))), None),
        };
        match answer {
            Some(answer) => Granting { response: Either::Right(ready(Ok(answer))), grant },
            None => Granting { response: Either::Left(self.inner.call(request)), grant },
        }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`WithCors`].
    pub struct Granting<F> {
        #[pin]
        response: F,
        grant: Option<Grant>,
    }
}

impl<F: Future<Output = Result<Response<R>, E>>, R, E> Future for Granting<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let mut polled = this.response.poll(cx);
        if let Poll::Ready(Ok(response)) = &mut polled
            && let Some(grant) = this.grant.take()
        {
            grant.write(response.headers_mut());
        }
        polled
    }
}

/// What the policy allows the page that sent a request.
struct Grant {
    /// `None` if no page sent it, or one that is not listed.
    origin: Option<HeaderValue>,
    credentials: bool,
    /// Whether another origin would get another answer.
    varies: bool,
}

impl Grant {
    fn new(cors: &Cors, request: &HeaderMap) -> Self {
        let is_listed =
            |origin: &&HeaderValue| origin.to_str().is_ok_and(|o| cors.origins.lists(o));
        let varies = !cors.origins.is_any();
        let origin = match varies {
            true => request.get(ORIGIN).filter(is_listed).cloned(),
            false => Some(HeaderValue::from_static("*")),
        };
        Self { origin, credentials: cors.credentials, varies }
    }

    fn write(self, headers: &mut HeaderMap) {
        headers.remove(ALLOW_ORIGIN);
        headers.remove(ALLOW_CREDENTIALS);
        // A map that is full is refused by the server long before.
        if self.varies
            && let Some(list) = extended(headers, &VARY, &["Origin"])
        {
            let _ = headers.try_insert(VARY, list);
        }
        let Some(origin) = self.origin else { return };
        let _ = headers.try_insert(ALLOW_ORIGIN, origin);
        if self.credentials {
            let _ = headers.try_insert(ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        }
        expose(headers);
    }
}

/// The answer, if the request is a preflight. A listed origin may send whatever it asks to.
fn preflight<B, R: From<Bytes>>(request: &Request<B>, grant: &Grant) -> Option<Response<R>> {
    let asked = request.headers();
    if request.method() != Method::OPTIONS || !asked.contains_key(ORIGIN) {
        return None;
    }
    let method = asked.get(REQUEST_METHOD)?;
    if grant.origin.is_none() {
        let detail = "Pages of this origin may not call this API.";
        return Some(Problem::new(StatusCode::FORBIDDEN, detail).answer(Dialect::Http));
    }
    let mut response = Response::new(R::from(Bytes::new()));
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    headers.insert(ALLOW_METHODS, method.clone());
    for names in asked.get_all(REQUEST_HEADERS) {
        headers.append(ALLOW_HEADERS, names.clone());
    }
    headers.insert(MAX_AGE, PREFLIGHT_LIFE);
    let inputs = "Access-Control-Request-Method, Access-Control-Request-Headers";
    headers.insert(VARY, HeaderValue::from_static(inputs));
    Some(response)
}

/// Lets a page's script read the headers that the gateway speaks through.
pub(super) fn expose(headers: &mut HeaderMap) {
    const OURS: [&str; 4] = ["x-ratelimit-", "ratelimit", "grpc-", "www-authenticate"];
    let present = headers.keys().map(HeaderName::as_str);
    let ours = present.filter(|name| OURS.iter().any(|start| name.starts_with(start)));
    let names: Vec<_> = ours.chain(["retry-after"]).collect();
    if let Some(list) = extended(headers, &EXPOSE_HEADERS, &names) {
        let _ = headers.try_insert(EXPOSE_HEADERS, list);
    }
}

/// A header's list on one line, with those of `items` that it lacks.
fn extended(headers: &HeaderMap, name: &HeaderName, items: &[&str]) -> Option<HeaderValue> {
    let lines = headers.get_all(name).iter();
    let listed = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    let mut list: Vec<_> = listed.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty()).collect();
    for item in items.iter().map(|item| item.as_bytes()) {
        if !list.iter().any(|listed| listed.eq_ignore_ascii_case(item)) {
            list.push(item);
        }
    }
    list.join(b", ".as_slice()).try_into().ok()
}
