//! The fields of a JSON, form or multipart body.
//!
//! What an upstream could read and this cannot is refused, never taken for a body without fields.

use std::convert::Infallible;
use std::fmt;

use bytes::Bytes;
use futures_util::{FutureExt as _, stream};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};

use super::json;
use super::name::{Found, fold};
use crate::policy::Conflict;
use crate::problem::Problem;

/// In these, ASCII is written as it is in UTF-8, and in no other way.
const CHARSETS: [&str; 4] = ["utf-8", "utf8", "us-ascii", "iso-8859-1"];

/// A body in each of the ways that it can be read: it may be JSON and a form at once.
#[derive(Default)]
pub struct Fields {
    json: Option<Bytes>,
    form: Option<Bytes>,
    parts: Option<Vec<(String, Bytes)>>,
}

impl Fields {
    /// Fails with 415 for a body that is not empty and cannot be read.
    pub fn parse(headers: &HeaderMap, body: &Bytes) -> Result<Self, Problem> {
        if body.is_empty() {
            return Ok(Self::default());
        }
        let mut encodings = headers.get_all(CONTENT_ENCODING).iter();
        if encodings.any(|name| !name.is_empty() && !is(name.as_bytes(), "identity")) {
            return Err(unreadable("The request's body must not have a content encoding."));
        }
        let content_type = content_type(headers)?;
        let is_kind = |kind| {
            content_type.split([';', ',', ' ', '\t']).take(1).any(|own| is(own.as_bytes(), kind))
        };

        let text = body.slice_ref(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body));
        let mut fields = Self::default();
        if json::is_valid(&text) {
            fields.json = Some(text);
        } else if text.trim_ascii_start().starts_with(b"{") {
            // A more forgiving parser would find fields in it, whatever its content type.
            return Err(unreadable("The request's body is not valid JSON."));
        }
        if is_kind("application/x-www-form-urlencoded") && !body.contains(&0) {
            fields.form = Some(body.clone());
        } else if is_kind("multipart/form-data") {
            // The whole body is here, so nothing is waited for.
            fields.parts = parts(content_type, body.clone()).now_or_never().flatten();
        }
        match fields {
            Self { json: None, form: None, parts: None } => {
                Err(unreadable("The request's body must be valid JSON, a form or multipart data."))
            }
            fields => Ok(fields),
        }
    }

    /// A field's value, trimmed and in lower case. A parameter of its name in `query` must agree.
    pub fn get(&self, name: &str, query: &str) -> Result<Option<String>, Conflict> {
        let dotted = fold(name).filter(|&letter| letter != ']');
        let wanted: String =
            dotted.map(|letter| if letter == '[' { '.' } else { letter }).collect();
        let mut found = Found::default();
        if let Some(json) = &self.json {
            json::search(json, &wanted, &mut found)?;
        }
        if let Some(form) = &self.form {
            found.add_form(&wanted, form)?;
        }
        for (key, value) in self.parts.iter().flatten() {
            found.add_pair(&wanted, key, value)?;
        }
        if found.is_some() {
            found.add_form(&wanted, query.as_bytes())?;
        }
        Ok(found.into_value())
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fields").finish_non_exhaustive()
    }
}

fn content_type(headers: &HeaderMap) -> Result<&str, Problem> {
    let mut lines = headers.get_all(CONTENT_TYPE).iter();
    let Some(first) = lines.next() else { return Ok("") };
    let text = first.to_str().ok().filter(|_| lines.all(|other| other == first));
    let text = text.ok_or_else(|| unreadable("The request's content type is not clear."))?;
    let values = |name| {
        let parameters = text.split(';').filter_map(|parameter| parameter.split_once('='));
        parameters.filter(move |(key, _)| is(key.as_bytes(), name)).map(|(_, value)| value)
    };
    let is_plain = |name: &str| {
        CHARSETS.iter().any(|plain| is(name.trim().trim_matches('"').as_bytes(), plain))
    };
    if !values("charset").all(is_plain) {
        return Err(unreadable("The request's body must be in UTF-8."));
    }
    match values("boundary").count() {
        0 | 1 => Ok(text),
        _ => Err(unreadable("The request's content type has two boundaries.")),
    }
}

