//! `admin`: the operators' listener.

use crate::config::reader::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdminSettings {}

pub fn read(_value: Value<'_>) -> Option<AdminSettings> {
    None
}
