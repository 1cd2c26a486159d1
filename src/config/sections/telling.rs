//! `refusal`, `cors`, `usage_path`, and a limit's `refusal` and `headers`.

use crate::config::reader::Block;
use crate::policy::{Identity, LimitTelling, Telling};

pub fn read(_top: Block<'_>) -> Telling {
    Telling::default()
}

pub fn limit(_block: Block<'_>, _by: &[Identity]) -> LimitTelling {
    LimitTelling::default()
}
