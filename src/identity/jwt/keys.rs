//! Keys that sign tokens, and the tokens that they are known to have signed.

use std::fmt;
use std::sync::Arc;

use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Rejection, Token};
use crate::limit::Digest;

/// The memory for tokens whose signature has been checked.
const CACHE_BYTES: u64 = 128 << 20;
const USUAL_TOKENS: usize = 100_000;
/// How many keys one token is tried against, so that a forgery cannot cost many checks.
const MAX_TRIED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("the secret is empty")]
    EmptySecret,
    #[error("this is a private key, and checking tokens takes the public one")]
    Private,
    #[error("it holds no RSA, EC or Ed25519 public key in PEM form")]
    NoPublicKey,
    #[error("it is not a JSON object with a list of `keys`")]
    NoKeySet,
    #[error("none of its keys can check a signature")]
    NoUsableKey,
}

/// Never changes. The cache goes with the keys, so no token outlives the key that signed it.
pub struct KeySet {
    keys: Vec<Key>,
    /// Equal for sets of the same keys.
    pub(super) fingerprint: Digest,
    /// By the whole token, so that no other can be mistaken for it.
    checked: Cache<Box<[u8]>, Arc<Token>, ByMemory>,
}

struct Key {
    id: Option<String>,
    /// The one algorithm that the key is published for. Without it, any of the key's family.
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

impl KeySet {
    fn new(keys: Vec<Key>, kind: u8, material: &[u8]) -> Self {
        let checked = Cache::with_weighter(USUAL_TOKENS, CACHE_BYTES, ByMemory);
        Self { keys, fingerprint: Digest::of([(kind, material)]), checked }
    }

    pub(super) fn empty() -> Self {
        Self::new(Vec::new(), 0, &[])
    }

    pub fn from_secret(secret: &str) -> Result<Self, KeyError> {
        let key = DecodingKey::from_secret(secret.as_bytes()).or(Err(KeyError::EmptySecret))?;
        Ok(Self::new(vec![Key { id: None, algorithm: None, key }], 1, secret.as_bytes()))
    }

    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        if pem.contains("PRIVATE KEY-----") {
            return Err(KeyError::Private);
        }
        let kinds = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let key = kinds.iter().find_map(|read| read(pem.as_bytes()).ok());
        let key = Key { id: None, algorithm: None, key: key.ok_or(KeyError::NoPublicKey)? };
        Ok(Self::new(vec![key], 2, pem.as_bytes()))
    }

    /// Leaves out keys for encryption and of unknown kinds. The result may have none.
    pub(super) fn parse_jwks(json: &[u8], is_public: bool) -> Result<Self, KeyError> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }
        let document: Document = serde_json::from_slice(json).or(Err(KeyError::NoKeySet))?;
        // A shared secret that anyone can fetch proves nothing.
        let is_sound = |key: &Key| !is_public || key.key.family() != AlgorithmFamily::Hmac;
        let keys = document.keys.iter().filter_map(Key::from_jwk).filter(is_sound).collect();
        let mut texts: Vec<_> = document.keys.iter().map(Value::to_string).collect();
        texts.sort_unstable();
        Ok(Self::new(keys, 3, texts.concat().as_bytes()))
    }

    pub fn from_jwks(json: &str) -> Result<Self, KeyError> {
        let set = Self::parse_jwks(json.as_bytes(), false)?;
        if set.is_empty() { Err(KeyError::NoUsableKey) } else { Ok(set) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn recall(&self, token: &[u8]) -> Option<Arc<Token>> {
        self.checked.get(token)
    }

    pub(super) fn remember(&self, text: &[u8], token: Arc<Token>) {
        self.checked.insert(text.into(), token);
    }

    /// The payload of a token that one of these keys has signed. Its claims are not judged.
    pub(super) fn open(&self, token: &[u8]) -> Result<Map<String, Value>, Rejection> {
        let header = jsonwebtoken::decode_header(token).or(Err(Rejection::Invalid))?;
        let mut signature_only = Validation::new(header.alg);
        signature_only.required_spec_claims.clear();
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        let may_be_meant =
            |key: &&Key| key.id.is_none() || header.kid.is_none() || key.id == header.kid;
        let keys = self.keys.iter().filter(may_be_meant).filter(|key| key.is_for(header.alg));
        let opened = keys
            .take(MAX_TRIED)
            .find_map(|key| jsonwebtoken::decode(token, &key.key, &signature_only).ok());
        let is_known = || self.keys.iter().any(|key| key.id.is_some() && key.id == header.kid);
        match opened {
            Some(opened) => Ok(opened.claims),
            None if is_known() => Err(Rejection::Invalid),
            None => Err(Rejection::UnknownKey),
        }
    }
}

impl Key {
    fn from_jwk(json: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(json).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        let algorithm = json.get("alg").map(Algorithm::deserialize).transpose().ok()?;
        let common = jwk.common;
        let signs = common.public_key_use.is_none_or(|usage| usage == PublicKeyUse::Signature)
            && common.key_operations.is_none_or(|all| all.contains(&KeyOperations::Verify));
        signs.then_some(Self { id: common.key_id, algorithm, key })
    }

    /// The key decides, never the token: a public key must not pass for a shared secret.
    fn is_for(&self, algorithm: Algorithm) -> bool {
        algorithm.family() == self.key.family() && self.algorithm.is_none_or(|own| own == algorithm)
    }
}

impl fmt::Debug for KeySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeySet").field("keys", &self.keys.len()).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Box<[u8]>, Arc<Token>> for ByMemory {
    fn weight(&self, text: &Box<[u8]>, token: &Arc<Token>) -> u64 {
        const ENTRY: usize = 64 + size_of::<Token>();
        (ENTRY + text.len() + token.claims.weight()) as u64
    }
}
