//! What the policy knows of clients beyond their requests: signing keys, and tables.

use std::sync::Arc;

use super::jwt::Jwt;
use super::table::Rows;
use crate::clock::Clock;
use crate::policy::Identity;

#[derive(Debug)]
pub struct Sources {
    pub jwt: Option<Jwt>,
    /// Each is looked up by the request, its token or an earlier table.
    pub tables: Vec<Table>,
    /// What tokens expire by.
    pub(super) clock: Clock,
}

#[derive(Debug)]
pub struct Table {
    pub name: Box<str>,
    pub by: Identity,
    pub rows: Arc<Rows>,
}

impl Sources {
    pub fn new(jwt: Option<Jwt>, tables: Vec<Table>) -> Self {
        Self { jwt, tables, clock: Clock::System }
    }

    /// Keeps the keys of the policy `before` if they are the same, and else waits a moment for
    /// any that must be fetched.
    pub async fn start(&mut self, clock: &Clock, before: Option<&Self>) {
        self.clock = clock.clone();
        let before = before.and_then(|before| before.jwt.as_ref());
        if let Some(fetch) = self.jwt.as_mut().and_then(|jwt| jwt.start(before)) {
            fetch.wait().await;
        }
    }
}
