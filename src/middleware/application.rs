//! An application's service, made fit to stand inside the layers.

use std::task::{Context, Poll};

use futures_util::TryFutureExt as _;
use futures_util::future::MapOk;
use http::Response;
use tower::Service;

use crate::body::ResponseBody;

/// Wraps response bodies in one that can hold the layers' own answers too. tonic's cannot.
#[derive(Clone, Debug)]
pub struct Application<S>(pub S);

impl<S: Service<Q, Response = Response<R>>, Q, R> Service<Q> for Application<S> {
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = MapOk<S::Future, fn(Response<R>) -> Self::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Q) -> Self::Future {
        self.0.call(request).map_ok(|response| response.map(|body| ResponseBody::Inner { body }))
    }
}
