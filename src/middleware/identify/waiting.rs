//! The slower way through the layer, for a request that waits for a signing key or for its body.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Service};

use super::{Certain, Gathered, Lack, identify};
use crate::engine::Refusal;
use crate::gateway::Snapshot;
use crate::identity::{Fields, ReadAhead};
use crate::middleware::{Context, observe, refusal};
use crate::problem::{Dialect, Problem};

pub(super) async fn call<S, B, R>(
    mut inner: S,
    mut request: Request<ReadAhead<B>>,
    lack: Lack,
) -> Result<S::Response, S::Error>
where
    S: Service<Request<ReadAhead<B>>, Response = Response<R>>,
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    R: From<Bytes>,
{
    let dialect = Dialect::of(request.headers());
    match gather(&mut request, lack).await {
        Ok(None) => {}
        Ok(Some((refused, snapshot))) => {
            return Ok(refusal::answer(&refused, &snapshot.policy, dialect));
        }
        Err(problem) => return Ok(problem.answer(dialect)),
    }
    inner.call(request).await
}

/// Returns once the request is identified, or with the refusal that spared reading its body.
async fn gather<B>(
    request: &mut Request<ReadAhead<B>>,
    lack: Lack,
) -> Result<Option<(Refusal, Arc<Snapshot>)>, Problem>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    let snapshot = Arc::clone(&Context::of(request)?.snapshot);
    let (mut got, mut lacking) = (Gathered::default(), Some(lack));
    while let Some(lack) = lacking {
        match lack {
            Lack::Key(fetch) => {
                fetch.wait().await;
                got.key = true;
            }
            Lack::BodyIfReadable => {
                // One of unknown length might turn out too large, and could not be put back.
                let max = snapshot.server.max_body_read;
                if request.body().size_hint().exact().is_some_and(|length| length <= max.0) {
                    let body = request.body_mut().fill(max, &snapshot.room).await?;
                    got.fields = Fields::parse(request.headers(), &body).ok();
                }
                got.is_body_passed_over = got.fields.is_none();
            }
            Lack::Body(certain) => {
                let Certain { client, routing, charges } = *certain;
                // Answered here: the limit layer would admit it if a unit came back meanwhile, and
                // then the limits that read its body would not have counted it.
                if let Some(refused) = snapshot.engine.refusal_ahead(charges).await {
                    let context = Context::of_mut(request)?;
                    (context.client, context.routing) = (client, routing);
                    if let Refusal::Limited(decision) = &refused {
                        observe::decided(request, decision);
                    }
                    return Ok(Some((refused, snapshot)));
                }
                let max = snapshot.server.max_body_read;
                let body = request.body_mut().fill(max, &snapshot.room).await?;
                got.fields = Some(Fields::parse(request.headers(), &body)?);
            }
        }
        lacking = identify(request, &got)?;
    }
    Ok(None)
}
