//! One log: its format, what it holds, and its records in the order of its lines.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use http::HeaderName;
use http::header::{AUTHORIZATION, COOKIE};
use indicatif::ProgressBar;
use memchr::memchr;

use super::lines::{Entry, Format, Line};
use super::record::{Record, Wanted, header_of};
use super::words::printable;
use super::{ReplayError, Report};
use crate::clock::Micros;
use crate::policy::Source;

/// In bytes. A longer line is unreadable.
const MAX_LINE: usize = 256 << 10;
/// So much of a log's start tells its format and its fields.
const SAMPLE: u64 = 512 << 10;
const MAX_SHOWN: usize = 300;
const GZIP: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Log {
    pub name: String,
    /// The earliest time in its first lines.
    pub starts: Micros,
    /// The time of the last that was read.
    pub latest: Micros,
    format: Format,
    fields: Fields,
    input: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    lines: u64,
    unreadable: u64,
    first_unreadable: Option<u64>,
    without_request: u64,
}

/// What a log's first lines have, of the fields that depend on how its server is set up.
#[derive(Default)]
struct Fields {
    headers: HashSet<HeaderName>,
    host: bool,
    user: bool,
    duration: bool,
}

impl Fields {
    fn note(&mut self, entry: &Entry) {
        self.headers
            .extend(entry.headers.iter().flat_map(|(name, _)| HeaderName::from_bytes(name)));
        self.host |= entry.host.is_some();
        self.user |= entry.user.is_some();
        self.duration |= entry.duration.is_some();
    }
}

pub(super) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { printable(&path.to_string_lossy()) }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

impl Log {
    /// Without the empty ones.
    pub fn open_all(paths: &[PathBuf], progress: &ProgressBar) -> Result<Vec<Self>, ReplayError> {
        let (mut logs, mut seen) = (Vec::new(), HashSet::new());
        for path in paths {
            if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                return Err(ReplayError::Twice(name(path)));
            }
            let opened = open(path, progress).and_then(|input| peek(input, SAMPLE));
            let (sample, input) =
                opened.map_err(|cause| ReplayError::Read { log: name(path), cause })?;
            logs.extend(Self::new(name(path), &sample, input)?);
        }
        Ok(logs)
    }

    fn new(name: String, sample: &[u8], input: Box<dyn Read>) -> Result<Option<Self>, ReplayError> {
        let lines = || sample.split(|&byte| byte == b'\n');
        // All but the first line would pass for extra fields.
        if !sample.contains(&b'\n') && sample.trim_ascii().contains(&b'\r') {
            return Err(ReplayError::LineEnds(name));
        }
        let Some(mut format) = lines().find_map(Format::detect) else {
            let mut texts = lines().map(String::from_utf8_lossy);
            let is_blank = |line: &str| line.trim_start_matches('\u{feff}').trim().is_empty();
            return match texts.find(|line| !is_blank(line)) {
                None if (sample.len() as u64) < SAMPLE => Ok(None),
                first => {
                    let line: String = first.unwrap_or_default().chars().take(MAX_SHOWN).collect();
                    Err(ReplayError::Format { log: name, line: printable(line.trim_end()) })
                }
            };
        };
        let (mut fields, mut starts) = (Fields::default(), None::<Micros>);
        for line in lines() {
            if let Some(Line::Request(entry)) = format.parse(line) {
                fields.note(&entry);
                starts = Some(starts.map_or(entry.at, |starts| starts.min(entry.at)));
            }
        }
        let starts = starts.unwrap_or_default();
        Ok(Some(Self {
            name,
            starts,
            latest: starts,
            format,
            fields,
            input: BufReader::with_capacity(64 << 10, input),
            line: Vec::new(),
            lines: 0,
            unreadable: 0,
            first_unreadable: None,
            without_request: 0,
        }))
    }

    /// Whether a request that had this source would show it here.
    pub fn has(&self, source: &Source) -> bool {
        let is_logged = |name: HeaderName| {
            let is_redacted = name == COOKIE || name == AUTHORIZATION;
            matches!(self.format, Format::Caddy) && !is_redacted
                || self.fields.headers.contains(&name)
        };
        match source {
            Source::Claim(_) | Source::Body(_) => false,
            Source::Query(_) => !matches!(self.format, Format::Tollgate),
            Source::Host => self.fields.host,
            Source::Basic if self.fields.user || matches!(self.format, Format::Combined(_)) => true,
            _ => header_of(source).is_none_or(is_logged),
        }
    }

    pub fn has_durations(&self) -> bool {
        self.fields.duration
    }

    pub fn next(&mut self, wanted: &Wanted) -> Result<Option<Record>, ReplayError> {
        loop {
            let read = self.read_line();
            if read.map_err(|cause| ReplayError::Read { log: self.name.clone(), cause })? == 0 {
                return Ok(None);
            }
            self.lines += 1;
            let line = Some(&self.line).filter(|line| line.len() <= MAX_LINE);
            match line.and_then(|line| self.format.skim(line, wanted.has_headers())) {
                Some(Line::Request(entry)) => {
                    if let Some(record) = Record::new(&entry, wanted) {
                        return Ok(Some(record));
                    }
                }
                Some(Line::NoRequest) => {
                    self.without_request += u64::from(!self.line.trim_ascii().is_empty());
                    continue;
                }
                None => {}
            }
            self.unreadable += 1;
            self.first_unreadable.get_or_insert(self.lines);
        }
    }

    /// Keeps one byte more than a line may have, and skips the rest.
    fn read_line(&mut self) -> io::Result<usize> {
        self.line.clear();
        // Nearly every line is in the buffer whole, where this finds its end much sooner.
        if let Some(end) = memchr(b'\n', self.input.buffer()) {
            self.line.extend_from_slice(&self.input.buffer()[..=end]);
            self.input.consume(self.line.len());
            return Ok(self.line.len());
        }
        let read = (&mut self.input).take(MAX_LINE as u64 + 1).read_until(b'\n', &mut self.line)?;
        if read > MAX_LINE && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        Ok(read)
    }

    pub fn account(&self, report: &mut Report) {
        if let Some(line) = self.first_unreadable.filter(|_| report.unreadable == 0) {
            report.notes.push(format!("The first unreadable line is {}:{line}.", self.name));
        }
        report.unreadable += self.unreadable;
        report.without_request += self.without_request;
    }
}

fn open(path: &Path, progress: &ProgressBar) -> io::Result<Box<dyn Read>> {
    let input: Box<dyn Read> = match is_stdin(path) {
        true => Box::new(progress.wrap_read(io::stdin())),
        false => Box::new(progress.wrap_read(File::open(path)?)),
    };
    let (magic, input) = peek(input, GZIP.len() as u64)?;
    Ok(if magic == GZIP { Box::new(MultiGzDecoder::new(input)) } else { input })
}

/// The start of `input`, and the whole of it.
fn peek(mut input: Box<dyn Read>, length: u64) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    (&mut input).take(length).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}
