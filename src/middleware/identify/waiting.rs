//! The slower way through the layer, for a request that waits for a signing key or for its body.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http_body::Body;
use tower::BoxError;

use super::{Certain, Gathered, Lack, identify};
use crate::body::ResponseBody;
use crate::engine::Refusal;
use crate::identity::Fields;
use crate::middleware::{Call, Next, refusal};
use crate::problem::Problem;

pub(super) async fn call<S: Next<B>, B>(
    mut next: S,
    mut call: Box<Call<B>>,
    lack: Lack,
) -> Result<Response<ResponseBody<S::Body>>, S::Error>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    match gather(&mut call, lack).await {
        Ok(None) => next.run(call).await,
        Ok(Some(refused)) => Ok(refusal::answer(&refused, &call)),
        Err(problem) => Ok(call.answer(problem)),
    }
}

/// Returns once the request is identified, or with the refusal that spared reading its body.
async fn gather<B>(call: &mut Call<B>, lack: Lack) -> Result<Option<Refusal>, Problem>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    let snapshot = Arc::clone(&call.context.snapshot);
    let (mut got, mut lacking) = (Gathered::default(), Some(lack));
    while let Some(lack) = lacking {
        let request = &mut call.request;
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
                    (call.context.client, call.context.routing) = (client, routing);
                    return Ok(Some(refused));
                }
                let max = snapshot.server.max_body_read;
                let body = request.body_mut().fill(max, &snapshot.room).await?;
                got.fields = Some(Fields::parse(request.headers(), &body)?);
            }
        }
        lacking = identify(call, &got)?;
    }
    Ok(None)
}
