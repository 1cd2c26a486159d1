//! The compiled policy, pure and immutable: it routes a request and says what to charge for it.

mod charging;
mod facts;
mod needs;
mod parts;
mod path;
mod pattern;
mod prefix;
mod reader;
mod router;
mod settling;
mod source;
mod telling;
mod trie;

use http::Method;

pub use charging::Met;
pub use facts::{Conflict, Facts, Value};
pub use needs::{Needs, Origins};
pub use parts::{Definition, HeaderStyles, Limit, LimitId, Missing, Route, RouteLimit, UpstreamId};
pub use pattern::{Pattern, PatternError};
pub use prefix::Prefix;
pub use router::{Hidden, Routing, hidden_routes};
pub use settling::*;
pub use source::{Identity, Source, SourceError};
pub use telling::*;

use crate::problem::Problem;
use charging::Tariffs;
use router::Router;

#[derive(Debug)]
pub struct Policy {
    definition: Definition,
    router: Router,
    tariffs: Tariffs,
}

impl Policy {
    pub fn new(definition: Definition) -> Self {
        Self {
            router: Router::new(&definition.routes),
            tariffs: Tariffs::new(&definition),
            definition,
        }
    }

    pub fn limits(&self) -> &[Limit] {
        &self.definition.limits
    }

    pub fn limit(&self, id: LimitId) -> Option<&Limit> {
        self.definition.limits.get(id.0)
    }

    /// The limit that made a charge under this policy.
    pub fn limit_of(&self, charge: &crate::limit::Charge) -> Option<&Limit> {
        self.limit(LimitId(charge.terms.index))
    }

    pub fn telling(&self) -> &Telling {
        &self.definition.telling
    }

    pub fn always(&self) -> &[LimitId] {
        &self.definition.always
    }

    pub fn routes(&self) -> &[Route] {
        &self.definition.routes
    }

    pub fn default_upstream(&self) -> Option<UpstreamId> {
        self.definition.default_upstream
    }

    pub fn header_styles(&self) -> HeaderStyles {
        self.definition.header_styles
    }

    /// Matches a request. `host` and `path` are as it sent them.
    pub fn route(
        &self,
        method: &Method,
        host: Option<&str>,
        path: &str,
    ) -> Result<Routing, Problem> {
        self.router.route(method, host, path)
    }

    /// The route that says where the request goes: the literal reading's, if there is one.
    pub fn chosen_route(&self, routing: &Routing) -> Option<&Route> {
        self.routes().get(routing.literal.or(routing.lenient)?.route)
    }

    pub fn upstream(&self, routing: &Routing) -> Option<UpstreamId> {
        self.chosen_route(routing).and_then(|route| route.upstream).or(self.default_upstream())
    }
}
