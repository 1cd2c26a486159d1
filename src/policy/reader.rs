//! Reads a limit's identities from a request's facts, and digests them into one client.

use std::borrow::Cow;
use std::net::IpAddr;

use http::header::WWW_AUTHENTICATE;
use http::{HeaderName, HeaderValue, StatusCode};
use smallvec::SmallVec;

use super::path::{self, Lenient};
use super::pattern::{Part, Pattern};
use super::trie::Rank;
use super::{Conflict, Facts, Identity, Limit, Missing, Policy, Routing, Source, Value};
use crate::limit::Digest;
use crate::problem::Problem;
use crate::units::Rate;

/// Values of different kinds never share a budget. Changing a number starts its budgets afresh.
mod kind {
    pub const ADDRESS: u8 = 1;
    pub const VERIFIED: u8 = 2;
    pub const SENT: u8 = 3;
    pub const PREFLIGHT: u8 = 4;
}

pub(super) struct Reader<'a, F> {
    pub policy: &'a Policy,
    pub routing: &'a Routing,
    pub facts: &'a F,
}

impl<'a, F: Facts> Reader<'a, F> {
    pub fn new(policy: &'a Policy, routing: &'a Routing, facts: &'a F) -> Self {
        Self { policy, routing, facts }
    }

    /// Whose budget under `limit` the request spends. `None` if the limit skips it.
    pub fn client(&self, limit: &Limit) -> Result<Option<Digest>, Problem> {
        let mut values = SmallVec::<[Value; 2]>::new();
        for identity in &limit.by {
            values.push(match (self.identity(identity)?, limit.missing) {
                (Some(value), _) => value,
                (None, Missing::Ip) => Value::Address,
                (None, Missing::Skip) => return Ok(None),
                (None, Missing::Reject) => return Err(unidentified(identity)),
            });
        }
        Ok(Some(digest(&values, self.facts.address())))
    }

    /// The client that this address's preflights count as.
    pub fn preflight(&self) -> Digest {
        Digest::of([(kind::PREFLIGHT, octets(self.facts.address()).as_slice())])
    }

    /// Whether the client sent `limit` a header that no browser puts in a preflight.
    pub fn has_credentials(&self, limit: &Limit) -> bool {
        limit.by.iter().flat_map(|by| self.policy.definition.origins.behind(by)).any(|source| {
            matches!(source, Source::Header(name) if !is_in_preflights(name))
                && matches!(self.facts.read(source), Ok(Some(Value::Sent(_))) | Err(Conflict))
        })
    }

