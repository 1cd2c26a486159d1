//! Matches field names as loosely as any upstream does, and gathers the values under one.

use crate::policy::Conflict;

/// What a key in a body is to the dotted name that is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation<'a> {
    Same,
    /// The key is an object on the way, and this is the rest of the name.
    Above(&'a str),
    /// The key makes the field a list or an object, as `email[]` does.
    Within,
    Other,
}

/// By way of upper case, since Go and Java also read `ſ` as `s`.
pub(super) fn fold(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// `wanted` is folded. `user[email]` is `user.email`.
pub(super) fn relate<'a>(key: &str, wanted: &'a str) -> Relation<'a> {
    let mut rest = wanted.chars();
    for letter in fold(key.trim()).filter(|&letter| letter != ']') {
        match (rest.next(), letter) {
            (None, '[') => return Relation::Within,
            (Some('.'), '[') => {}
            (Some(expected), _) if expected == letter => {}
            _ => return Relation::Other,
        }
    }
    match rest.as_str() {
        "" => Relation::Same,
        rest => rest.strip_prefix('.').map_or(Relation::Other, Relation::Above),
    }
}

/// The one value that a field has, wherever it appears.
#[derive(Default)]
pub(super) struct Found(Option<String>);

impl Found {
    pub fn add(&mut self, value: &str) -> Result<(), Conflict> {
        let value = value.trim().to_lowercase();
        match &self.0 {
            Some(first) if *first != value => return Err(Conflict),
            Some(_) => {}
            None => self.0 = Some(value),
        }
        Ok(())
    }

    /// Adds a form's pair, if it is the `wanted` field.
    pub fn add_pair(&mut self, wanted: &str, key: &str, value: &[u8]) -> Result<(), Conflict> {
        match relate(key, wanted) {
            Relation::Same => self.add(&String::from_utf8_lossy(value)),
            Relation::Within => Err(Conflict),
            Relation::Above(_) | Relation::Other => Ok(()),
        }
    }

    pub fn add_form(&mut self, wanted: &str, form: &[u8]) -> Result<(), Conflict> {
        form_urlencoded::parse(form)
            .try_for_each(|(key, value)| self.add_pair(wanted, &key, value.as_bytes()))
    }

    pub fn is_some(&self) -> bool {
        self.0.is_some()
    }

    pub fn into_value(self) -> Option<String> {
        self.0
    }
}
