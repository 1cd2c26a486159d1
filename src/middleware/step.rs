//! What the layers have in common: one request type, one future, and tower's plumbing.

use std::future::ready;
use std::pin::Pin;
use std::task::{self, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Response;
use http_body::Body;
use tower::{Layer, Service};

use super::Call;
use crate::body::ResponseBody;

/// Every layer answers with this, so one that has nothing to add hands on a pointer.
pub type Reply<R, E> = BoxFuture<'static, Result<Response<ResponseBody<R>>, E>>;

/// Builds a future in its box. `Box::pin` would copy it there, room for its later states and all.
pub fn boxed<F>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}

/// A reply that is there already.
pub fn at_once<R: Send + 'static, E: Send + 'static>(
    response: Response<ResponseBody<R>>,
) -> Reply<R, E> {
    Box::pin(ready(Ok(response)))
}

/// The service inside a layer.
pub trait Next<B>: Clone + Send + 'static {
    type Body: Body<Data = Bytes> + Send + 'static;
    type Error: Send + 'static;

    fn run(&mut self, call: Box<Call<B>>) -> Reply<Self::Body, Self::Error>;

    /// For a request that goes on later. It takes the service that was polled ready.
    fn reserve(&mut self) -> Self {
        let clone = self.clone();
        std::mem::replace(self, clone)
    }
}

impl<S, B, R, E> Next<B> for S
where
    S: Service<Box<Call<B>>, Future = Reply<R, E>> + Clone + Send + 'static,
    R: Body<Data = Bytes> + Send + 'static,
    E: Send + 'static,
{
    type Body = R;
    type Error = E;

    fn run(&mut self, call: Box<Call<B>>) -> Reply<R, E> {
        self.call(call)
    }
}

/// What one layer does with a request.
pub trait Step<B> {
    fn call<S: Next<B>>(&self, call: Box<Call<B>>, next: &mut S) -> Reply<S::Body, S::Error>;
}

/// A [`Step`] as a tower layer.
#[derive(Clone, Copy, Debug)]
pub struct StepLayer<T>(pub T);

impl<T: Copy, S> Layer<S> for StepLayer<T> {
    type Service = Stepped<T, S>;

    fn layer(&self, inner: S) -> Stepped<T, S> {
        Stepped { step: self.0, inner }
    }
}

/// The service that [`StepLayer`] makes.
#[derive(Clone, Debug)]
pub struct Stepped<T, S> {
    step: T,
    inner: S,
}

impl<T, S, B, R, E> Service<Box<Call<B>>> for Stepped<T, S>
where
    T: Step<B>,
    // Not `Next<B>` beside it: two bounds on each layer take the compiler exponential time.
    S: Service<Box<Call<B>>, Error = E, Future = Reply<R, E>> + Clone + Send + 'static,
    R: Body<Data = Bytes> + Send + 'static,
    E: Send + 'static,
{
    type Response = Response<ResponseBody<R>>;
    type Error = E;
    type Future = Reply<R, E>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), E>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Box<Call<B>>) -> Reply<R, E> {
        self.step.call(call, &mut self.inner)
    }
}
