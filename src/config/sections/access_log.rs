//! `access_log`: where a line for each request goes.

use crate::config::reader::Value;
use crate::metrics::LogTarget;

const FIX: &str = "write `stdout`, a file such as `access.log`, or `off`";

/// A file's path is as it was written: relative to the policy file.
pub fn read(value: Value<'_>) -> Option<LogTarget> {
    let text = value.text()?;
    match text.trim().to_ascii_lowercase().as_str() {
        "stdout" | "-" => Some(LogTarget::Stdout),
        "off" | "false" => None,
        "" | "on" | "true" | "yes" | "no" | "stderr" => {
            value.refuse("`access_log` must say where the lines go", FIX)
        }
        path if path.ends_with('/') => value.refuse("`access_log` names a folder", FIX),
        _ => Some(LogTarget::File(text.trim().into())),
    }
}
