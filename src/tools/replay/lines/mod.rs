//! Turns one line of an access log into the request that it records.
//!
//! Text stays bytes, since logs are not always UTF-8, and is borrowed unless it had escapes.

mod caddy;
mod combined;
mod json;
mod own;
mod traefik;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::net::IpAddr;

use smallvec::SmallVec;

use crate::clock::{Micros, Span};

pub type Text<'a> = Cow<'a, [u8]>;

/// Names, in whatever case the log has them, and values.
pub type Headers<'a> = SmallVec<[(Text<'a>, Text<'a>); 2]>;

/// A request, as far as a log knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// When it arrived.
    pub at: Micros,
    pub ip: IpAddr,
    pub method: Text<'a>,
    /// May have a port.
    pub host: Option<Text<'a>>,
    /// The path and the query. Starts with `/`.
    pub target: Text<'a>,
    pub user: Option<Text<'a>>,
    pub status: u16,
    /// Of the response.
    pub bytes: u64,
    pub duration: Option<Span>,
    pub headers: Headers<'a>,
}

/// What a sound line holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "a box would be an allocation for each line")]
pub enum Line<'a> {
    Request(Entry<'a>),
    /// A connection that asked for no path, a message of the server's own, or a blank line.
    NoRequest,
}

/// The format of a log, and so the reader of its lines.
#[derive(Clone, Debug)]
pub enum Format {
    /// The common format too, which is this one cut short.
    Combined(combined::Calendar),
    Tollgate,
    Caddy,
    Traefik,
}

impl Format {
    /// For a message about a log in none of them.
    pub const KNOWN: &str =
        "the common and combined formats, and the JSON of tollgate, Caddy and Traefik";

    /// The format of which this is an access line. A server's other messages tell nothing, so
    /// after `None` it is worth trying the next line.
    pub fn detect(line: &[u8]) -> Option<Self> {
        let mut json = [Self::Tollgate, Self::Caddy, Self::Traefik].into_iter();
        json.find(|format| matches!(format.clone().parse(line), Some(Line::Request(_)))).or_else(
            || {
                let mut calendar = combined::Calendar::default();
                combined::parse(trimmed(line), &mut calendar, false)
                    .map(|_| Self::Combined(calendar))
            },
        )
    }

    /// `None` if the line cannot be read. It may still have its line ending.
    pub fn parse<'a>(&mut self, line: &'a [u8]) -> Option<Line<'a>> {
        self.skim(line, true)
    }

    /// As [`parse`](Self::parse), but it may save time by leaving out headers that nobody needs.
    pub(super) fn skim<'a>(&mut self, line: &'a [u8], needs_headers: bool) -> Option<Line<'a>> {
        let line = trimmed(line);
        match self {
            _ if line.is_empty() => Some(Line::NoRequest),
            Self::Combined(calendar) => combined::parse(line, calendar, needs_headers),
            Self::Tollgate => own::parse(line),
            Self::Caddy => caddy::parse(line),
            Self::Traefik => traefik::parse(line),
        }
    }
}

fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

impl<'a> Entry<'a> {
    /// Sorts out what a server logs as a request but is none, and takes an absolute target apart.
    fn into_line(mut self) -> Line<'a> {
        let in_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        if !self.method.first().is_some_and(u8::is_ascii_alphabetic)
            || !self.method.iter().all(in_token)
        {
            return Line::NoRequest;
        }
        if !self.target.starts_with(b"/") {
            let Some(uri) =
                http::Uri::try_from(&*self.target).ok().filter(|uri| uri.scheme().is_some())
            else {
                return Line::NoRequest;
            };
            let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            self.target = [uri.path(), &query].concat().into_bytes().into();
            self.host = uri.host().map(|host| host.as_bytes().to_vec().into());
        }
        Line::Request(self)
    }
}

/// An address without its zone, and IPv4 as such where a dual-stack socket mapped it.
fn address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?;
    let address: IpAddr = text.parse().ok().or_else(|| text.split_once('%')?.0.parse().ok())?;
    Some(address.to_canonical())
}

/// Servers write a dash or nothing for a value that they do not have.
fn present(text: Text<'_>) -> Option<Text<'_>> {
    (!matches!(&*text, b"" | b"-")).then_some(text)
}

fn micros(time: jiff::Timestamp) -> Option<Micros> {
    u64::try_from(time.as_microsecond()).ok().map(Micros)
}
