//! Fits a request's target and `Host` to the server that it goes to.

use http::header::HOST;
use http::{HeaderValue, Request, Uri};

use super::{HostHeader, ServerUrl, UpstreamError};

#[derive(Debug)]
pub(super) struct Addressing {
    prefix: String,
    /// For a request that has none, or in place of any.
    pub host: HeaderValue,
    replaces_host: bool,
}

/// What the client sent, for the next server if this one fails.
pub(super) struct Original {
    target: Uri,
    host: Option<HeaderValue>,
}

impl Addressing {
    pub fn new(url: &ServerUrl, choice: Option<&HostHeader>) -> Self {
        let host = match choice {
            Some(HostHeader::Name(name)) => name.to_string(),
            _ => url.authority(),
        };
        Self {
            prefix: url.prefix.clone(),
            // Both were parsed as parts of a URL, which are visible ASCII.
            host: host.try_into().unwrap_or(HeaderValue::from_static("localhost")),
            replaces_host: choice.map_or(url.is_https(), |choice| *choice != HostHeader::Preserve),
        }
    }

    /// Returns nothing if the request could stay as it was.
    pub fn apply<B>(
        &self,
        request: &mut Request<B>,
    ) -> Result<Option<Box<Original>>, UpstreamError> {
        let host = request.headers().get(HOST);
        let keeps_host = !self.replaces_host && host.is_some_and(|host| !host.is_empty());
        if keeps_host && self.prefix.is_empty() {
            return Ok(None);
        }
        let original = Original { target: request.uri().clone(), host: host.cloned() };
        if !keeps_host {
            request.headers_mut().insert(HOST, self.host.clone());
        }
        if !self.prefix.is_empty() && request.uri().path() != "*" {
            let target = format!("{}{}", self.prefix, request.uri());
            *request.uri_mut() = Uri::try_from(target).map_err(|_| UpstreamError::TargetTooLong)?;
        }
        Ok(Some(Box::new(original)))
    }
}

impl Original {
    pub fn restore<B>(self, request: &mut Request<B>) {
        *request.uri_mut() = self.target;
        match self.host {
            Some(host) => request.headers_mut().insert(HOST, host),
            None => request.headers_mut().remove(HOST),
        };
    }
}
