use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::config::sections::{self as top, *};

fn keys(block: &Value) -> Option<BTreeSet<&str>> {
    let keys = block.get("properties")?.as_object()?;
    for (key, form) in keys {
        assert!(form["description"].as_str().unwrap().ends_with('.'), "{key}");
    }
    Some(keys.keys().map(String::as_str).collect())
}

#[test]
fn each_block_has_the_loaders_keys_and_describes_them() {
    let schema = schema();
    let blocks = schema["definitions"].as_object().unwrap().iter();
    let blocks = blocks.map(|(name, block)| (name.as_str(), block)).chain([("top", &schema)]);
    let known: BTreeMap<_, _> =
        blocks.filter_map(|(name, block)| Some((name, keys(block)?))).collect();
    let loaded = [
        ("top", top::KEYS),
        ("admin", admin::KEYS),
        ("certificate", tls::CERTIFICATE_KEYS),
        ("client_tls", tls::CLIENT_KEYS),
        ("condition", &["not", "plan"]),
        ("cors", telling::CORS_KEYS),
        ("file", conditions::FILE_KEYS),
        ("identity", identities::KEYS),
        ("jwt", sources::jwt::KEYS),
        ("limit", limits::KEYS),
        ("listener", listen::KEYS),
        ("memory", store::MEMORY_KEYS),
        ("plan", rules::PLAN_KEYS),
        ("refusal", telling::REFUSAL_KEYS),
        ("route", routes::KEYS),
        ("server", server::KEYS),
        ("showing", telling::SHOWING_KEYS),
        ("store", store::KEYS),
        ("table", sources::tables::KEYS),
        ("upstream", upstreams::KEYS),
    ];
    let loaded = loaded.map(|(name, keys)| (name, keys.iter().copied().collect()));
    assert_eq!(known, BTreeMap::from(loaded));
}
