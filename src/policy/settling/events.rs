//! Picks the data out of a stream of server-sent events, and keeps none of it.

use memchr::memchr2;

use super::json::{BOM, JsonReader};

const DATA: &[u8] = b"data:";

#[derive(Debug, Default)]
pub(super) struct EventReader {
    line: Line,
    /// A line feed now would belong to the line that has just ended.
    after_return: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Line {
    #[default]
    Empty,
    /// So many bytes of `data:`, and nothing else yet.
    Begun(usize),
    Data,
    Other,
}

impl EventReader {
    /// Gives `json` each event's data as a text of its own.
    pub fn read(&mut self, mut chunk: &[u8], json: &mut JsonReader) {
        while let Some((&byte, rest)) = chunk.split_first() {
            let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
            match (byte, self.line) {
                (b'\n', _) if after_return => {}
                (b'\r' | b'\n', line) => {
                    match line {
                        Line::Empty => json.restart(),
                        Line::Data => json.read(b"\n"),
                        Line::Begun(_) | Line::Other => {}
                    }
                    self.line = Line::Empty;
                }
                (_, Line::Empty) if BOM.contains(&byte) => {}
                (_, Line::Empty) => self.line = Line::after(0, byte),
                (_, Line::Begun(matched)) => self.line = Line::after(matched, byte),
                (_, line) => {
                    let end = memchr2(b'\r', b'\n', chunk).unwrap_or(chunk.len());
                    let text;
                    (text, chunk) = chunk.split_at(end);
                    if line == Line::Data {
                        json.read(text);
                    }
                    continue;
                }
            }
            chunk = rest;
        }
    }
}

impl Line {
    fn after(matched: usize, byte: u8) -> Self {
        match DATA.get(matched) == Some(&byte) {
            true if matched + 1 == DATA.len() => Self::Data,
            true => Self::Begun(matched + 1),
            false => Self::Other,
        }
    }
}
