//! A condition as YAML, and after its first line break a value to try it on.
#![no_main]

use http::Request;
use tollgate::config;
use tollgate::identity::RequestFacts;
use tollgate::policy::Routing;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (condition, value) = text.split_once('\n').unwrap_or((text, ""));
    // It would read whatever file or variable the fuzzer names.
    if condition.contains("file") || condition.contains(['$', '\\', '\r']) {
        return;
    }
    let policy = format!(
        "{{identities: {{k: header.k}}, plans: {{p: {{k: a}}}}, always: l, \
         limits: {{l: {{rate: 1/s, when: {condition}}}}}}}"
    );
    let Ok(config) = config::from_str(&policy, "fuzz", &Default::default()) else { return };
    let Ok(request) = Request::get("/").header("k", value).body(String::new()) else { return };
    let client = config.trust.client([192, 0, 2, 1].into(), request.headers());
    let facts = RequestFacts { request: &request, client, trust: &config.trust };
    let _ = config.policy.charges(&Routing::default(), &facts);
});
