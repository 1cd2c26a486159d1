//! `jwt` and `tables`.

pub(super) mod jwt;
pub(super) mod tables;

use super::identities::Identities;
use crate::config::reader::Block;
use crate::identity::Sources;

pub fn read<'a>(top: Block<'a>, identities: &mut Identities<'a>) -> Sources {
    let jwt = top.get("jwt").and_then(|value| jwt::read(value, identities));
    Sources::new(jwt, tables::read(top, identities))
}
