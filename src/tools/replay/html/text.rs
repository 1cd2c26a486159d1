//! Text and numbers as only the page shows them.

use crate::tools::replay::words::is_active;

/// Every string of a report passes through here. What a browser would hide or obey is spelled out.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '"' => safe.push_str("&quot;"),
            '\'' => safe.push_str("&#39;"),
            _ if is_active(letter) => safe.extend(letter.escape_default()),
            _ => safe.push(letter),
        }
    }
    safe
}

/// For an axis, where there is little room: `2.5k`.
pub fn short(number: u64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|&(size, _)| number as f64 >= size) {
        Some((size, unit)) => format!("{}{unit}", (number as f64 / size * 10.0).round() / 10.0),
        None => number.to_string(),
    }
}
