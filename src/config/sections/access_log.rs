//! `access_log`: where a line for each request goes.

use crate::config::reader::Value;
use crate::metrics::LogTarget;

pub fn read(_value: Value<'_>) -> Option<LogTarget> {
    None
}
