//! What a request asks of one budget.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use smallvec::SmallVec;

use super::Rule;

/// Who a budget belongs to. Identities may be secrets, so only this stands for them in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// Digests `(kind, text)` pairs. Each is framed, so `a:b` + `c` differs from `a` + `b:c`,
    /// and the same text differs from one kind to another.
    pub fn of<'a>(parts: impl IntoIterator<Item = (u8, &'a [u8])>) -> Self {
        let mut hasher = Sha256::new();
        for (kind, text) in parts {
            hasher.update([kind]);
            hasher.update((text.len() as u32).to_be_bytes());
            hasher.update(text);
        }
        let mut digest = [0; 16];
        digest.copy_from_slice(&hasher.finalize()[..16]);
        Self(digest)
    }
}

/// What a limit does while its store is away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnStoreError {
    #[default]
    Local,
    Allow,
    Deny,
}

/// One limit's conditions, compiled once and shared by all of its charges.
#[derive(Clone, Debug)]
pub struct Terms {
    name: Box<str>,
    rule: Rule,
    pub on_store_error: OnStoreError,
}

impl Terms {
    /// `name` is written into keys and headers as it is: letters, digits, `_`, `-` and `.` only.
    pub fn new(name: &str, rule: Rule) -> Self {
        Self { name: name.into(), rule, on_store_error: OnStoreError::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn rule(&self) -> &Rule {
        &self.rule
    }
}

/// So many units from one client's budget under one limit.
#[derive(Clone, Debug)]
pub struct Charge {
    pub terms: Arc<Terms>,
    pub client: Digest,
    pub cost: u64,
}

/// All that one request asks for, each limit once. It is charged all of them or none.
pub type Charges = SmallVec<[Charge; 2]>;
