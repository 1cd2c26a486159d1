//! What clients are told.

#[derive(Clone, Debug, Default)]
pub struct Telling {}

#[derive(Clone, Debug, Default)]
pub struct LimitTelling {}
