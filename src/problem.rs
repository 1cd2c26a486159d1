//! Every answer that the gateway makes itself: an RFC 9457 problem document, or a gRPC status.

mod grpc;

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use crate::clock::Span;

/// The form in which a client understands a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Http,
    Grpc,
    GrpcWeb,
}

impl Dialect {
    /// By a request's `Content-Type`.
    pub fn of(headers: &HeaderMap) -> Self {
        headers.get(CONTENT_TYPE).map_or(Self::Http, |value| grpc::dialect(value.as_bytes()))
    }
}

/// Why a request goes no further. `detail` is for the client: it names no inner address or secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: Cow<'static, str>,
    headers: Vec<(HeaderName, HeaderValue)>,
    retry: Option<Span>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { status, detail: detail.into(), headers: Vec::new(), retry: None }
    }

    /// Adds a header to the answer.
    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Says when to try again, if waiting helps.
    pub fn with_retry(self, retry: Option<Span>) -> Self {
        Self { retry, ..self }
    }

    pub fn answer<B: From<Bytes>>(self, dialect: Dialect) -> Response<B> {
        self.respond(dialect, "about:blank", &[])
    }

    /// As the answer to a request that is over the `violated` limits.
    pub fn refuse<B: From<Bytes>>(self, dialect: Dialect, violated: &[&str]) -> Response<B> {
        let kind = "https://iana.org/assignments/http-problem-types#quota-exceeded";
        self.respond(dialect, kind, violated)
    }

    fn respond<B: From<Bytes>>(
        self,
        dialect: Dialect,
        kind: &str,
        violated: &[&str],
    ) -> Response<B> {
        let mut headers = HeaderMap::with_capacity(12);
        let (status, content_type, body) = match dialect {
            Dialect::Http => {
                (self.status, "application/problem+json", self.document(kind, violated))
            }
            Dialect::Grpc => (StatusCode::OK, "application/grpc", Bytes::new()),
            Dialect::GrpcWeb => (StatusCode::OK, "application/grpc-web+proto", Bytes::new()),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if dialect != Dialect::Http {
            grpc::describe(&self, &mut headers);
        }
        if let Some(wait) = self.retry {
            headers.insert(RETRY_AFTER, whole_seconds(wait).into());
        }
        for (name, value) in self.headers {
            headers.append(name, value);
        }

        let mut response = Response::new(B::from(body));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    fn document(&self, kind: &str, violated: &[&str]) -> Bytes {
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
        body.into()
    }
}

/// A wait as `Retry-After` states it.
pub(crate) fn whole_seconds(wait: Span) -> u64 {
    wait.ceil_secs().max(1)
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
