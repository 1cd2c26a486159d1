//! A route's `match`: methods, a host and a path, as in `GET|PUT api.example.com/users/{id}`.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use http::Method;

use super::path::{Lenient, has_dot_segment};

/// The requests that one `match` stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: Box<str>,
    /// Empty for any method. With `GET` comes `HEAD`.
    pub(super) methods: Vec<Method>,
    /// In lower case. `*.example.com` is kept as `.example.com`.
    pub(super) host: Option<Box<str>>,
    pub(super) parts: Vec<Part>,
    /// The same path, as the lenient reading sees it.
    pub(super) lenient_parts: Vec<Part>,
}

/// What a pattern asks of one segment of the path, or of all that are left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Text(Box<str>),
    /// `{name}` or `*`: any segment but an empty one.
    Any(Option<Box<str>>),
    /// `text*`, which [`Part::Rest`] follows.
    Starting(Box<str>),
    /// Any number of segments, or none.
    Rest,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("a match needs a path that starts with `/`, as in `POST /login` or `example.com/*`")]
    NoPath,
    #[error("`{0}` is not an HTTP method; write methods in front, as in `GET|PUT /users`")]
    Method(String),
    #[error("`{0}` is not a host; write `example.com` or `*.example.com`, or start with `/`")]
    Host(String),
    #[error("a host matches on every port; leave out `:{0}`")]
    Port(String),
    #[error("a match has no scheme; start with the host or the path")]
    Scheme,
    #[error("a match sees only the path; leave out `{0}`")]
    Query(String),
    #[error("a path has no spaces; write one as `%20`, and several matches as a list")]
    Space,
    #[error("`{0}` can never match, since dot segments are resolved first")]
    DotSegment(String),
    #[error("`*` stands for a whole segment or ends the path, so `{0}` cannot be matched")]
    Wildcard(String),
    #[error("`{0}` is not a parameter; one is a whole segment with a plain name, like `{{id}}`")]
    Parameter(String),
    #[error("write the parameter `:{0}` as `{{{0}}}`")]
    ColonParameter(String),
    #[error("`{{{0}}}` is in this path twice")]
    RepeatedParameter(String),
    #[error("a path is not a regular expression; `{0}` would be matched as it is written")]
    Regex(String),
    #[error("a path can have at most {} segments", Pattern::MAX_SEGMENTS)]
    TooDeep,
}

/// HTTP's own methods, WebDAV's, and those of caches. Any other word is taken for a slip.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PROPFIND \
    PROPPATCH MKCOL MKCALENDAR COPY MOVE LOCK UNLOCK REPORT SEARCH ACL LINK UNLINK PURGE BAN";

impl Pattern {
    pub fn names_host(&self) -> bool {
        self.host.is_some()
    }

    pub const MAX_SEGMENTS: usize = 64;

    /// The names of its `{parameters}`.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(Part::name)
    }
}

impl Part {
    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Any(name) => name.as_deref(),
            _ => None,
        }
    }
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let text = text.trim();
        let (front, path) = text.split_once('/').ok_or(PatternError::NoPath)?;
        if front.ends_with(':') && path.starts_with('/') {
            return Err(PatternError::Scheme);
        }
        let (methods, host) = front.rsplit_once(char::is_whitespace).unwrap_or(("", front));
        let (methods, host, parts) =
            (parse_methods(methods)?, parse_host(host)?, parse_path(path)?);
        let pattern = Self {
            text: text.split_whitespace().collect::<Vec<_>>().join(" ").into(),
            methods,
            host,
            lenient_parts: read_leniently(&parts),
            parts,
        };
        let mut seen = Vec::new();
        for name in pattern.parameters() {
            if seen.contains(&name) {
                return Err(PatternError::RepeatedParameter(name.into()));
            }
            seen.push(name);
        }
        Ok(pattern)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

fn known_method(word: &str) -> Option<Method> {
    METHODS.split(' ').find(|known| known.eq_ignore_ascii_case(word))?.parse().ok()
}

fn parse_methods(text: &str) -> Result<Vec<Method>, PatternError> {
    if matches!(text.trim(), "" | "*") {
        return Ok(Vec::new());
    }
    let words = text.split('|').map(str::trim);
    let mut methods = words
        .map(|word| known_method(word).ok_or_else(|| PatternError::Method(word.into())))
        .collect::<Result<Vec<_>, _>>()?;
    if methods.contains(&Method::GET) {
        methods.push(Method::HEAD);
    }
    Ok(methods)
}

