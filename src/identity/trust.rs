//! Whose word counts about who the client is.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

use super::Networks;

/// The operator's own proxies, and what they say of a request.
#[derive(Clone, Debug)]
pub struct Trust {
    pub proxies: Networks,
    /// Headers that those proxies set or overwrite.
    pub headers: Vec<HeaderName>,
    /// Where they name the client. `Forwarded` is read by RFC 7239, any other as a plain list.
    pub client_ip_header: HeaderName,
    /// How many leading bits of an IPv6 address make one client, up to 128.
    pub ipv6_prefix: u8,
}

impl Default for Trust {
    fn default() -> Self {
        Self {
            proxies: Networks::default(),
            headers: Vec::new(),
            client_ip_header: HeaderName::from_static("x-forwarded-for"),
            ipv6_prefix: 64,
        }
    }
}

/// Where a request comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    pub address: IpAddr,
    /// Whether the peer is one of the trusted proxies.
    pub via_trusted_peer: bool,
}

impl Trust {
    /// Follows the proxies' entries from the right, for as long as each was written by one of ours.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> Client {
        let mut address = peer.to_canonical();
        if !self.proxies.contains(address) {
            return Client { address, via_trusted_peer: false };
        }
        let is_forwarded = self.client_ip_header == FORWARDED;
        let lines = headers.get_all(&self.client_ip_header).iter().rev();
        // Quotes are not honoured: a client could open one to swallow the entries added after it.
        let entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        for entry in entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty()) {
            let entry = str::from_utf8(entry).ok();
            let node = if is_forwarded { entry.and_then(forwarded_for) } else { entry };
            let Some(hop) = node.and_then(parse_node) else { break };
            address = hop.to_canonical();
            if !self.proxies.contains(address) {
                break;
            }
        }
        Client { address, via_trusted_peer: true }
    }

    /// The names in an untrusted peer's `headers` that an upstream would take for trusted ones.
    pub fn forged(&self, headers: &HeaderMap) -> Vec<HeaderName> {
        let spellings = |ours| headers.keys().filter(move |name| reads_as(name, ours));
        self.headers.iter().flat_map(spellings).cloned().collect()
    }

    /// The address that stands for all of this client's: for IPv6, the first of its network.
    pub fn counted_as(&self, address: IpAddr) -> IpAddr {
        match address.to_canonical() {
            IpAddr::V6(address) => {
                let host_bits = u128::MAX.checked_shr(self.ipv6_prefix.into()).unwrap_or(0);
                Ipv6Addr::from_bits(address.to_bits() & !host_bits).into()
            }
            v4 => v4,
        }
    }
}

/// CGI and its heirs read `X_User` and `X-User` as one header.
fn reads_as(name: &HeaderName, other: &HeaderName) -> bool {
    let (name, other) = (name.as_str(), other.as_str());
    let dashed = |byte| if byte == b'_' { b'-' } else { byte };
    name.len() == other.len() && name.bytes().map(dashed).eq(other.bytes().map(dashed))
}

/// The `for` of one element of `Forwarded`.
fn forwarded_for(element: &str) -> Option<&str> {
    let mut pairs = element.split(';').filter_map(|pair| pair.split_once('='));
    let (_, node) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("for"))?;
    Some(node.trim().trim_matches('"'))
}

/// An address, with or without brackets and a port.
fn parse_node(node: &str) -> Option<IpAddr> {
    let address = match node.strip_prefix('[') {
        Some(rest) => rest.split_once(']')?.0,
        None => node,
    };
    address.parse().or_else(|_| node.parse::<SocketAddr>().map(|socket| socket.ip())).ok()
}
