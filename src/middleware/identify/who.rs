//! Tells who a charge is for, when somebody asks.

use bytes::Bytes;
use http_body::Body;

use crate::identity::{FullFacts, RequestFacts};
use crate::limit::Charge;
use crate::middleware::{Call, Context};
use crate::policy::Who;

impl<B: Body<Data = Bytes> + Unpin + 'static> Call<B> {
    /// Whose budget `charge` is, for a request that has been identified.
    ///
    /// It reads the request again, so ask for few requests.
    pub(in crate::middleware) fn who(&self, charge: &Charge) -> Option<Who> {
        let Context { snapshot, routing, client, named_in_body, .. } = &self.context;
        let wanted = (charge.terms.index, charge.client);
        if let Some((.., who)) = named_in_body.iter().find(|known| (known.0, known.1) == wanted) {
            return Some(who.clone());
        }
        let head = RequestFacts { request: &self.request, client: *client, trust: &snapshot.trust };
        let facts = FullFacts::new(head, &snapshot.sources, &snapshot.policy, routing);
        snapshot.policy.who(routing, &facts, charge)
    }
}
