//! A pattern, a host and a path, a line each. A resolved path has nothing left to resolve.
#![no_main]

use http::Method;
use tollgate::policy::{Definition, Policy, Route};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.splitn(3, '\n');
    let (pattern, host, path) = (lines.next(), lines.next(), lines.next().unwrap_or("/"));
    let patterns = ["/login", "/users/{id}/*"].into_iter().chain(pattern);
    let routes = patterns.filter_map(|text| Some(Route::new(vec![text.parse().ok()?]))).collect();
    let policy = Policy::new(Definition { routes, ..Definition::default() });
    if let Ok(routing) = policy.route(&Method::GET, host, path)
        && let Some(resolved) = routing.resolved_path()
    {
        let again = policy.route(&Method::GET, host, resolved).unwrap();
        assert_eq!(again.resolved_path(), None);
    }
});
