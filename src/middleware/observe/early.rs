//! Refusals that come before a request's body is read, and so never reach the limit layer.

use std::pin::Pin;
use std::task::{self, Poll, ready};

use http::{Request, Response};

use crate::engine::Decision;
use crate::middleware::Context;

/// Among a response's extensions: the decision behind it, which nobody has counted.
#[derive(Clone)]
pub(in crate::middleware) struct Uncounted(pub Decision);

/// A copy of a routed request's head, to name its client by. `None` if its body will not be read.
pub(in crate::middleware) fn head_of<B>(request: &Request<B>) -> Option<Box<Request<()>>> {
    let context = request.extensions().get::<Context>()?;
    let may_move_on = || context.route().is_some_and(|route| route.when.is_some());
    let may_be_read = context.snapshot.policy.needs(&context.routing).body()
        || (!request.method().is_safe() && may_move_on());
    may_be_read.then(|| {
        let mut head = Box::new(Request::new(()));
        *head.method_mut() = request.method().clone();
        *head.uri_mut() = request.uri().clone();
        *head.headers_mut() = request.headers().clone();
        let client = context.snapshot.trust.client(context.peer.ip(), request.headers());
        head.extensions_mut().insert(Context { client, ..context.clone() });
        head
    })
}

pin_project_lite::pin_project! {
    /// The future of [`Routed`](crate::middleware::Routed), which counts an early refusal.
    pub struct Answering<F> {
        #[pin]
        pub(in crate::middleware) answer: F,
        pub(in crate::middleware) head: Option<Box<Request<()>>>,
    }
}

impl<F, R, E> Future for Answering<F>
where
    F: Future<Output = Result<Response<R>, E>>,
{
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let mut answer = ready!(this.answer.poll(cx));
        if let (Some(head), Ok(response)) = (this.head.take(), &mut answer)
            && let Some(Uncounted(decision)) = response.extensions_mut().remove()
        {
            super::decided(&head, &decision);
        }
        Poll::Ready(answer)
    }
}
