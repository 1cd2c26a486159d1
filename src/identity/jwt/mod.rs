//! Verifies JSON Web Tokens, so that limits can count by their claims.
//!
//! A token that fails is no identity. Whether it gets an answer is the upstream's business.

mod claims;
mod keys;
mod published;

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Map, Value};

pub use claims::Claims;
pub use keys::{KeyError, KeySet};
pub use published::{Fetch, JwksUrl, Published};

use crate::clock::Micros;
use crate::policy::Identity;

/// How far the issuer's clock may be from ours.
const LEEWAY_SECS: f64 = 60.0;

#[derive(Debug)]
pub struct Jwt {
    pub keys: Keys,
    /// A token must name one of each, unless there are none.
    pub issuers: Vec<String>,
    pub audiences: Vec<String>,
    /// Where a request has its token.
    pub from: Identity,
}

#[derive(Clone, Debug)]
pub enum Keys {
    Fixed(Arc<KeySet>),
    Published(Arc<Published>),
}

/// A token with a good signature.
#[derive(Debug)]
pub struct Token {
    pub claims: Claims,
    valid: Range<Micros>,
}

/// Why a token is no identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Invalid,
    UnknownKey,
}

impl Jwt {
    /// Takes over the keys of the policy `before`, if they are the same, and else starts to fetch.
    pub(super) fn start(&mut self, before: Option<&Self>) -> Option<Fetch> {
        let kept = before.map(|before| &before.keys).filter(|old| match (old, &self.keys) {
            (Keys::Fixed(old), Keys::Fixed(new)) => old.fingerprint == new.fingerprint,
            (Keys::Published(old), Keys::Published(new)) => old.url == new.url,
            _ => false,
        });
        match (kept, &self.keys) {
            (Some(kept), _) => self.keys = kept.clone(),
            (None, Keys::Published(published)) => return Some(published.start()),
            (None, Keys::Fixed(_)) => {}
        }
        None
    }

    pub fn verify(&self, text: &[u8], now: Micros) -> Result<Arc<Token>, Rejection> {
        match &self.keys {
            Keys::Fixed(keys) => self.verify_with(keys, text, now),
            Keys::Published(published) => self.verify_with(&published.keys.load(), text, now),
        }
    }

    /// The fetch that may bring an unknown key, if one is due or under way.
    pub fn refetch(&self) -> Option<Fetch> {
        match &self.keys {
            Keys::Fixed(_) => None,
            Keys::Published(published) => published.demand(),
        }
    }

    fn verify_with(
        &self,
        keys: &KeySet,
        text: &[u8],
        now: Micros,
    ) -> Result<Arc<Token>, Rejection> {
        if let Some(token) = keys.recall(text) {
            return self.accept(token, now);
        }
        let token = Token::new(&keys.open(text)?).ok_or(Rejection::Invalid)?;
        // Only what is accepted is kept, so that bad tokens cannot push good ones out.
        self.accept(Arc::new(token), now).inspect(|token| keys.remember(text, Arc::clone(token)))
    }

    fn accept(&self, token: Arc<Token>, now: Micros) -> Result<Arc<Token>, Rejection> {
        let names_one = |claim, known: &[String]| {
            let is_known = |value| known.iter().any(|one| one.as_bytes() == value);
            known.is_empty() || token.claims.all(claim).any(is_known)
        };
        let holds = token.valid.contains(&now)
            && names_one("iss", &self.issuers)
            && names_one("aud", &self.audiences);
        if holds { Ok(token) } else { Err(Rejection::Invalid) }
    }
}

impl Token {
    /// `None` if `nbf` or `exp` is no number.
    fn new(payload: &Map<String, Value>) -> Option<Self> {
        let time = |claim, leeway: f64, absent| match payload.get(claim) {
            Some(seconds) => Some(Micros(((seconds.as_f64()? + leeway) * 1e6) as u64)),
            None => Some(Micros(absent)),
        };
        let valid = time("nbf", -LEEWAY_SECS, 0)?..time("exp", LEEWAY_SECS, u64::MAX)?;
        Some(Self { claims: Claims::new(payload), valid })
    }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{EncodingKey, Header};
    use serde_json::json;

    use super::*;

    fn verifier(secret: &str) -> Jwt {
        let keys = Keys::Fixed(Arc::new(KeySet::from_secret(secret).unwrap()));
        Jwt { keys, issuers: vec![], audiences: vec![], from: "bearer".parse().unwrap() }
    }

    fn sign(claims: Value) -> Vec<u8> {
        let key = EncodingKey::from_secret(b"one").unwrap();
        jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap().into_bytes()
    }

    #[test]
    fn a_remembered_token_is_valid_only_in_its_time() {
        let (jwt, token) = (verifier("one"), sign(json!({"nbf": 1000, "exp": 2000.5})));
        let holds = |second: u64| jwt.verify(&token, Micros(second * 1_000_000)).is_ok();
        assert_eq!([1500, 939, 940, 2060, 2061].map(holds), [true, false, true, true, false]);
        assert!(jwt.verify(&sign(json!({"exp": "never"})), Micros(0)).is_err());
    }

    #[test]
    fn a_reload_keeps_checked_tokens_for_as_long_as_their_key() {
        let (old, token) = (verifier("one"), sign(json!({"aud": "a"})));
        let checked = old.verify(&token, Micros(0)).unwrap();
        let after = |mut new: Jwt| {
            new.start(Some(&old));
            new.verify(&token, Micros(0))
        };
        assert!(Arc::ptr_eq(&checked, &after(verifier("one")).unwrap()));
        assert!(after(verifier("two")).is_err());
        assert!(after(Jwt { audiences: vec!["b".into()], ..verifier("one") }).is_err());
    }
}
