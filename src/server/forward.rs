//! The innermost service: sends an admitted request to its upstream.

mod versions;

use std::convert::Infallible;

use http::header::HOST;
use http::{HeaderValue, Method, Request, StatusCode, Uri};

use super::forwarding::Hop;
use super::hop_by_hop::{close_after, strip_request, strip_response};
use super::tunnel::{self, Handshake};
use super::upload::Upload;
use crate::body::ResponseBody;
use crate::identity::ReadAhead;
use crate::middleware::{Call, Reply, at_once, boxed};
use crate::problem::Problem;
use crate::upstream::{UpstreamBody, UpstreamError};

pub(super) fn forward(mut call: Box<Call<Upload>>, hop: &Hop) -> Reply<UpstreamBody, Infallible> {
    let (dialect, version) = (call.dialect(), call.request.version());
    let handshake = Handshake::take(&mut call.request, &hop.shutdown);
    if let Err(problem) = prepare(&mut call, hop) {
        return at_once(problem.answer(dialect));
    }
    if handshake.is_some() {
        tunnel::announce(call.request.headers_mut());
    }
    let bounds = hop.seats.upstream_bounds(&call.context.snapshot);
    boxed(|| async move {
        let (upstream, timeout) = match call.context.destination() {
            Ok(destination) => destination,
            Err(problem) => return Ok(problem.answer(dialect)),
        };
        let answer = match upstream.send_within(bounds, call.request, timeout).await {
            Ok(response) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                let idle_timeout = upstream.settings().idle_timeout.into();
                let opened = handshake.and_then(|asked| asked.complete(response, idle_timeout));
                opened.ok_or(UpstreamError::UnaskedUpgrade)
            }
            Ok(mut response) => {
                strip_response(response.headers_mut());
                versions::adapt_response(&mut response, version);
                Ok(response.map(|body| ResponseBody::Inner { body }))
            }
            Err(error) => Err(error),
        };
        Ok(answer.unwrap_or_else(|error| {
            let mut response = upstream.report(&error).answer(dialect);
            match error {
                UpstreamError::Upload(broken) => drop(response.extensions_mut().insert(broken)),
                // The client's file is of more use to a client of another upstream.
                UpstreamError::Overloaded(_) => close_after(&mut response, version),
                _ => {}
            }
            response
        }))
    })
}

/// Makes the client's request into the upstream's.
fn prepare(Call { request, context }: &mut Call<Upload>, hop: &Hop) -> Result<(), Problem> {
    if request.method() == Method::CONNECT {
        return Err(Problem::new(StatusCode::NOT_IMPLEMENTED, "The gateway opens no tunnels."));
    }
    if request.uri().authority().is_some() {
        to_origin_form(request).ok_or_else(|| {
            Problem::new(StatusCode::BAD_REQUEST, "The request's target has no path.")
        })?;
    }
    if let Some(target) =
        context.route().and_then(|route| route.strip_prefix.as_ref()?.strip(request.uri()))
    {
        *request.uri_mut() = target;
    }
    strip_request(request.headers_mut())?;
    versions::adapt_request(request);
    hop.introduce(context.client, request.headers_mut());
    Ok(())
}

/// `GET http://host/path`, as every HTTP/2 request reads, becomes `GET /path`. The route
/// layer has corrected any `Host`.
fn to_origin_form(request: &mut Request<ReadAhead<Upload>>) -> Option<()> {
    let uri = std::mem::take(request.uri_mut());
    let host = HeaderValue::from_str(uri.authority()?.as_str().rsplit('@').next()?).ok()?;
    request.headers_mut().entry(HOST).or_insert(host);
    let target = uri.into_parts().path_and_query?;
    *request.uri_mut() = match target.as_str().starts_with('/') {
        true => Uri::from(target),
        // Written out and read again, since that supplies the slash of `http://host?query`.
        false => Uri::try_from(target.to_string()).ok()?,
    };
    Some(())
}
