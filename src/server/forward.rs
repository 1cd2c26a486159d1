//! The innermost service: sends an admitted request to its upstream.

use std::convert::Infallible;

use http::header::HOST;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version};

use super::forwarding::{Hop, is_forged};
use super::hop_by_hop::{strip_request, strip_response};
use super::upload::Upload;
use crate::body::ResponseBody;
use crate::middleware::Context;
use crate::problem::Problem;
use crate::upstream::UpstreamBody;

type Answer = Response<ResponseBody<UpstreamBody>>;

pub(super) fn forward(
    mut request: Request<Upload>,
    hop: &Hop,
) -> impl Future<Output = Result<Answer, Infallible>> + Send + use<> {
    let prepared = prepare(&mut request, hop);
    async move {
        let context = match &prepared {
            Ok(context) => context,
            Err(problem) => return Ok(problem.clone().into_response()),
        };
        let Some(upstream) = context.upstream() else {
            let detail = "No route matches this request.";
            return Ok(Problem::new(StatusCode::NOT_FOUND, detail).into_response());
        };
        Ok(match upstream.send(request, context.timeout()).await {
            Ok(response) => relay(response),
            Err(error) => upstream.report(&error).into_response(),
        })
    }
}

/// Makes the client's request into the upstream's, and takes out its context.
fn prepare(request: &mut Request<Upload>, hop: &Hop) -> Result<Context, Problem> {
    let context = request.extensions_mut().remove::<Context>().ok_or_else(|| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "The request was never routed.")
    })?;
    if request.method() == Method::CONNECT {
        return Err(Problem::new(StatusCode::NOT_IMPLEMENTED, "The gateway opens no tunnels."));
    }
    if request.uri().authority().is_some() {
        to_origin_form(request).ok_or_else(|| {
            Problem::new(StatusCode::BAD_REQUEST, "The request's target has no path.")
        })?;
    }
    let headers = request.headers_mut();
    strip_request(headers, |name| is_forged(name, context.client, &context.snapshot.trust))?;
    hop.introduce(context.client, headers);
    Ok(context)
}

/// `GET http://host/path` becomes `GET /path`. The route layer has corrected any `Host`.
fn to_origin_form(request: &mut Request<Upload>) -> Option<()> {
    let uri = std::mem::take(request.uri_mut());
    let host = HeaderValue::from_str(uri.authority()?.as_str().rsplit('@').next()?).ok()?;
    request.headers_mut().entry(HOST).or_insert(host);
    // Written out and read again, since that supplies the slash of `http://host?query`.
    *request.uri_mut() = Uri::try_from(uri.path_and_query()?.to_string()).ok()?;
    Some(())
}

fn relay(mut response: Response<UpstreamBody>) -> Answer {
    // The upstream's HTTP/1.0 would close the client's connection.
    *response.version_mut() = Version::HTTP_11;
    strip_response(response.headers_mut());
    response.map(|body| ResponseBody::Inner { body })
}
