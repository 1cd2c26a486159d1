//! `${VAR}` and `${VAR:-default}` in values.

use std::borrow::Cow;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VariableError {
    #[error("the environment variable {0} is not set")]
    Unset(String),
    #[error("`${{` does not start a variable here")]
    Malformed,
}

impl VariableError {
    pub fn fix(&self) -> String {
        match self {
            Self::Unset(name) => format!("set it, or give a default: ${{{name}:-default}}"),
            Self::Malformed => "write ${NAME} or ${NAME:-default}, or $${ for a literal ${".into(),
        }
    }
}

/// What a variable holds is never expanded again. As in a shell, an empty one takes its default.
pub fn expand(
    text: &str,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<Cow<'_, str>, VariableError> {
    if !text.contains("${") {
        return Ok(text.into());
    }
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or(VariableError::Malformed)?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(n, d)| (n, Some(d)));
        let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if name.is_empty() || !is_name || inside.contains("${") {
            return Err(VariableError::Malformed);
        }
        let value = lookup(name).filter(|value| !value.is_empty() || default.is_none());
        let value =
            value.as_deref().or(default).ok_or_else(|| VariableError::Unset(name.into()))?;
        expanded.extend([before, value]);
        rest = after;
    }
    Ok((expanded + rest).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_once() {
        let lookup = |name: &str| match name {
            "A" => Some("${B}: [x]".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        for (text, expected) in [
            ("<${A}>", Ok("<${B}: [x]>")),
            ("${B:-redis://cache:6379}", Ok("redis://cache:6379")),
            ("${EMPTY}${EMPTY:-d}", Ok("d")),
            ("$${A} $A $$", Ok("${A} $A $$")),
            ("${B}", Err(VariableError::Unset("B".into()))),
            ("${A", Err(VariableError::Malformed)),
            ("${B:-${A}}", Err(VariableError::Malformed)),
        ] {
            assert_eq!(expand(text, lookup), expected.map(Cow::from), "{text}");
        }
    }
}
