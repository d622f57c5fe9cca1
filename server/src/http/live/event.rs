//! The framing of server-sent events.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::json::{escape_separators, write_on_one_line};

/// Readers skip a comment, so it serves as a heartbeat.
pub const EMPTY_COMMENT: &[u8] = b":\n\n";
/// Tells an `EventSource` how soon to reconnect.
pub const RETRY_IN_A_SECOND: &[u8] = b"retry: 1000\n\n";

/// One event, which is written to the end of a buffer field by field.
#[must_use = "a reader sees an event only once it has ended"]
pub struct Event<'a>(&'a mut Vec<u8>);

impl<'a> Event<'a> {
    /// An `EventSource` calls an event that has no name a `message`.
    pub fn begin(buffer: &'a mut Vec<u8>, name: Option<&str>) -> Event<'a> {
        if let Some(name) = name {
            buffer.extend_from_slice(b"event: ");
            buffer.extend_from_slice(name.as_bytes());
            buffer.push(b'\n');
        }
        Event(buffer)
    }

    /// Sets what a reader sends as `Last-Event-ID` when it reconnects.
    pub fn id(&mut self, id: impl Display) -> io::Result<()> {
        writeln!(self.0, "id: {id}")
    }

    /// Our JSON forms hold no line break, so nothing that a user wrote can start a field.
    pub fn json(&mut self, data: &impl Serialize) -> io::Result<()> {
        self.0.extend_from_slice(b"data: ");
        write_on_one_line(self.0, data)?;
        self.0.write_all(b"\n")
    }

    /// The same, for one of those forms that has been serialised already.
    pub fn written_json(&mut self, json: &[u8]) -> io::Result<()> {
        self.0.extend_from_slice(b"data: ");
        let start = self.0.len();
        self.0.extend_from_slice(json);
        escape_separators(self.0, start)?;
        self.0.write_all(b"\n")
    }

    /// Adds any text. Each line goes behind `data:`, whichever way it ends, so no text can end its
    /// event.
    pub fn text(&mut self, text: &str) {
        for line in text.split("\r\n").flat_map(|text| text.split(['\r', '\n'])) {
            self.line(&[line.as_bytes()]);
        }
    }

    /// Adds one line of data, made of `parts` that are known to hold no line break.
    pub fn line(&mut self, parts: &[&[u8]]) {
        // A reader drops one space after the colon.
        let starts_with_space = parts.iter().find_map(|part| part.first()) == Some(&b' ');
        self.0.extend_from_slice(if starts_with_space { b"data: " } else { b"data:" });
        for part in parts {
            self.0.extend_from_slice(part);
        }
        self.0.push(b'\n');
    }

    pub fn end(self) {
        self.0.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_end_its_event_or_lose_a_space() {
        let mut buffer = Vec::new();
        let mut event = Event::begin(&mut buffer, Some("data"));
        event.text("a\r\n\nevent: b\r c");
        event.end();
        assert_eq!(buffer, b"event: data\ndata:a\ndata:\ndata:event: b\ndata:  c\n\n");
    }
}
