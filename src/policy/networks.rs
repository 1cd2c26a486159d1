//! Sets of addresses, written as CIDRs.

use std::net::IpAddr;

use ipnet::IpNet;

/// A set of networks. A lookup takes at most a step for each bit of the address.
#[derive(Clone, Debug, Default)]
pub struct Networks {
    v4: prefix_trie::PrefixSet<ipnet::Ipv4Net>,
    v6: prefix_trie::PrefixSet<ipnet::Ipv6Net>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an address, a CIDR such as `10.0.0.0/8`, or `private`")]
pub struct NetworkError(String);

/// Loopback, and the ranges that are not routed on the internet.
const PRIVATE: [&str; 6] =
    ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "fc00::/7", "::1"];

impl Networks {
    /// Adds an address, a CIDR, or `private`.
    pub fn add(&mut self, text: &str) -> Result<(), NetworkError> {
        let text = text.trim();
        if text == "private" {
            return PRIVATE.into_iter().try_for_each(|network| self.add(network));
        }
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        self.insert(network.map_err(|_| NetworkError(text.into()))?);
        Ok(())
    }

    pub fn insert(&mut self, network: IpNet) {
        match unmapped(network).trunc() {
            IpNet::V4(network) => self.v4.insert(network),
            IpNet::V6(network) => self.v6.insert(network),
        };
    }

    pub fn is_empty(&self) -> bool {
        self.v4.is_empty() && self.v6.is_empty()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        match address.to_canonical() {
            IpAddr::V4(address) => self.v4.get_spm(&address.into()).is_some(),
            IpAddr::V6(address) => self.v6.get_spm(&address.into()).is_some(),
        }
    }
}

/// `::ffff:10.0.0.0/104` is `10.0.0.0/8`.
fn unmapped(network: IpNet) -> IpNet {
    match (network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
        (address @ IpAddr::V4(_), Some(length)) => IpNet::new(address, length).unwrap_or(network),
        _ => network,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_what_was_added() {
        let mut networks = Networks::default();
        for text in ["private", "203.0.113.9/24", "2001:db8::1", "::ffff:198.51.100.0/120"] {
            networks.add(text).unwrap();
        }
        let holds = |address: &str| networks.contains(address.parse().unwrap());
        for address in ["::1", "::ffff:10.1.2.3", "203.0.113.1", "2001:db8::1", "198.51.100.7"] {
            assert!(holds(address), "{address}");
        }
        for address in ["172.32.0.1", "203.0.114.1", "2001:db8::2"] {
            assert!(!holds(address), "{address}");
        }
        assert!(networks.add("10.0.0.0/33").is_err());
    }
}
