//! Tells who a charge is for, when somebody asks.

use http::Request;

use crate::identity::{FullFacts, RequestFacts, Verified, Vouched};
use crate::limit::{Charge, Digest};
use crate::middleware::Context;
use crate::policy::Who;

/// An extension of a request whose body was read: its fields are gone by the time anyone asks.
#[derive(Clone)]
pub(super) struct FromBody(pub Vec<(usize, Digest, Who)>);

/// Whose budget `charge` is, for a request that has been identified.
///
/// It reads the request again, which takes microseconds: ask for few requests.
pub fn who<B>(request: &Request<B>, charge: &Charge) -> Option<Who> {
    let mut known = request.extensions().get::<FromBody>().into_iter().flat_map(|known| &known.0);
    if let Some((.., who)) =
        known.find(|(limit, client, _)| (*limit, *client) == (charge.terms.index, charge.client))
    {
        return Some(who.clone());
    }
    let Context { snapshot, routing, client, .. } = Context::of(request).ok()?;
    // Facts are read from a request whose body is a `Body`, which this one's need not be.
    let mut copy = Request::new(String::new());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    request.extensions().get::<Verified>().map(|own| copy.extensions_mut().insert(own.clone()));
    request.extensions().get::<Vouched>().map(|own| copy.extensions_mut().insert(own.clone()));
    let head = RequestFacts { request: &copy, client: *client, trust: &snapshot.trust };
    let facts = FullFacts::new(head, &snapshot.sources, &snapshot.policy, routing);
    snapshot.policy.who(routing, &facts, charge)
}
