//! A request's facts beyond its head: body fields, claims and rows. Its token is verified, and
//! each of its rows is looked up, once.

use std::cell::{OnceCell, RefCell};
use std::net::IpAddr;
use std::sync::Arc;

use http::Method;
use http_body::Body;
use smallvec::SmallVec;

use super::jwt::{Claims, Fetch, Rejection, Token};
use super::request::token as after_scheme;
use super::table::Row;
use super::{Fields, RequestFacts, Sources, Table, Verified, Vouched};
use crate::policy::{Conflict, Facts, Identity, PlanId, Policy, Routing, Source, Value};

type Verification = Result<Arc<Token>, Rejection>;
/// A table's place among the tables, and the client's row in it.
type Lookup = (usize, Option<Row>);

#[derive(Debug)]
pub struct FullFacts<'a, B> {
    head: RequestFacts<'a, B>,
    sources: &'a Sources,
    policy: &'a Policy,
    pub routing: &'a Routing,
    /// The body's, once it has been read.
    pub fields: Option<&'a Fields>,
    /// The plan that an operator has put the client on.
    pub plan: Option<PlanId>,
    token: OnceCell<Result<Verification, Conflict>>,
    rows: RefCell<SmallVec<[Lookup; 2]>>,
}

impl<'a, B: Body> FullFacts<'a, B> {
    pub fn new(
        head: RequestFacts<'a, B>,
        sources: &'a Sources,
        policy: &'a Policy,
        routing: &'a Routing,
    ) -> Self {
        let (token, rows) = Default::default();
        Self { head, sources, policy, routing, fields: None, plan: None, token, rows }
    }

    /// The fetch to wait for, if the request's token is signed with a key that is not known yet.
    pub fn key_fetch(&self) -> Option<Fetch> {
        match self.token() {
            Ok(Err(Rejection::UnknownKey)) => self.sources.jwt.as_ref()?.refetch(),
            _ => None,
        }
    }

    fn claims(&self) -> Result<Option<&Claims>, Conflict> {
        if let Some(Vouched(claims)) = self.head.request.extensions().get() {
            return Ok(Some(claims));
        }
        let token = self.token().as_ref().or(Err(Conflict))?;
        Ok(token.as_ref().ok().map(|token| &token.claims))
    }

    fn token(&self) -> &Result<Verification, Conflict> {
        self.token.get_or_init(|| {
            let Some(jwt) = &self.sources.jwt else { return Ok(Err(Rejection::Invalid)) };
            Ok(match self.key(&jwt.from)? {
                Some(Value::Sent(text) | Value::Verified(text)) => {
                    jwt.verify(after_scheme(&text).unwrap_or(&text), self.sources.clock.now())
                }
                _ => Err(Rejection::Invalid),
            })
        })
    }

    fn cell(&self, table: &str, column: &str) -> Result<Option<&'a [u8]>, Conflict> {
        let mut tables = self.sources.tables.iter().enumerate();
        let Some((place, table)) = tables.find(|(_, own)| *own.name == *table) else {
            return Ok(None);
        };
        let column = table.rows.column(column);
        Ok(self.row(place, table)?.zip(column).map(|(row, column)| table.rows.cell(row, column)))
    }

    fn row(&self, place: usize, table: &Table) -> Result<Option<Row>, Conflict> {
        if let Some(&(_, row)) = self.rows.borrow().iter().find(|(own, _)| *own == place) {
            return Ok(row);
        }
        let row = self.key(&table.by)?.and_then(|key| match key {
            Value::Sent(text) | Value::Verified(text) => table.rows.find(&text),
            Value::Address => table.rows.find(self.exact_address().to_string().as_bytes()),
        });
        self.rows.borrow_mut().push((place, row));
        Ok(row)
    }

    fn key(&self, identity: &Identity) -> Result<Option<Value<'_>>, Conflict> {
        self.policy.value(self.routing, self, identity).or(Err(Conflict))
    }

    fn field(&self, name: &str) -> Result<Option<String>, Conflict> {
        let query = self.head.request.uri().query().unwrap_or("");
        self.fields.map_or(Ok(None), |fields| fields.get(name, query))
    }
}

impl<B: Body> Facts for FullFacts<'_, B> {
    fn method(&self) -> &Method {
        self.head.method()
    }

    fn host(&self) -> Option<&str> {
        self.head.host()
    }

    fn path(&self) -> &str {
        self.head.path()
    }

    fn address(&self) -> IpAddr {
        self.head.address()
    }

    fn exact_address(&self) -> IpAddr {
        self.head.client.address
    }

    fn plan(&self) -> Option<PlanId> {
        self.plan
    }

    /// A body that has been read may have turned out empty, but a browser would have sent none.
    fn is_preflight(&self) -> bool {
        self.fields.is_none() && self.head.is_preflight()
    }

    fn read(&self, source: &Source) -> Result<Option<Value<'_>>, Conflict> {
        let verified = match source {
            Source::Claim(name) => self.claims()?.and_then(|claims| claims.get(name)),
            Source::App(name) => {
                self.head.request.extensions().get::<Verified>().and_then(|all| all.get(name))
            }
            Source::Column { table, column } => self.cell(table, column)?,
            Source::Body(name) => {
                return Ok(self.field(name)?.map(|text| Value::Sent(text.into_bytes().into())));
            }
            _ => return self.head.read(source),
        };
        Ok(verified.map(|text| Value::Verified(text.into())))
    }

    fn any_of_claim(
        &self,
        claim: &Source,
        test: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<bool, Conflict> {
        let (Source::Claim(name), Some(claims)) = (claim, self.claims()?) else { return Ok(false) };
        let has_words = &**name == "scope";
        let words = claims.all(name).flat_map(|text| text.split(|&byte| has_words && byte == b' '));
        Ok(words.filter(|word| !word.is_empty()).any(test))
    }
}
