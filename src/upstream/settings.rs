//! An upstream, as the policy file says it.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

use crate::clock::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamSettings {
    /// For logs; clients never see it.
    pub name: String,
    /// The policy gives exactly one.
    pub servers: Vec<ServerUrl>,
    /// From the request's end to the response head.
    pub timeout: Span,
    /// The longest silence in a response's body or in a tunnel.
    pub idle_timeout: Span,
}

impl UpstreamSettings {
    pub const DEFAULT_TIMEOUT: Span = Span::secs(60);
    pub const DEFAULT_IDLE_TIMEOUT: Span = Span::secs(3600);

    pub fn new(name: impl Into<String>, server: ServerUrl) -> Self {
        Self {
            name: name.into(),
            servers: vec![server],
            timeout: Self::DEFAULT_TIMEOUT,
            idle_timeout: Self::DEFAULT_IDLE_TIMEOUT,
        }
    }
}

/// Where a server listens, and what is put before the path of each request to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerUrl {
    pub(super) host: Host,
    pub(super) port: u16,
    /// Empty, or a path without a final slash.
    pub(super) prefix: String,
}

/// None of these repeats the URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ServerUrlError {
    #[error("an upstream URL starts with http://, as in http://127.0.0.1:3000")]
    NoScheme,
    #[error("{0}:// upstreams are not supported; use http://")]
    Scheme(String),
    #[error("this is not a valid URL: {0}")]
    Malformed(#[from] url::ParseError),
    #[error("an upstream URL cannot hold a user name or password")]
    Credentials,
    #[error("an upstream URL cannot have a query or a fragment")]
    QueryOrFragment,
    #[error("an upstream cannot be at port 0")]
    PortZero,
}

impl FromStr for ServerUrl {
    type Err = ServerUrlError;

    fn from_str(text: &str) -> Result<Self, ServerUrlError> {
        // `localhost:3000` would otherwise read as a URL of the scheme `localhost`.
        if !text.contains("://") {
            return Err(ServerUrlError::NoScheme);
        }
        let url = Url::parse(text)?;
        if url.scheme() != "http" {
            return Err(ServerUrlError::Scheme(url.scheme().into()));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(ServerUrlError::Credentials);
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(ServerUrlError::QueryOrFragment);
        }
        if url.port() == Some(0) {
            return Err(ServerUrlError::PortZero);
        }
        Ok(Self {
            host: url.host().ok_or(url::ParseError::EmptyHost)?.to_owned(),
            port: url.port().unwrap_or(80),
            prefix: url.path().trim_end_matches('/').into(),
        })
    }
}

impl ServerUrl {
    /// The host and port, as a `Host` header has them.
    pub(super) fn authority(&self) -> String {
        match self.port {
            80 => self.host.to_string(),
            port => format!("{}:{port}", self.host),
        }
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}{}", self.authority(), self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_have_one_spelling() {
        for (written, read) in [
            ("http://127.0.0.1:3000", "http://127.0.0.1:3000"),
            ("HTTP://Api.Internal:80/", "http://api.internal"),
            ("http://[::1]:3000/v1/", "http://[::1]:3000/v1"),
            ("http://my_app/a b", "http://my_app/a%20b"),
        ] {
            assert_eq!(written.parse::<ServerUrl>().unwrap().to_string(), read);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (written, error) in [
            ("localhost:3000", ServerUrlError::NoScheme),
            ("3000", ServerUrlError::NoScheme),
            ("ftp://files", ServerUrlError::Scheme("ftp".into())),
            ("http://", url::ParseError::EmptyHost.into()),
            ("http://api:70000", url::ParseError::InvalidPort.into()),
            ("http://api:0", ServerUrlError::PortZero),
            ("http://me:secret@api", ServerUrlError::Credentials),
            ("http://api/?a=1", ServerUrlError::QueryOrFragment),
        ] {
            assert_eq!(written.parse::<ServerUrl>(), Err(error), "{written}");
        }
    }
}
