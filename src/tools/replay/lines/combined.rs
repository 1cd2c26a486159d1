//! The common and combined formats:
//! `[HOST] ADDRESS IDENT USER [TIME] "REQUEST" STATUS BYTES ["REFERER" "AGENT"] [anything]`.

use std::borrow::Cow;
use std::net::IpAddr;

use jiff::Timestamp;
use memchr::{memchr, memchr_iter, memchr2};

use super::{Entry, Headers, Line, Text, address, micros, present};
use crate::clock::{Micros, Span};

/// `01/Mar/2026:09:30:00 +0100`
type Stamp = [u8; 26];

/// Remembers when the last line's day began, so that most lines need no date arithmetic.
#[derive(Clone, Debug, Default)]
pub struct Calendar(Option<Day>);

#[derive(Clone, Debug)]
struct Day {
    date: [u8; 12],
    zone: [u8; 6],
    began: Micros,
}

impl Calendar {
    fn read(&mut self, stamp: &Stamp) -> Option<Micros> {
        let (date, rest) = stamp.split_first_chunk()?;
        let (time, zone) = rest.split_last_chunk()?;
        let &[h1, h2, b':', m1, m2, b':', s1, s2] = time else { return None };
        let (hour, minute, second) = (number(&[h1, h2])?, number(&[m1, m2])?, number(&[s1, s2])?);
        if hour > 23 || minute > 59 || second > 60 {
            return None;
        }
        let began = match &self.0 {
            Some(day) if day.date == *date && day.zone == *zone => day.began,
            _ => {
                let midnight = Timestamp::strptime("%d/%b/%Y: %z", [&date[..], zone].concat());
                let began = micros(midnight.ok()?)?;
                self.0.insert(Day { date: *date, zone: *zone, began }).began
            }
        };
        Some(began + Span::secs((hour * 60 + minute) * 60 + second))
    }
}

pub fn parse<'a>(line: &'a [u8], calendar: &mut Calendar, needs_headers: bool) -> Option<Line<'a>> {
    // A user's name can hold spaces and brackets but no bare quote, so it cannot fake this.
    let (head, rest) = memchr_iter(b'"', line).find_map(|quote| {
        let (head, rest) = line.split_at_checked(quote)?;
        Some((head.strip_suffix(b"] ")?, rest))
    })?;
    let (head, stamp) = head.split_last_chunk()?;
    let (host, ip, user) = origin(head.strip_suffix(b" [")?)?;
    let at = calendar.read(stamp)?;
    let (request, rest) = quoted(rest)?;
    let (status, rest) = word(rest);
    let (bytes, rest) = word(rest);
    let status = u16::try_from(number_or_dash(status)?).ok()?;
    let bytes = number_or_dash(bytes)?;

    let (method, request) = word(request.raw);
    let (target, version) = match memchr(b' ', request) {
        Some(space) => request.split_at_checked(space)?,
        None => (request, &[][..]),
    };
    if !version.is_empty() && !version.starts_with(b" HTTP/") {
        return Some(Line::NoRequest);
    }

    let entry = Entry {
        at,
        ip,
        method: method.into(),
        host: host.and_then(|host| present(host.into())),
        target: unescaped(target),
        // Apache writes an empty name as a pair of quotes.
        user: if matches!(user, b"-" | b"\"\"") { None } else { present(unescaped(user)) },
        status,
        bytes,
        duration: None,
        headers: if needs_headers { headers(rest) } else { Headers::new() },
    };
    Some(entry.into_line())
}

/// What the combined format adds to the common one.
fn headers(mut rest: &[u8]) -> Headers<'_> {
    let mut headers = Headers::new();
    for name in ["referer", "user-agent"] {
        let Some((value, after)) = quoted(rest) else { break };
        if let Some(value) = present(value.text()) {
            headers.push((name.as_bytes().into(), value));
        }
        rest = after;
    }
    headers
}

type Origin<'a> = (Option<&'a [u8]>, IpAddr, &'a [u8]);

/// The virtual host, the address and the user.
fn origin(head: &[u8]) -> Option<Origin<'_>> {
    let (mut first, mut rest) = word(head);
    // Behind a proxy Traefik writes all of X-Forwarded-For, where only the last is vouched for.
    while first.ends_with(b",") {
        (first, rest) = word(rest);
    }
    let (second, rest) = word(rest);
    // A virtual host can be an address too, so the second field decides.
    if second != b"-"
        && let Some(ip) = address(second)
    {
        return Some((Some(first), ip, word(rest).1));
    }
    Some((None, address(first)?, rest))
}

/// What comes before the first space, and what comes after it.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |&byte| byte == b' ');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

struct Quoted<'a> {
    raw: &'a [u8],
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    fn text(&self) -> Text<'a> {
        if self.has_escapes { unescaped(self.raw) } else { self.raw.into() }
    }
}

/// A field in quotes, and what follows its space.
fn quoted(text: &[u8]) -> Option<(Quoted<'_>, &[u8])> {
    let text = text.strip_prefix(b"\"")?;
    let (mut from, mut has_escapes) = (0, false);
    loop {
        let found = from + memchr2(b'"', b'\\', text.get(from..)?)?;
        match text.split_at_checked(found)? {
            (raw, [b'"', b' ', rest @ ..] | [b'"', rest @ ..]) if ends_field(text, found) => {
                return Some((Quoted { raw, has_escapes }, rest));
            }
            (_, [b'\\', ..]) => (from, has_escapes) = (found + 2, true),
            _ => from = found + 1,
        }
    }
}

/// Traefik escapes nothing, so a quote in the middle of a word is part of it.
fn ends_field(text: &[u8], quote: usize) -> bool {
    text.get(quote + 1).is_none_or(u8::is_ascii_whitespace)
}

/// Undoes nginx's `\x22`, and Apache's `\"`, `\\` and `\t`.
fn unescaped(text: &[u8]) -> Text<'_> {
    if memchr(b'\\', text).is_none() {
        return Cow::Borrowed(text);
    }
    let (mut plain, mut rest) = (Vec::with_capacity(text.len()), text);
    loop {
        let mut coded = [0];
        let (byte, after) = match rest {
            [] => return Cow::Owned(plain),
            [b'\\', b'x', high, low, after @ ..]
                if hex::decode_to_slice([*high, *low], &mut coded).is_ok() =>
            {
                (coded[0], after)
            }
            [b'\\', b't', after @ ..] => (b'\t', after),
            [b'\\', b'n', after @ ..] => (b'\n', after),
            [b'\\', b'r', after @ ..] => (b'\r', after),
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] | [byte, after @ ..] => (*byte, after),
        };
        plain.push(byte);
        rest = after;
    }
}

fn number_or_dash(text: &[u8]) -> Option<u64> {
    match text {
        [] => None,
        b"-" => Some(0),
        digits => number(digits),
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0_u64, |sum, &digit| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}
