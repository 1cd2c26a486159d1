//! Nothing that a client writes left of its trusted proxy's entry changes who it is.
#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};
use tollgate::config::{self, Config};

static POLICIES: LazyLock<[(Config, &str); 2]> = LazyLock::new(|| {
    [("X-Forwarded-For", "203.0.113.7"), ("Forwarded", "for=203.0.113.7")].map(|(name, entry)| {
        let policy = format!("{{trusted_proxies: private, client_ip_header: {name}}}");
        (config::from_str(&policy, name, &Default::default()).unwrap(), entry)
    })
});

libfuzzer_sys::fuzz_target!(|sent: &[u8]| {
    for (Config { trust, .. }, entry) in &*POLICIES {
        let client = |line: &[u8]| {
            let header = (trust.client_ip_header.clone(), HeaderValue::from_bytes(line).ok()?);
            Some(trust.client([10, 0, 0, 1].into(), &HeaderMap::from_iter([header])).address)
        };
        if client(sent).is_some() {
            let relayed = [sent, b", ", entry.as_bytes()].concat();
            assert_eq!(client(&relayed), Some(IpAddr::from([203, 0, 113, 7])));
        }
    }
});
