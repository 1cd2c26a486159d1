//! Answers the policy's `usage_path` with the client's budgets.

use std::future::ready;
use std::sync::Arc;
use std::task::{self, Poll};

use bytes::Bytes;
use futures_util::future::{BoxFuture, Either};
use http::header::ALLOW;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use serde_json::{Map, Value, json};
use tower::{Layer, Service};

use super::Context;
use super::headers::Standing;
use crate::engine::Decision;
use crate::limit::Outcome;
use crate::policy::Policy;
use crate::problem::{Dialect, Problem, own_answer};

/// Answers a request that has [`Context::budgets`]. It belongs inside
/// [`LimitLayer`](super::LimitLayer), so that asking is limited too.
#[derive(Clone, Copy, Debug, Default)]
pub struct UsageLayer;

impl<S> Layer<S> for UsageLayer {
    type Service = WithUsage<S>;

    fn layer(&self, inner: S) -> WithUsage<S> {
        WithUsage { inner }
    }
}

/// The service that [`UsageLayer`] makes.
#[derive(Clone, Debug)]
pub struct WithUsage<S> {
    inner: S,
}

impl<S, B, R> Service<Request<B>> for WithUsage<S>
where
    S: Service<Request<B>, Response = Response<R>, Error: Send + 'static>,
    R: From<Bytes> + Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let problem = match Context::of_mut(&mut request).map(|c| (c.budgets.take(), &c.snapshot)) {
            Ok((None, _)) => return Either::Left(self.inner.call(request)),
            Ok((Some(budgets), snapshot)) => {
                let snapshot = Arc::clone(snapshot);
                if matches!(*request.method(), Method::GET | Method::HEAD) {
                    return Either::Right(Box::pin(async move {
                        Ok(report(&snapshot.engine.peek(*budgets).await, &snapshot.policy))
                    }));
                }
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "Usage can only be read.")
                    .with_header(ALLOW, HeaderValue::from_static("GET, HEAD"))
            }
            Err(problem) => problem,
        };
        Either::Right(Box::pin(ready(Ok(problem.answer(Dialect::of(request.headers()))))))
    }
}

fn report<R: From<Bytes>>(decision: &Decision, policy: &Policy) -> Response<R> {
    let limits: Map<_, _> = Standing::all(decision, policy)
        .filter(|standing| !standing.is_hidden())
        .map(|standing| (standing.charge.terms.name().to_owned(), budget(&standing)))
        .collect();
    let body = format!("{}\n", json!({ "limits": limits }));
    own_answer(StatusCode::OK, HeaderValue::from_static("application/json"), body.into())
}

fn budget(standing: &Standing<'_>) -> Value {
    let rule = standing.charge.terms.rule();
    let mut budget = json!({ "limit": rule.capacity(), "remaining": standing.verdict.remaining });
    if standing.is_concurrent() {
        budget["concurrent"] = true.into();
    } else {
        budget["window"] = rule.window().ceil_secs().into();
        budget["reset"] = standing.reset_unix_time().into();
        budget["reset_after"] = standing.reset().ceil_secs().into();
    }
    if standing.verdict.outcome == Outcome::Banned {
        budget["banned"] = true.into();
    }
    budget
}
