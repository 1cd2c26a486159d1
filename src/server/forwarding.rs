//! The headers that tell the upstream who is asking, and which of them a peer may send itself.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::shutdown::Shutdown;
use crate::identity::{Client, Trust};

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// What the upstream is told of a client connection, written out once for all of its requests.
#[derive(Debug)]
pub(super) struct Hop {
    peer: IpAddr,
    ip: Option<HeaderValue>,
    scheme: HeaderValue,
    /// For the tunnel that the connection may become.
    pub shutdown: Arc<Shutdown>,
}

impl Hop {
    pub fn new(peer: IpAddr, secure: bool, shutdown: Arc<Shutdown>) -> Self {
        let peer = peer.to_canonical();
        let scheme = HeaderValue::from_static(if secure { "https" } else { "http" });
        Self { peer, ip: ip_value(peer), scheme, shutdown }
    }

    /// Adds this hop to headers from which the forged ones are gone.
    pub fn introduce(&self, client: Client, headers: &mut HeaderMap) {
        let Some(ip) = &self.ip else { return };
        let host = headers.get(HOST).cloned();
        let chain = client.via_trusted_peer.then(|| extended(headers, ip));
        headers.insert(&X_FORWARDED_FOR, chain.flatten().unwrap_or_else(|| ip.clone()));
        let real_ip = (client.address != self.peer).then(|| ip_value(client.address));
        headers.insert(&X_REAL_IP, real_ip.flatten().unwrap_or_else(|| ip.clone()));
        headers.entry(&X_FORWARDED_PROTO).or_insert_with(|| self.scheme.clone());
        if let Some(host) = host {
            headers.entry(&X_FORWARDED_HOST).or_insert(host);
        }
    }
}

fn ip_value(ip: IpAddr) -> Option<HeaderValue> {
    HeaderValue::try_from(ip.to_string()).ok()
}

/// The lines of `X-Forwarded-For` as one, with `ip` at its end; nothing if there are none.
fn extended(headers: &HeaderMap, ip: &HeaderValue) -> Option<HeaderValue> {
    let mut lines = headers.get_all(&X_FORWARDED_FOR).iter().filter(|line| !line.is_empty());
    let first = lines.next()?;
    let mut chain = Vec::with_capacity(first.len() + 2 + ip.len());
    chain.extend_from_slice(first.as_bytes());
    for line in lines.chain([ip]) {
        chain.extend_from_slice(b", ");
        chain.extend_from_slice(line.as_bytes());
    }
    HeaderValue::from_maybe_shared(Bytes::from(chain)).ok()
}

/// Whether the gateway sees to this header, so that `Connection` cannot have it removed.
pub(super) fn is_ours(name: &HeaderName) -> bool {
    name == "x-request-id" || is_forwarding(name.as_str())
}

/// Whether a header claims something that its sender has no right to.
///
/// CGI, WSGI and PHP read `X_Real_IP` as `X-Real-IP`. A trusted proxy does not, and so passes such
/// a spelling on from anyone: it is never believed.
pub(super) fn is_forged(name: &HeaderName, client: Client, trust: &Trust) -> bool {
    let name = name.as_str();
    if starts_alike(name, "tollgate-") {
        return true;
    }
    let mut configured = trust.headers.iter().chain([&trust.client_ip_header]);
    match configured.find(|known| reads_alike(name, known.as_str())) {
        Some(known) => !client.via_trusted_peer || known != name,
        None => is_forwarding(name) && (!client.via_trusted_peer || name.contains('_')),
    }
}

fn is_forwarding(name: &str) -> bool {
    starts_alike(name, "x-forwarded-") || reads_alike(name, "x-real-ip") || name == "forwarded"
}

fn starts_alike(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| reads_alike(start, prefix))
}

/// Equal, if `_` and `-` are.
fn reads_alike(one: &str, other: &str) -> bool {
    let fold = |byte| if byte == b'_' { b'-' } else { byte };
    one.len() == other.len() && one.bytes().map(fold).eq(other.bytes().map(fold))
}
