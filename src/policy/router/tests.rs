use super::*;

fn route(matches: &str) -> Route {
    Route::new(matches.split(", ").map(|text| text.parse().unwrap()).collect())
}

fn routes(matches: &[&str]) -> Vec<Route> {
    matches.iter().copied().map(route).collect()
}

/// The routes of the literal and the lenient reading of `METHOD [host]/path`.
fn readings(router: &Router, request: &str) -> [Option<usize>; 2] {
    let (method, target) = request.split_once(' ').unwrap();
    let (host, path) = target.split_at(target.find('/').unwrap());
    let routing = router.route(&method.parse().unwrap(), Some(host), path).unwrap();
    [routing.literal, routing.lenient].map(|rank| Some(rank?.route))
}

fn hidden(matches: &[&str]) -> Vec<(usize, usize)> {
    let routes = routes(matches);
    let hidden = hidden_routes(&routes);
    hidden.into_iter().map(|Hidden { route, by }| (route, by)).collect()
}

#[test]
fn patterns_match_what_they_say() {
    for (pattern, matching, others) in [
        ("/", "GET /", "GET /a"),
        ("/a", "GET /a, PUT h/a", "GET /, GET /ab, GET /a/b, GET /a.json"),
        ("/a/{id}", "GET /a/1", "GET /a, GET /a/, GET /a/1/2"),
        ("/a/*/c", "GET /a/b/c", "GET /a/c, GET /a//c, GET /a/b/b/c"),
        ("/a/*", "GET /a, GET /a/, GET /a/b/c", "GET /ab, GET /"),
        ("/**", "GET /, GET /a/b", ""),
        ("/ab*", "GET /ab, GET /ab.json, GET /abc/d", "GET /a, GET /x/ab"),
        ("/café", "GET /caf%C3%A9", "GET /cafe"),
        ("/Users/", "GET /Users/", "GET /Users/1"),
        ("GET|put /a", "GET /a, HEAD /a, PUT /a, put /a", "POST /a"),
        ("HEAD /a", "HEAD /a", "GET /a"),
        ("Ex.com/a", "GET ex.com/a, GET EX.com.:80/a", "GET /a, GET a.ex.com/a"),
        ("*.ex.com/*", "GET a.ex.com/, GET a.b.ex.com/a", "GET ex.com/, GET aex.com/"),
        ("[::1]/*", "GET [::1]/, GET [::1]:80/", "GET [::2]/"),
    ] {
        let router = Router::new(&[route(pattern)]);
        for request in matching.split(", ") {
            assert_eq!(readings(&router, request), [Some(0); 2], "{pattern}: {request}");
        }
        for request in others.split_terminator(", ") {
            assert_eq!(readings(&router, request), [None; 2], "{pattern}: {request}");
        }
    }
}

#[test]
fn the_lenient_reading_sees_through_spelling() {
    let router = Router::new(&routes(&["/a/login", "/Mixed/", "/*"]));
    for path in ["/a/login/", "//a//login", "/A/LOGIN", "/a/%6cogin", "/a;x/login;y", "/a%2Flogin"]
    {
        assert_eq!(readings(&router, &format!("GET {path}")), [Some(2), Some(0)], "{path}");
    }
    assert_eq!(readings(&router, "GET /mixed"), [Some(2), Some(1)]);
}

#[test]
fn only_routes_that_nothing_reaches_are_hidden() {
    assert_eq!(hidden(&["/*", "GET h/a"]), [(1, 0)]);
    assert_eq!(hidden(&["/a/{id}", "/a/me", "/a/*/b", "/a/{x}/b"]), [(1, 0), (3, 2)]);
    assert_eq!(hidden(&["GET /a", "PUT /a", "GET|PUT /a", "HEAD /a", "/a"]), [(2, 1), (3, 0)]);
    assert_eq!(hidden(&["/a*", "/ab*", "/a/*", "/b/*", "/b*"]), [(1, 0), (2, 0)]);
    assert_eq!(hidden(&["*.x.y/*", "a.x.y/a", "*.a.x.y/*", "x.y/*", "*.y/*"]), [(1, 0), (2, 0)]);
    assert_eq!(hidden(&["/a", "/a, /b", "/A", "/a/", "/a/*"]), []);
}

#[test]
fn ten_thousand_routes_each_match_their_own() {
    let routes: Vec<_> = (0..10_000).map(|n| route(&format!("GET /r{n}/{{id}}"))).collect();
    assert_eq!(hidden_routes(&routes), []);
    let router = Router::new(&routes);
    for n in 0..10_000 {
        assert_eq!(readings(&router, &format!("GET /r{n}/7")), [Some(n); 2]);
    }
}

/// Random policies, against trying each route on its own in turn.
#[test]
fn the_first_match_wins_and_is_never_a_hidden_route() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut line = |methods: &[&str], hosts: &[&str], segments: &[&str], ends: &[&str]| {
        let depth = random.usize(0..3);
        let mut pick = |from: &[&str]| from[random.usize(..from.len())].to_owned();
        let path: String = (0..depth).map(|_| format!("/{}", pick(segments))).collect();
        format!("{} {}{path}/{}", pick(methods), pick(hosts), pick(ends))
    };
    for _ in 0..200 {
        let ends = ["", "a", "ab", "*", "a*", "ab*", "{id}"];
        let mut pattern = || line(&["", "GET"], &["", "", "a.x", "*.x"], &["a", "b", "*"], &ends);
        let routes: Vec<_> = (0..8).map(|_| route(&pattern())).collect();
        let alone: Vec<_> = routes.chunks(1).map(Router::new).collect();
        let hidden = hidden_routes(&routes);
        let router = Router::new(&routes);
        for _ in 0..30 {
            let segments = ["a", "b", "ab", "A", ""];
            let request = line(&["GET", "PUT"], &["a.x", "b.x", "y"], &segments, &segments);
            let first = |side: usize| {
                alone.iter().position(|router| readings(router, &request)[side].is_some())
            };
            assert_eq!(readings(&router, &request), [first(0), first(1)], "{request}");
            assert!(hidden.iter().all(|hidden| Some(hidden.route) != first(0)), "{request}");
        }
    }
}
