//! `jwt` and `tables`.

use super::identities::Identities;
use crate::config::reader::Block;
use crate::identity::Sources;

pub fn read<'a>(_top: Block<'a>, _identities: &mut Identities<'a>) -> Sources {
    Sources::default()
}
