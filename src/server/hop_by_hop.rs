//! The headers that describe one connection, and so stop at the gateway (RFC 9110, 7.6.1).

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version};
use smallvec::SmallVec;

use super::forwarding::is_ours;
use crate::problem::Problem;

pub(super) fn strip_request(headers: &mut HeaderMap) -> Result<(), Problem> {
    let (mut trailers, mut coded) = (false, false);
    strip(headers, |name, headers| match name.as_str() {
        "te" => {
            trailers = lists(headers, name, "trailers");
            true
        }
        // It stays, since hyper would otherwise send a `GET` without its chunked body.
        "transfer-encoding" => {
            coded = !is_only_chunked(headers);
            false
        }
        // The gateway answers `100-continue` itself.
        "expect" => true,
        _ => false,
    });
    if coded {
        let detail = "The only transfer coding that is supported is chunked.";
        return Err(Problem::new(StatusCode::NOT_IMPLEMENTED, detail));
    }
    if trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    Ok(())
}

pub(super) fn strip_response(headers: &mut HeaderMap) {
    let mut chunked = false;
    strip(headers, |name, headers| {
        chunked |= name == TRANSFER_ENCODING;
        // Any other coding is still on the body, and the client has to know.
        name == TRANSFER_ENCODING && is_only_chunked(headers)
    });
    if chunked {
        headers.remove(CONTENT_LENGTH);
    }
}

/// Comparing each name that is there is cheaper than hashing each name that might be.
fn strip(headers: &mut HeaderMap, mut unwanted: impl FnMut(&HeaderName, &HeaderMap) -> bool) {
    let mut doomed = SmallVec::<[HeaderName; 4]>::new();
    for name in headers.keys() {
        if name == CONNECTION {
            doomed.extend(list(headers, name).filter_map(nominated));
        }
        if is_hop_by_hop(name) || unwanted(name, headers) {
            doomed.push(name.clone());
        }
    }
    for name in doomed {
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "upgrade"
    )
}

/// The header that an item of `Connection` names, unless that is not the sender's to remove.
fn nominated(item: &[u8]) -> Option<HeaderName> {
    if item.eq_ignore_ascii_case(b"keep-alive") || item.eq_ignore_ascii_case(b"close") {
        return None;
    }
    let name = HeaderName::from_bytes(item).ok()?;
    let kept = is_ours(&name) || [HOST, CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name);
    (!kept).then_some(name)
}

fn is_only_chunked(headers: &HeaderMap) -> bool {
    let mut codings = list(headers, &TRANSFER_ENCODING);
    codings.next().is_some_and(|first| first.eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

/// Whether `token` is an item of a comma-separated header.
pub(super) fn lists(headers: &HeaderMap, name: &HeaderName, token: &str) -> bool {
    list(headers, name).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

/// The items of a comma-separated header, over all of its lines.
fn list<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Makes `response` the last one on an HTTP/1 connection, and tells the client so.
pub(super) fn close_after<B>(response: &mut Response<B>, client: Version) {
    if client == Version::HTTP_2 || response.status() == StatusCode::SWITCHING_PROTOCOLS {
        return;
    }
    // hyper would add `keep-alive` to an HTTP/1.1 response for an HTTP/1.0 client.
    *response.version_mut() = client;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
}
