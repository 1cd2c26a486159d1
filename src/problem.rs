//! Every answer that the gateway makes itself, as an RFC 9457 problem document.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};

/// Why a request goes no further. `detail` is for the client: it names no inner address or secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: Cow<'static, str>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { status, detail: detail.into() }
    }

    pub fn into_response<B: From<Bytes>>(self) -> Response<B> {
        self.respond("about:blank", &[])
    }

    /// As the answer to a request that is over the `violated` limits.
    pub fn into_refusal<B: From<Bytes>>(self, violated: &[&str]) -> Response<B> {
        self.respond("https://iana.org/assignments/http-problem-types#quota-exceeded", violated)
    }

    fn respond<B: From<Bytes>>(self, kind: &str, violated: &[&str]) -> Response<B> {
        let document = Document {
            kind,
            title: self.status.canonical_reason(),
            status: self.status.as_u16(),
            detail: &self.detail,
            violated,
        };
        let mut body = Vec::with_capacity(256);
        // Text and numbers into memory cannot fail.
        let _ = serde_json::to_writer(&mut body, &document);
        body.push(b'\n');

        let mut response = Response::new(B::from(body.into()));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.reserve(8);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }
}

#[derive(serde::Serialize)]
struct Document<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    title: Option<&'a str>,
    status: u16,
    detail: &'a str,
    #[serde(rename = "violated-policies", skip_serializing_if = "<[_]>::is_empty")]
    violated: &'a [&'a str],
}
