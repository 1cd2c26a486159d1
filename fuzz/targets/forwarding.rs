//! Whatever a forwarding header holds, only the entries of trusted proxies say who the client is.
#![no_main]

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};
use tollgate::identity::Trust;

const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));
const STRANGER: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7));

/// Each with what comes before an address in its header.
static TRUSTS: LazyLock<[(Trust, &str); 2]> = LazyLock::new(|| {
    [("x-forwarded-for", ""), ("forwarded", "for=")].map(|(name, before)| {
        let mut trust = Trust { client_ip_header: name.parse().unwrap(), ..Trust::default() };
        trust.proxies.add("private").unwrap();
        (trust, before)
    })
});

fn client(trust: &Trust, peer: IpAddr, lines: &[&[u8]]) -> Option<IpAddr> {
    let mut headers = HeaderMap::new();
    for line in lines {
        headers.append(&trust.client_ip_header, HeaderValue::from_bytes(line).ok()?);
    }
    Some(trust.client(peer, &headers).address)
}

libfuzzer_sys::fuzz_target!(|sent: &[u8]| {
    for (trust, before) in &*TRUSTS {
        let Some(found) = client(trust, PROXY, &[sent]) else { return };
        assert_eq!(found, found.to_canonical());
        assert_eq!(client(trust, STRANGER, &[sent]), Some(STRANGER));
        let lines: Vec<_> = sent.split(|&byte| byte == b',').collect();
        assert_eq!(client(trust, PROXY, &lines), Some(found));

        let relayed = |hop: String| {
            let line = [sent, b", ", before.as_bytes(), hop.as_bytes()].concat();
            client(trust, [10, 0, 0, 2].into(), &[&line])
        };
        assert_eq!(relayed(PROXY.to_string()), Some(found));
        assert_eq!(relayed(STRANGER.to_string()), Some(STRANGER));
        if !trust.proxies.contains(found) {
            assert_eq!(relayed(SocketAddr::new(found, 443).to_string()), Some(found));
        }
    }
});