    pub fn identity(&self, identity: &Identity) -> Result<Option<Value<'a>>, Problem> {
        let mut rest = identity.sources();
        while let Some((source, rivals)) = rest.split_first() {
            if let Some(value) = self.undisputed(source, rivals)? {
                return Ok(Some(value));
            }
            rest = rivals;
        }
        Ok(None)
    }

    /// The value of `source`, which the later sides of its `or` must not contradict.
    pub fn undisputed(
        &self,
        source: &Source,
        rivals: &[Source],
    ) -> Result<Option<Value<'a>>, Problem> {
        let Some(value) = self.source(source)? else { return Ok(None) };
        if is_chosen_freely(source) && matches!(value, Value::Sent(_)) {
            for rival in rivals.iter().filter(|rival| is_chosen_freely(rival)) {
                if matches!(self.source(rival)?, Some(other @ Value::Sent(_)) if other != value) {
                    return Err(bad_request(format!("{source} and {rival} differ.")));
                }
            }
        }
        Ok(Some(value))
    }

    /// The cost that the request names, if it names one.
    pub fn cost(&self, from: &Identity) -> Result<Option<u64>, Problem> {
        let Some(Value::Verified(text) | Value::Sent(text)) = self.identity(from)? else {
            return Ok(None);
        };
        // However many digits follow, it stays just above every capacity.
        let append = |cost: u64, &byte: &u8| {
            Some((cost * 10 + u64::from(char::from(byte).to_digit(10)?)).min(Rate::MAX_AMOUNT + 1))
        };
        match text.iter().try_fold(0, append) {
            None | Some(0) => {
                Err(bad_request(format!("{} must be a positive integer.", from.spelt_out())))
            }
            cost => Ok(cost),
        }
    }

    /// `None` if it is absent or empty.
    pub fn source(&self, source: &Source) -> Result<Option<Value<'a>>, Problem> {
        let value = match source {
            Source::Ip => return Ok(Some(Value::Address)),
            Source::Global => return Ok(Some(Value::Verified(Cow::default()))),
            Source::Route => return Ok(Some(Value::Verified(self.route_name().as_bytes().into()))),
            Source::Method => Some(in_lower_case(self.facts.method().as_str())),
            Source::Host => self.facts.host().map(path::bare_host).map(in_lower_case),
            Source::Path => Some(Value::Sent(path::canonical(self.path()))),
            Source::Segment(name) => self.segment(name).map(path::into_bytes).map(Value::Sent),
            _ => self.facts.read(source).map_err(|Conflict| ambiguous(source))?,
        };
        Ok(value.filter(|value| !value.is_empty()))
    }

    fn path(&self) -> &'a str {
        self.routing.resolved_path().unwrap_or(self.facts.path())
    }

    /// Here and in `segment` the lenient reading comes first: it is the same for every spelling.
    fn route_name(&self) -> &'a str {
        let rank = self.routing.lenient.or(self.routing.literal);
        rank.and_then(|rank| self.policy.routes().get(rank.route)).map_or("", |route| &route.name)
    }

    fn segment(&self, name: &str) -> Option<Cow<'a, str>> {
        let place = |parts: &[Part]| parts.iter().position(|part| part.name() == Some(name));
        let lenient = self.pattern(self.routing.lenient);
        if let Some(place) = lenient.and_then(|pattern| place(&pattern.lenient_parts)) {
            return Lenient::new(self.path()).into_segment(place);
        }
        let place = place(&self.pattern(self.routing.literal)?.parts)?;
        let segment = path::literal_segments(self.path()).nth(place)?;
        Some(path::decode(path::without_parameters(segment)))
    }

    fn pattern(&self, rank: Option<Rank>) -> Option<&'a Pattern> {
        let Rank { route, pattern } = rank?;
        self.policy.routes().get(route)?.patterns.get(pattern)
    }
}

/// The client that has these values, at this address.
pub(super) fn digest(values: &[Value], address: IpAddr) -> Digest {
    let address = octets(address);
    Digest::of(values.iter().map(|value| match value {
        Value::Address => (kind::ADDRESS, address.as_slice()),
        Value::Verified(text) => (kind::VERIFIED, &**text),
        Value::Sent(text) => (kind::SENT, &**text),
    }))
}

fn octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

/// Whether an upstream might take it for the identity, in place of another side of an `or`.
fn is_chosen_freely(source: &Source) -> bool {
    source.is_client_sent() || matches!(source, Source::Segment(_))
}

fn is_in_preflights(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "host" | "origin" | "referer" | "user-agent")
        || ["accept", "access-control-", "sec-"].iter().any(|start| name.starts_with(start))
}

fn in_lower_case(text: &str) -> Value<'_> {
    Value::Sent(match text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => text.as_bytes().to_ascii_lowercase().into(),
        false => text.as_bytes().into(),
    })
}

pub(super) fn ambiguous(source: &Source) -> Problem {
    bad_request(match source {
        Source::Body(_) => format!("The request must have a single, plain value for {source}."),
        _ => format!("The request has two different values for {source}."),
    })
}

fn bad_request(detail: String) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, detail)
}

fn unidentified(identity: &Identity) -> Problem {
    let detail = format!("The request needs a value for {}.", identity.spelt_out());
    let challenge = identity.sources().iter().find_map(|source| match source {
        Source::Bearer | Source::Claim(_) => Some("Bearer realm=\"api\""),
        Source::Basic => Some("Basic realm=\"api\""),
        _ => None,
    });
    // A 401 must name a scheme, and none is registered for a key in a header, query or cookie.
    let challenge = HeaderValue::from_static(challenge.unwrap_or("ApiKey realm=\"api\""));
    Problem::new(StatusCode::UNAUTHORIZED, detail).with_header(WWW_AUTHENTICATE, challenge)
}