async fn parts(content_type: &str, body: Bytes) -> Option<Vec<(String, Bytes)>> {
    let boundary = multer::parse_boundary(content_type).ok()?;
    let mut all = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut parts = Vec::new();
    while let Some(part) = all.next_field().await.ok()? {
        // Some servers decode base64 and quoted-printable, and would see another value.
        let encoding = part.headers().get("content-transfer-encoding");
        let is_plain = |name| ["binary", "8bit", "7bit"].iter().any(|plain| is(name, plain));
        if part.file_name().is_none() && encoding.is_some_and(|name| !is_plain(name.as_bytes())) {
            return None;
        }
        parts.push((part.name()?.to_owned(), part.bytes().await.ok()?));
    }
    Some(parts)
}

fn is(text: &[u8], word: &str) -> bool {
    text.trim_ascii().eq_ignore_ascii_case(word.as_bytes())
}

fn unreadable(detail: &'static str) -> Problem {
    Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORM: &str = "application/x-www-form-urlencoded";

    fn read(name: &str, content_type: &str, body: &str) -> String {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
        let Ok(fields) = Fields::parse(&headers, &Bytes::from(body.to_owned())) else {
            return "415".into();
        };
        fields.get(name, "").unwrap_or(Some("400".into())).unwrap_or("absent".into())
    }

    #[test]
    fn json_is_read_as_loosely_as_by_any_upstream() {
        for (body, value) in [
            (r#"{"USER": {"e\u006dail": " Al "}, "email": 1}"#, "al"),
            ("\u{feff}{\"uſer.email\": 1e2}", "100"),
            (r#"{"user": {"email": "a"}, "user": {"Email": "A"}}"#, "a"),
            (r#"{"user": {"email": "a"}, "user": {"email": null}}"#, "400"),
            (r#"{"user": {"email": ["a"]}}"#, "400"),
            (r#"{"user": {"email": {}}}"#, "400"),
            (r#"{"user": "a", "users": {"email": "a"}}"#, "absent"),
            (r#"{"user": {"email": "a"}} more"#, "415"),
            ("user.email=a", "415"),
            ("", "absent"),
        ] {
            assert_eq!(read("user.email", "text/plain", body), value, "{body}");
        }
        let deep = format!(r#"{{"x": {}{}, "a": 1}}"#, "[".repeat(200_000), "]".repeat(200_000));
        assert_eq!(read("a", "text/plain", &deep), "1");
        assert_eq!(read("a", "application/json; charset=utf-7", r#"{"a": "+AGE-"}"#), "415");
    }

    #[test]
    fn forms_nest_by_brackets() {
        for (body, value) in [
            ("a=1&User%5Bemail%5D=A+b", "a b"),
            ("user[email]=a&user.email=b", "400"),
            ("user[email][]=a", "400"),
            ("user[emails]=a&user=b", "absent"),
            (r#"{"user": {"email": "a"}, "x": "&user[email]=b&"}"#, "400"),
            (r#"{"user": {"email": "a"}, "x": NaN}"#, "415"),
        ] {
            assert_eq!(read("user.email", FORM, body), value, "{body}");
        }
    }

    #[test]
    fn multipart_is_read_whole_or_not_at_all() {
        let part = |name: &str, more: &str, value: &str| {
            format!(
                "--b\r\nContent-Disposition: form-data; name=\"{name}\"{more}\r\n\r\n{value}\r\n"
            )
        };
        let read = |body: String| read("email", "multipart/form-data; boundary=b", &body);
        let (first, end) =
            (part("file", "; filename=\"f\"", "\0") + &part("Email", "", "A"), "--b--");
        assert_eq!(read(first.clone() + end), "a");
        assert_eq!(read(first.clone() + &part("email", "", "b") + end), "400");
        assert_eq!(
            read(part("email", "\r\nContent-Transfer-Encoding: base64", "YQ==") + end),
            "415"
        );
        assert_eq!(read(first), "415");
    }
}
