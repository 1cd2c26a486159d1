//! A limit's `count` and `settle`.

use crate::config::reader::Block;
use crate::policy::Settling;

pub fn read(_block: Block<'_>) -> Settling {
    Settling::default()
}