fn parse_host(text: &str) -> Result<Option<Box<str>>, PatternError> {
    if matches!(text, "" | "*") {
        return Ok(None);
    }
    if let Some((_, port)) = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        return Err(PatternError::Port(port.into()));
    }
    let host = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| !label.is_empty() && label.chars().all(is_name_char);
    let is_name = host.strip_prefix("*.").unwrap_or(&host).split('.').all(is_label);
    let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_ipv6 = in_brackets.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    // `POST/login` lacks a space; it does not name a host.
    if !(is_name || is_ipv6) || known_method(text).is_some_and(|method| method == text) {
        return Err(PatternError::Host(text.into()));
    }
    Ok(Some(host.trim_start_matches('*').into()))
}

/// `path` is what follows the first slash.
fn parse_path(path: &str) -> Result<Vec<Part>, PatternError> {
    if let Some((_, query)) = path.find(['?', '#']).and_then(|at| path.split_at_checked(at)) {
        return Err(PatternError::Query(query.into()));
    }
    if path.contains(char::is_whitespace) {
        return Err(PatternError::Space);
    }
    if path.split(['/', '\\']).count() > Pattern::MAX_SEGMENTS {
        return Err(PatternError::TooDeep);
    }
    let mut parts = Vec::new();
    let mut segments = path.split('/').filter(|_| !path.is_empty()).peekable();
    while let Some(segment) = segments.next() {
        let is_last = segments.peek().is_none();
        match segment.strip_suffix('*').filter(|_| is_last) {
            Some("" | "*") => parts.push(Part::Rest),
            Some(".") => return Err(PatternError::Regex(segment.into())),
            Some(start) => parts.extend([Part::Starting(plain_text(start, segment)?), Part::Rest]),
            None => parts.push(parse_segment(segment)?),
        }
    }
    Ok(parts)
}

fn parse_segment(segment: &str) -> Result<Part, PatternError> {
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(is_name_char);
    let in_braces = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    if let Some(name) = in_braces.filter(is_name) {
        Ok(Part::Any(Some(name.into())))
    } else if let Some(name) = segment.strip_prefix(':').filter(is_name) {
        Err(PatternError::ColonParameter(name.into()))
    } else if segment == "*" {
        Ok(Part::Any(None))
    } else if has_dot_segment(segment) {
        Err(PatternError::DotSegment(segment.into()))
    } else {
        plain_text(segment, segment).map(Part::Text)
    }
}

fn plain_text(text: &str, segment: &str) -> Result<Box<str>, PatternError> {
    if text.contains(['{', '}', '<', '>']) {
        Err(PatternError::Parameter(segment.into()))
    } else if text.contains(['^', '|', '[', '\\']) || text.ends_with('$') || text.contains(".+") {
        Err(PatternError::Regex(segment.into()))
    } else if text.contains('*') {
        Err(PatternError::Wildcard(segment.into()))
    } else {
        Ok(text.into())
    }
}

fn read_leniently(written: &[Part]) -> Vec<Part> {
    let mut parts = Vec::new();
    for part in written {
        let (Part::Text(text) | Part::Starting(text)) = part else {
            parts.push(part.clone());
            continue;
        };
        let read = Lenient::new(text);
        let mut segments: Vec<Box<str>> = read.segments().map(Box::from).collect();
        let start = segments.pop_if(|_| matches!(part, Part::Starting(_)));
        parts.extend(segments.into_iter().map(Part::Text).chain(start.map(Part::Starting)));
    }
    parts
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_are_named() {
        for (text, message) in [
            ("login", "starts with `/`"),
            ("PSOT /login", "`PSOT` is not an HTTP method"),
            ("GET,PUT /a", "`GET|PUT /users`"),
            ("POST/login", "`POST` is not a host"),
            ("api.*.com/a", "is not a host"),
            ("example.com:8080/a", "leave out `:8080`"),
            ("https://example.com/a", "no scheme"),
            ("/a?b=1", "leave out `?b=1`"),
            ("/a /b", "no spaces"),
            ("/a/../b", "dot segments"),
            ("/a/**/b", "whole segment"),
            ("/*.json", "whole segment"),
            ("/a/{id}.json", "not a parameter"),
            ("/a/:id", "as `{id}`"),
            ("/{id}/{id}", "twice"),
            ("/a/.*", "regular expression"),
            (&"/a".repeat(65), "at most 64"),
        ] {
            let error = text.parse::<Pattern>().unwrap_err().to_string();
            assert!(error.contains(message), "{text}: {error}");
        }
    }
}
