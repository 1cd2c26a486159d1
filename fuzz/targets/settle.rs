//! A response's cost does not depend on how its body is cut into chunks.
#![no_main]

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use tollgate::policy::{Reckoning, Settling};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&size, body)) = bytes.split_first() else { return };
    let settling = Settling::Settle(Arc::new("json.u.a + json.u.b or json.t".parse().unwrap()));
    for kind in ["application/json", "text/event-stream"] {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(kind))]);
        let cost = |size: usize| {
            let Reckoning::Pending(mut meter) = settling.at_head(7, StatusCode::OK, &headers)
            else {
                panic!("the body was not asked for");
            };
            body.chunks(size).for_each(|chunk| meter.data(chunk));
            meter.cost()
        };
        assert_eq!(cost(usize::from(size % 16) + 1), cost(usize::MAX));
    }
});
