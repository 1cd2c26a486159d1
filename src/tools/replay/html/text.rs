//! Text, numbers and times as the page shows them.

use indicatif::HumanCount;
use jiff::Timestamp;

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
            '\0'..='\u{1f}'
            | '\u{7f}'..='\u{9f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                safe.extend(letter.escape_default());
            }
            _ => safe.push(letter),
        }
    }
    safe
}

pub fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// For an axis, where there is little room: `2.5k`.
pub fn short(number: u64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|&(size, _)| number as f64 >= size) {
        Some((size, unit)) => format!("{}{unit}", (number as f64 / size * 10.0).round() / 10.0),
        None => number.to_string(),
    }
}

/// Never rounds a few to none, or most to all.
pub fn share(part: u64, whole: u64) -> String {
    match part as f64 / whole.max(1) as f64 * 100.0 {
        0.0 => "0%".into(),
        ..0.1 => "under 0.1%".into(),
        99.9.. if part < whole => "over 99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// In UTC.
pub fn moment(seconds: u64, format: &str) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.map(|time| time.strftime(format).to_string()).unwrap_or_default()
}
