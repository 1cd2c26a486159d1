//! The facts that are looked up: a token's claims, and a client's rows. Each once for a request.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use http_body::Body;
use smallvec::SmallVec;

use super::jwt::{Claims, Fetch, Rejection, Token};
use super::request::token as after_scheme;
use super::table::Row;
use super::{RequestFacts, Table};
use crate::policy::{Conflict, Identity, Value};

#[derive(Debug, Default)]
pub(super) struct Lookups {
    token: OnceCell<Result<Result<Arc<Token>, Rejection>, Conflict>>,
    /// By the table's place among the tables.
    rows: RefCell<SmallVec<[(usize, Option<Row>); 2]>>,
}

impl<'a, B: Body> RequestFacts<'a, B> {
    /// The fetch to wait for, if the request's token is signed with a key that is not known yet.
    pub fn key_fetch(&self) -> Option<Fetch> {
        match self.token() {
            Ok(Err(Rejection::UnknownKey)) => self.sources.jwt.as_ref()?.refetch(),
            _ => None,
        }
    }

    pub(super) fn claims(&self) -> Result<Option<&Claims>, Conflict> {
        match self.vouched {
            Some(claims) => Ok(Some(claims)),
            None => Ok(self.token().as_ref().or(Err(Conflict))?.as_ref().ok().map(|it| &it.claims)),
        }
    }

    pub(super) fn cell(&self, table: &str, column: &str) -> Result<Option<&'a [u8]>, Conflict> {
        let mut tables = self.sources.tables.iter().enumerate();
        let Some((place, table)) = tables.find(|(_, own)| *own.name == *table) else {
            return Ok(None);
        };
        let column = table.rows.columns().iter().position(|name| name == column);
        Ok(self.row(place, table)?.zip(column).map(|(row, column)| table.rows.cell(row, column)))
    }

    fn token(&self) -> &Result<Result<Arc<Token>, Rejection>, Conflict> {
        self.lookups.token.get_or_init(|| {
            let Some(jwt) = &self.sources.jwt else { return Ok(Err(Rejection::Invalid)) };
            Ok(match self.key(&jwt.from)? {
                Some(Value::Sent(text) | Value::Verified(text)) => {
                    jwt.verify(after_scheme(&text).unwrap_or(&text), self.sources.clock.now())
                }
                _ => Err(Rejection::Invalid),
            })
        })
    }

    fn row(&self, place: usize, table: &Table) -> Result<Option<Row>, Conflict> {
        if let Some(&(_, row)) = self.lookups.rows.borrow().iter().find(|(own, _)| *own == place) {
            return Ok(row);
        }
        let row = self.key(&table.by)?.and_then(|key| match key {
            Value::Sent(text) | Value::Verified(text) => table.rows.find(&text),
            Value::Address => table.rows.find(self.client.address.to_string().as_bytes()),
        });
        self.lookups.rows.borrow_mut().push((place, row));
        Ok(row)
    }

    fn key(&self, identity: &Identity) -> Result<Option<Value<'_>>, Conflict> {
        self.policy.value(self.routing, self, identity).or(Err(Conflict))
    }
}
