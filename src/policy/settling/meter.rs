//! Collects a formula's figures from one response, as it goes by.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use smallvec::{SmallVec, smallvec};

use super::events::EventReader;
use super::figure;
use super::formula::{Formula, Term};
use super::json::JsonReader;

/// Its size does not depend on the response's, nor its result on how the body is cut into chunks.
#[derive(Debug)]
pub struct Meter {
    formula: Arc<Formula>,
    reserved: u64,
    failed: bool,
    headers: SmallVec<[Option<u64>; 2]>,
    /// `None` for a WebSocket, whose traffic is no body.
    bytes: Option<u64>,
    json: Option<JsonReader>,
    /// Set if the JSON comes in server-sent events.
    events: Option<EventReader>,
}

impl Meter {
    pub(super) fn new(
        formula: &Arc<Formula>,
        reserved: u64,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Self {
        let json = formula.reads_json().then(|| JsonReader::new(Arc::clone(&formula.paths)));
        let mut meter = Self {
            formula: Arc::clone(formula),
            reserved,
            failed: status.as_u16() >= 400,
            headers: smallvec![None; formula.headers.len()],
            bytes: (status != StatusCode::SWITCHING_PROTOCOLS).then_some(0),
            events: (json.is_some() && is_event_stream(headers)).then(EventReader::default),
            json,
        };
        meter.fields(headers);
        meter
    }

    /// Whether nothing that follows the head is needed.
    pub(super) fn is_decided(&self) -> bool {
        let is_in = |&term: &Term| matches!(term, Term::Header(_)) && self.figure(term).is_some();
        self.formula.first_sum().iter().all(is_in)
    }

    pub fn reads_json(&self) -> bool {
        self.json.is_some()
    }

    /// Whether a header that it needs has not come yet.
    pub fn awaits_trailers(&self) -> bool {
        self.headers.contains(&None)
    }

    /// Takes headers or trailers. The last value of a name counts.
    pub fn fields(&mut self, fields: &HeaderMap) {
        for (name, known) in self.formula.headers.iter().zip(&mut self.headers) {
            let last = fields.get_all(name).iter().next_back();
            *known = last.and_then(|value| figure(value.as_bytes())).or(*known);
        }
    }

    pub fn data(&mut self, chunk: &[u8]) {
        self.unseen_data(chunk.len() as u64);
        match (&mut self.json, &mut self.events) {
            (Some(json), Some(events)) => events.read(chunk, json),
            (Some(json), None) => json.read(chunk),
            (None, _) => {}
        }
    }

    pub(super) fn unseen_data(&mut self, size: u64) {
        self.bytes = self.bytes.map(|bytes| bytes.saturating_add(size));
    }

    /// For a response that was read to its end.
    pub fn cost(&self) -> u64 {
        self.formula.evaluate(|term| self.figure(term)).unwrap_or(self.without_figure())
    }

    /// For one that was not. An early event's figure is then only a part of the cost, and must not
    /// earn a refund for a client that hangs up on purpose.
    pub fn cost_when_cut(&self) -> u64 {
        match self.reads_json() || self.awaits_trailers() {
            true => self.cost().max(self.without_figure()),
            false => self.cost(),
        }
    }

    fn without_figure(&self) -> u64 {
        if self.failed { 0 } else { self.reserved }
    }

    fn figure(&self, term: Term) -> Option<u64> {
        match term {
            Term::Header(index) => *self.headers.get(index)?,
            Term::Json(index) => self.json.as_ref()?.figure(index),
            Term::Bytes => self.bytes,
        }
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    const EVENT_STREAM: &[u8] = b"text/event-stream";
    let start =
        headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..EVENT_STREAM.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(EVENT_STREAM))
}
