//! The policy's JSON Schema, with which editors complete and check a file.
//!
//! It knows every key and the shape of its value. What needs the whole policy, such as whether a
//! name is defined, is left to the loader.

mod forms;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::forms::{
    amount, any_of, block, boolean, by_name, choice, duration, list, named, rate, size, text,
};

/// In draft 7, which editors know best.
pub fn schema() -> Value {
    let mut schema = top();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "tollgate policy".into();
    schema["patternProperties"]["^x-"] = json!({"description": "Ignored: a home for anchors."});
    let definitions = [limiting(), clients(), answers(), proxy(), operating()];
    schema["definitions"] = definitions.into_iter().flatten().collect();
    schema
}

type Definitions = Vec<(&'static str, Value)>;

#[rustfmt::skip]
fn top() -> Value {
    let upstream = || any_of([list(text()), named("upstream")]);
    let styles = choice(&["x-ratelimit", "x-ratelimit-delta", "ietf", "ietf-split"]);
    block([
        ("listen", list(any_of([text(), named("listener")])), "Where the gateway takes requests: 8080 for loopback, \":8080\" for every interface, or HOST:PORT. Default: 127.0.0.1:8080."),
        ("upstream", upstream(), "Where requests go unless their route says otherwise: URLs, a name from `upstreams`, or a block."),
        ("upstreams", by_name(upstream()), "Upstreams by name, for routes to choose."),
        ("store", any_of([text(), named("store")]), "Where usage is kept: `memory`, a redis:// or rediss:// URL, or a block. Default: in memory, and what is long-lived in a state file too."),
        ("limits", by_name(any_of([rate(), named("limit")])), "The budgets, by name. A rate alone stands for {rate: ...}."),
        ("always", list(text()), "The limits that every request meets, besides its route's."),
        ("routes", list(named("route")), "Further limits and an upstream for some requests. The first that matches wins."),
        ("identities", by_name(any_of([text(), named("identity")])), "Names for ways to tell clients apart, such as `header.X-Api-Key or query.api_key`."),
        ("plans", by_name(named("conditions")), "Classes of clients, each with its condition. A limit uses the first that holds and that it lists."),
        ("exempt", named("conditions"), "Who meets no limit."),
        ("deny", named("conditions"), "Who gets 403, exempt or not."),
        ("trusted_proxies", list(any_of([text(), named("file")])), "The peers that may name the client: addresses, CIDRs, `private` or {file: ...}."),
        ("trusted_headers", list(text()), "Headers that trusted proxies set. They count as verified, and are removed from other peers' requests."),
        ("client_ip_header", text(), "Where trusted proxies name the client. Default: X-Forwarded-For."),
        ("ipv6_prefix", amount(), "The leading bits of an IPv6 address that make one client. Default: 64."),
        ("headers", list(styles), "The styles of limit headers to send. Default: [x-ratelimit, ietf]."),
        ("server", named("server"), "The gateway's own time-outs and bounds."),
        ("admin", any_of([text(), named("admin")]), "A second listener, for probes, metrics, the dashboard and the API."),
        ("access_log", text(), "`stdout` or a file, for a JSON line a request. Default: off."),
        ("jwt", named("jwt"), "How tokens are verified, for `jwt.CLAIM`."),
        ("tables", by_name(named("table")), "CSV files to look clients up in, for `TABLE.COLUMN`."),
        ("refusal", named("refusal"), "The answer to a refused request, in place of the 429 problem document."),
        ("cors", named("cors"), "Answer preflights, and let pages read every answer."),
        ("usage_path", text(), "A path, such as /rate_limit, at which a client reads its budgets."),
    ])
}

#[rustfmt::skip]
fn limiting() -> Definitions {
    let algorithm = choice(&["sliding_window", "token_bucket", "fixed_window", "sliding_log"]);
    let limit = block([
        ("rate", rate(), "An amount for each period, such as 100/min or 5/10s, or `unlimited`."),
        ("burst", amount(), "The size of a token bucket. Default: the rate's amount."),
        ("algorithm", algorithm, "Default: token_bucket with `burst`, fixed_window with `calendar`, else sliding_window."),
        ("by", list(text()), "Whom it counts: a source or an identity, or a list for one budget per combination. Default: ip."),
        ("missing", choice(&["ip", "reject", "skip"]), "Where `by` is absent: count the address (the default), answer 401, or let it pass."),
        ("cost", text(), "The units that a request takes: a number, or sources and a fallback, as in `body.max_tokens or 4096`. Default: 1."),
        ("on_store_error", choice(&["local", "allow", "deny"]), "While Redis is away: count this gateway's share (the default), admit, or answer 503."),
        ("concurrent", amount(), "In place of `rate`: how many of a client's requests may be in flight. 1 is a lock."),
        ("calendar", text(), "A time zone, such as UTC or Europe/Paris, whose calendar the window follows."),
        ("wait", duration(), "How long a request is held until it fits."),
        ("ban", duration(), "How long a client that goes over stays refused."),
        ("on_limit", choice(&["reject", "flag", "shadow"]), "Refuse (the default), forward with Tollgate-Flagged, or only log and count."),
        ("plans", by_name(any_of([rate(), amount(), named("plan")])), "Other numbers for the clients on a plan."),
        ("when", named("conditions"), "The limit applies only if this holds."),
        ("unless", named("conditions"), "The limit does not apply if this holds."),
        ("count", list(text()), "The statuses that count, such as [401, 403] or 2xx. Default: all."),
        ("settle", text(), "Where the response tells the true cost: header.NAME, json.PATH or bytes, joined by + and `or`."),
        ("refusal", named("refusal"), "This limit's own answer to a refused request."),
        ("headers", any_of([boolean(), named("showing")]), "`false` hides it from the limit headers; {suffix: NAME} gives it its own."),
    ]);
    let plan = block([
        ("rate", rate(), "The plan's rate, or `unlimited`. Default: the limit's."),
        ("burst", amount(), "The size of the plan's token bucket. Default: the limit's."),
        ("concurrent", amount(), "The plan's requests in flight, or `unlimited`."),
    ]);
    let route = block([
        ("match", list(text()), "Methods, a host and a path: POST /login, GET|PUT /users/{id}, api.example.com/v2/*."),
        ("when", named("conditions"), "A condition that must hold as well."),
        ("limits", list(text()), "Names of limits. Routes that name the same one share its budget."),
        ("cost", any_of([amount(), by_name(amount())]), "The units that it takes: a number for its own rate limits, or a map by limit."),
        ("upstream", text(), "A name from `upstreams`, or a URL."),
        ("strip_prefix", text(), "A leading part of the path that the upstream does not get."),
        ("timeout", duration(), "In place of the upstream's own."),
        ("name", text(), "What metrics and logs call it. Default: its first pattern."),
    ]);
    vec![("limit", limit), ("plan", plan), ("route", route)]
}

#[rustfmt::skip]
fn clients() -> Definitions {
    let mut condition = block([
        ("not", named("conditions"), "Holds if this does not."),
        ("plan", list(text()), "Holds for a client on one of these plans."),
    ]);
    condition["additionalProperties"] = list(any_of([text(), named("file")]));
    let identity = block([
        ("from", text(), "Sources with `or` between them. The first that is there counts."),
        ("secret", boolean(), "`false` lets logs and the dashboard show the value whole. Default: true."),
    ]);
    let jwt = block([
        ("secret", text(), "The shared secret of HMAC signatures."),
        ("public_key", text(), "A PEM file with the issuer's public key."),
        ("jwks", text(), "The URL or file of the issuer's key set."),
        ("issuer", list(text()), "A token's `iss` must be one of these."),
        ("audience", list(text()), "A token's `aud` must name one of these."),
        ("from", text(), "Where a request has its token. Default: bearer."),
    ]);
    let table = block([
        ("file", text(), "A CSV file with a header row, and the keys in its first column."),
        ("by", text(), "The source or identity to look up."),
        ("hash", choice(&["sha256"]), "The first column holds hex digests of the keys."),
    ]);
    let file = block([("file", text(), "A file with a value on each line, and # for comments.")]);
    vec![
        ("conditions", list(named("condition"))), ("condition", condition), ("file", file),
        ("identity", identity), ("jwt", jwt), ("table", table),
    ]
}

#[rustfmt::skip]
fn answers() -> Definitions {
    let refusal = block([
        ("status", amount(), "Default: 429."),
        ("headers", by_name(text()), "Further headers. {retry_after} stands for the seconds to wait."),
        ("body", text(), "Fixed text, in which {retry_after} stands for the seconds to wait."),
        ("content_type", text(), "The type of `body`. Default: plain text."),
    ]);
    let cors = block([
        ("origins", list(text()), "The pages that may call: https://app.example.com, \"https://*.example.com\" or \"*\"."),
        ("credentials", boolean(), "Whether they may send cookies. Default: false."),
    ]);
    let showing = block([("suffix", text(), "Ends the names of its headers, as in X-RateLimit-Remaining-Tokens.")]);
    vec![("refusal", refusal), ("cors", cors), ("showing", showing)]
}

#[rustfmt::skip]
fn proxy() -> Definitions {
    let cert = || ("cert", text(), "A PEM file with the certificate, and then its issuers.");
    let key = || ("key", text(), "A PEM file with the certificate's private key.");
    let ca = ("ca", text(), "A PEM file with the authorities to trust. Default: the system's.");
    let listener = block([
        ("address", text(), "8080 for loopback, \":8080\" for every interface, or HOST:PORT."),
        ("tls", list(named("certificate")), "A certificate, or a list to choose from by SNI."),
        ("proxy_protocol", boolean(), "Connections come from `trusted_proxies`, and open with a PROXY header."),
    ]);
    let upstream = block([
        ("servers", list(text()), "URLs, or unix:/path."),
        ("health", text(), "A path that each server is asked for, such as /healthz."),
        ("timeout", duration(), "From a request's end to its response's head. Default: 60s."),
        ("idle_timeout", duration(), "Silence in a response or a WebSocket. Default: 1h."),
        ("protocol", choice(&["auto", "http1", "http2"]), "Default: auto, which is ALPN, or in the clear HTTP/1.1 and HTTP/2 for gRPC."),
        ("host", text(), "The Host header: `preserve` (default for http), `upstream` (default for https) or a name."),
        ("tls", named("client_tls"), "Whom to trust, and a certificate to show."),
    ]);
    vec![
        ("listener", listener), ("upstream", upstream),
        ("certificate", block([cert(), key()])), ("client_tls", block([ca, cert(), key()])),
    ]
}

#[rustfmt::skip]
fn operating() -> Definitions {
    let store = block([
        ("url", text(), "One Redis: redis://host:6379/0, or rediss:// for TLS."),
        ("sentinel", list(text()), "The URLs of Sentinels."),
        ("master", text(), "The name that the Sentinels know the master by."),
        ("cluster", list(text()), "The URLs of some of a Cluster's nodes."),
        ("shards", amount(), "How many hash tags a Cluster's clients are spread over. Default: 1."),
        ("username", text(), "In place of the URL's."),
        ("password", text(), "In place of the URL's."),
        ("tls", named("client_tls"), "For rediss://: whom to trust, and a certificate to show."),
        ("prefix", text(), "The start of every key. Default: tollgate."),
        ("timeout", duration(), "How long Redis may be silent before it counts as away. Default: 250ms."),
        ("gateways", amount(), "How many gateways to assume until Redis has been reached. Default: 1."),
        ("memory", named("memory"), "In place of Redis: keep usage in this process. Without `file`, nothing is saved."),
        ("file", text(), "In place of Redis: keep usage in this process, and save what is long-lived in this file."),
    ]);
    let memory = block([("max_budgets", amount(), "How many budgets are kept. Default: 1M.")]);
    let server = block([
        ("workers", amount(), "Threads. Default: auto, one for each CPU."),
        ("header_timeout", duration(), "How long a request's head may take. Default: 10s."),
        ("body_timeout", duration(), "Silence while a client sends or reads a body. Default: 60s."),
        ("keep_alive", duration(), "How long a connection stays open without a request. Default: 75s."),
        ("max_header_size", size(), "The largest request head. Default: 64KiB."),
        ("max_body_size", size(), "The largest request body. Default: unlimited."),
        ("max_connections", amount(), "Open client connections. Default: auto, from the open-file limit."),
        ("max_body_read", size(), "The largest body that is read for `body.FIELD`. Default: 1MiB."),
        ("max_waiting", amount(), "How many requests `wait` may hold. Default: 10k."),
        ("drain_delay", duration(), "How long to go on accepting after SIGTERM. Default: 0s."),
        ("drain", duration(), "How long requests in flight may take after that. Default: 30s."),
    ]);
    let admin = block([
        ("listen", text(), "The admin listener's address."),
        ("token", text(), "The API's bearer token. Without one the API works only on loopback."),
    ]);
    vec![("store", store), ("memory", memory), ("server", server), ("admin", admin)]
}
