//! A path, a host and some patterns, a line each. The first pattern that matches wins, however the
//! request is spelt.
#![no_main]

use http::Method;
use tollgate::policy::{Definition, Pattern, Policy, Reading, Route};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let (Some(path), Some(host)) = (lines.next(), lines.next()) else { return };
    let patterns: Vec<Pattern> = lines.filter_map(|line| line.parse().ok()).take(4).collect();
    for pattern in &patterns {
        assert_eq!(pattern.to_string().parse().as_ref(), Ok(pattern));
    }
    let routes = patterns.iter().map(|pattern| Route::new(vec![pattern.clone()])).collect();
    let policy = Policy::new(Definition { routes, ..Definition::default() });
    let route = |host: &str, path: &str| policy.route(&Method::GET, Some(host), path).ok();
    let routing = route(host, path);
    if !path.starts_with('/') {
        return;
    }

    let lenient = |host: &str, path: &str| route(host, path).map(|routing| routing.lenient_route());
    let expected = lenient(host, path);
    for respelt in [format!("/{path}"), format!("{path}/"), path.to_ascii_uppercase()] {
        assert_eq!(lenient(host, &respelt), expected, "{respelt}");
    }
    if !path.contains('%') {
        assert_eq!(lenient(host, &path.replace('.', "%2e").replace('a', "%61")), expected);
    }
    if !host.contains(['[', ':']) {
        assert_eq!(route(&format!("{}.:80", host.to_ascii_uppercase()), path), routing);
    }

    let Some(routing) = routing else { return };
    let readings = patterns.iter().map(|pattern| pattern.reading(&Method::GET, Some(host), path));
    let first: Option<(Reading, usize)> =
        readings.enumerate().filter_map(|(place, reading)| Some((reading?, place))).min();
    let chosen = policy.chosen_route(&routing).and_then(|it| policy.routes().element_offset(it));
    assert_eq!(chosen, first.map(|(_, place)| place));

    // What is forwarded has nothing left to resolve.
    if let Some(resolved) = routing.resolved_path() {
        let again = route(host, resolved).unwrap();
        assert_eq!((again.resolved_path(), again.lenient_route()), (None, routing.lenient_route()));
    }
});
