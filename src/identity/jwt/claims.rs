//! A token's claims, laid out flat so that reading one allocates nothing.

use std::collections::VecDeque;
use std::fmt;

use serde_json::{Map, Value};

use crate::identity::texts::Texts;

/// Claims that count as verified.
#[derive(Default)]
pub struct Claims {
    /// Each claim's dotted name, followed by its values.
    texts: Texts,
    /// Outer claims first, so that one with a dot in its name hides a nested one.
    claims: Box<[Claim]>,
}

struct Claim {
    name: usize,
    values: u32,
    is_list: bool,
}

impl Claims {
    pub fn new(object: &Map<String, Value>) -> Self {
        let (mut texts, mut claims) = (Texts::default(), Vec::new());
        let mut objects = VecDeque::from([(String::new(), object)]);
        while let Some((prefix, object)) = objects.pop_front() {
            for (key, value) in object {
                let items = match value {
                    Value::Object(inner) => {
                        objects.push_back((format!("{prefix}{key}."), inner));
                        continue;
                    }
                    Value::Array(items) => items.as_slice(),
                    single => std::slice::from_ref(single),
                };
                let mut claim = Claim { name: texts.len(), values: 0, is_list: value.is_array() };
                texts.push(format!("{prefix}{key}").as_bytes());
                for item in items {
                    match item {
                        Value::String(text) => texts.push(text.as_bytes()),
                        Value::Number(_) | Value::Bool(_) => {
                            texts.push(item.to_string().as_bytes())
                        }
                        _ => continue,
                    }
                    claim.values += 1;
                }
                claims.push(claim);
            }
        }
        texts.shrink_to_fit();
        Self { texts, claims: claims.into() }
    }

    /// The value of a claim that is text, a number or a boolean.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        let claim = self.find(name).filter(|claim| !claim.is_list && claim.values == 1)?;
        Some(self.texts.get(claim.name + 1))
    }

    /// The elements of a claim that is a list, or else its one value.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &[u8]> + use<'_> {
        let numbers = |claim: &Claim| claim.name + 1..claim.name + 1 + claim.values as usize;
        self.find(name).map_or(0..0, numbers).map(|number| self.texts.get(number))
    }

    fn find(&self, name: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| self.texts.get(claim.name) == name.as_bytes())
    }

    pub(super) fn weight(&self) -> usize {
        self.texts.weight() + size_of_val(&*self.claims)
    }
}

impl fmt::Debug for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claims").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_go_into_objects_unless_a_claim_has_that_name() {
        let json = r#"{"a": {"b": "inner", "c": 7}, "a.b": "outer", "x.io/app": {"on": true},
                       "roles": ["r", null, "w"], "none": null}"#;
        let claims = Claims::new(&serde_json::from_str(json).unwrap());
        let get = |name| claims.get(name).map(|text| str::from_utf8(text).unwrap());
        assert_eq!(["a.b", "a.c", "x.io/app.on"].map(get), ["outer", "7", "true"].map(Some));
        assert_eq!(["a", "roles", "none", "z"].map(get), [None; 4]);
        assert_eq!(claims.all("roles").collect::<Vec<_>>(), [b"r", b"w"]);
    }
}
