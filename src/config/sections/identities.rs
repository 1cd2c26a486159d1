//! `identities`, and the `by` that names them.

use crate::config::reader::{Block, Names, Value, suggest};
use crate::policy::{Identity, Source, SourceError};

const KEYS: &[&str] = &["from", "secret"];

pub type Identities<'a> = Names<'a, Identity>;

pub fn read(top: Block<'_>) -> Identities<'_> {
    Names::read("identity", top, "identities", |key, value| {
        let name = key.written();
        if name.parse::<Source>().is_ok() {
            key.report(format!("`{name}` is a source already"), "give the identity another name");
        }
        let (from, secret) = if value.is_map() {
            let block = value.block(KEYS)?;
            let secret = block.get("secret").and_then(Value::boolean);
            (block.require("from")?, secret)
        } else {
            (value, None)
        };
        let mut identity = sources(from, None)?;
        identity.name = Some(name.into());
        identity.secret = secret.unwrap_or(true);
        Some(identity)
    })
}

/// One item of a limit's `by`.
pub fn by(value: Value<'_>, identities: &mut Identities<'_>) -> Option<Identity> {
    let text = value.text()?;
    let is_word = !text.contains(['.', ' ']) && text.parse::<Source>().is_err();
    match identities.contains(&text) || (is_word && !identities.is_complete()) {
        true => identities.find(value).cloned(),
        false => sources(value, Some(identities)),
    }
}

/// `identities` are those that could have been named in place of a source.
fn sources(value: Value<'_>, identities: Option<&Identities<'_>>) -> Option<Identity> {
    let error = match value.text()?.parse() {
        Ok(identity) => return Some(identity),
        Err(error) => error,
    };
    let fix = match &error {
        SourceError::Unknown(word) if identities.is_some_and(|known| known.contains(word)) => {
            "`or` joins sources, not identities; write its sources out".into()
        }
        SourceError::Unknown(word) if word.contains(',') => {
            "write several as a list: [ip, header.X-Api-Key]".into()
        }
        SourceError::Unknown(word) => {
            // `headers.X-Key` should be answered with `header.X-Key`.
            let name = word.split_once(['.', ':']).map_or("NAME", |(_, name)| name);
            let sources = Source::SPELLINGS.map(|source| source.replace("NAME", name));
            let known = sources.iter().map(String::as_str);
            let names = identities.into_iter().flat_map(Names::names).take(100);
            let fix = suggest(word, known.chain(names));
            if identities.is_some() {
                return value.refuse(format!("`{word}` is neither a source nor an identity"), fix);
            }
            fix
        }
        _ => String::new(),
    };
    value.refuse(error.to_string(), fix)
}
