//! `headers`: which limit headers responses carry.

use crate::config::reader::Value;
use crate::policy::HeaderStyles;

type Switch = fn(&mut HeaderStyles) -> &mut bool;

const STYLES: &[(&str, Switch)] = &[
    ("x-ratelimit", |styles| &mut styles.x_ratelimit),
    ("x-ratelimit-delta", |styles| &mut styles.x_ratelimit_delta),
    ("ietf", |styles| &mut styles.ietf),
    ("ietf-split", |styles| &mut styles.ietf_split),
];

pub fn read(value: Value<'_>) -> Option<HeaderStyles> {
    if ["false", "none", "off"].into_iter().any(|word| value.is(word)) {
        return value.refuse("`headers` is a list of styles", "to send none, write `headers: []`");
    }
    let mut styles = HeaderStyles::NONE;
    for switch in value.list(|style| style.choice(STYLES))? {
        *switch(&mut styles) = true;
    }
    if styles.x_ratelimit && styles.x_ratelimit_delta {
        let message = "`x-ratelimit` and `x-ratelimit-delta` both set X-RateLimit-Reset";
        return value.refuse(message, "keep one of the two");
    }
    Some(styles)
}
