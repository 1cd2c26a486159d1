//! What a response says about its request's cost.

use crate::limit::Reserve;

#[derive(Clone, Debug, Default)]
pub struct Settling {}

impl Settling {
    pub fn reserve(&self) -> Reserve {
        Reserve::None
    }
}
