//! The keys of a limit that make no sense together.

use crate::config::reader::Block;

const TWO_LIMITS: &str = "make them two limits, and apply both";
const ONE_SLOT: &str =
    "a request holds one slot until it ends; move this key to a limit with a `rate`";

/// A key, one that rules it out, and the fix.
const CLASHES: &[(&str, &str, &str)] = &[
    ("rate", "concurrent", TWO_LIMITS),
    ("cost", "concurrent", ONE_SLOT),
    ("settle", "concurrent", ONE_SLOT),
    ("count", "concurrent", ONE_SLOT),
    ("burst", "concurrent", ONE_SLOT),
    ("algorithm", "concurrent", ONE_SLOT),
    ("calendar", "concurrent", ONE_SLOT),
];

pub fn check(limit: Block<'_>) {
    let has = |key| limit.get(key).is_some();
    for &(key, other, fix) in CLASHES {
        if let Some(value) = limit.get(key).filter(|_| has(other)) {
            value.report(format!("`{key}` does not go with `{other}`"), fix);
        }
    }

    let is_chosen = |mode: &&str| limit.get("on_limit").is_some_and(|value| value.is(mode));
    let Some(mode) = ["flag", "shadow"].into_iter().find(is_chosen) else { return };
    let holding_back = [
        ("wait", limit.get("wait")),
        ("on_store_error: deny", limit.get("on_store_error").filter(|value| value.is("deny"))),
        // A limit in shadow keeps its `refusal` for the day that it is enforced.
        ("refusal", limit.get("refusal").filter(|_| mode == "flag")),
    ];
    for (key, value) in holding_back.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        let fix = "such a limit never holds a request back; remove one of the two";
        value.report(format!("`{key}` does not go with `on_limit: {mode}`"), fix);
    }
}
