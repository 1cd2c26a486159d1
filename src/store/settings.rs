//! Where usage is kept, as the policy file says it.

use std::fmt;

use crate::clock::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreSettings {
    Memory { max_budgets: usize },
    Redis(RedisSettings),
}

impl StoreSettings {
    pub const DEFAULT_MAX_BUDGETS: usize = 1_000_000;
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self::Memory { max_budgets: Self::DEFAULT_MAX_BUDGETS }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedisSettings {
    pub address: Address,
    pub database: i64,
    pub username: Option<String>,
    pub password: Option<Password>,
    /// The first part of every key. It holds no braces, which Cluster would read as a hash tag.
    pub prefix: String,
    /// How long Redis may be silent before it counts as away.
    pub timeout: Span,
}

impl RedisSettings {
    pub fn at(address: Address) -> Self {
        Self {
            address,
            database: 0,
            username: None,
            password: None,
            prefix: "tollgate".into(),
            timeout: Span::millis(250),
        }
    }
}

/// A Redis server. An IPv6 host has no brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// Text that is never printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}
