//! Chunks as server-sent events: one for the data, and one that says where the reader now is.

use std::sync::OnceLock;
use std::time::Duration;

use anabranch_types::{Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;

use super::chunks::{Chunk, Chunks};
use super::content::{self, Format};
use super::position::Position;
use crate::http::live::Event;
use crate::json::in_ascii;

/// How much text may wait for the end of a character.
const MAX_HELD_BYTES: usize = 16 << 20;
/// A buffer of the exact size is allocated once, and becomes `Bytes` with no second allocation.
const CONTROL_FRAMING_BYTES: usize = "event: control\ndata:\n\n".len();

/// All that the readers of one chunk have in common.
pub struct Events {
    pub next: Position,
    /// The data event, or nothing if the chunk has no data.
    data: Vec<u8>,
    /// The control event's JSON, up to where the reader's own cursor goes.
    control: String,
    /// The first reader's cursor, and all that was rendered for it. Readers that connect at about
    /// the same time have the same cursor.
    rendered: OnceLock<(String, Bytes)>,
}

impl Events {
    /// Reads on from `chunk` if it ends inside a character, waiting up to `wait` for the rest.
    pub async fn of(mut chunk: Chunk, chunks: &mut Chunks, wait: Duration) -> Result<Events> {
        let (format, has_data) = (chunk.format(), !chunk.payloads.is_empty());
        let mut body = content::render(format, &chunk.payloads)?;
        // Events hold whole characters, and a writer that pipes bytes can cut one in two.
        while format == Format::Text && ends_inside_character(&body) && body.len() < MAX_HELD_BYTES
        {
            let reached = chunk.next;
            chunk = chunks.next(wait).await?;
            if chunk.next == reached {
                break;
            }
            body.extend(content::render(format, &chunk.payloads)?);
        }

        let (next, mut data) = (chunk.next, Vec::new());
        if format == Format::Json {
            // The response may name no charset, and some readers then assume Latin-1.
            body = in_ascii(body).map_err(|error| Error::corrupt(error.to_string()))?;
        }
        if has_data {
            write_data(&mut data, format, &body);
        }
        let caught_up = if chunk.is_up_to_date { r#","upToDate":true"# } else { "" };
        let control = format!(r#"{{"streamNextOffset":"{next}"{caught_up}"#);
        Ok(Events { next, data, control, rendered: OnceLock::new() })
    }

    /// The data event and its control event go out together, in one write.
    pub fn with_cursor(&self, cursor: &str) -> Bytes {
        match self.rendered.get_or_init(|| (cursor.into(), self.render(cursor))) {
            (first, rendered) if first == cursor => rendered.clone(),
            _ => self.render(cursor),
        }
    }

    fn render(&self, cursor: &str) -> Bytes {
        let (control, cursor) = (self.control.as_bytes(), cursor.as_bytes());
        let json: &[&[u8]] = if self.next.is_final {
            &[control, br#","streamClosed":true}"#]
        } else {
            &[control, br#","streamCursor":""#, cursor, br#""}"#]
        };
        let json_bytes: usize = json.iter().map(|part| part.len()).sum();
        let mut events = Vec::with_capacity(self.data.len() + json_bytes + CONTROL_FRAMING_BYTES);
        events.extend_from_slice(&self.data);
        let mut event = Event::begin(&mut events, Some("control"));
        event.line(json);
        event.end();
        events.into()
    }
}

fn ends_inside_character(text: &[u8]) -> bool {
    let is_cut = |start| str::from_utf8(&text[start..]).is_err_and(|it| it.error_len().is_none());
    (text.len().saturating_sub(3)..text.len()).any(is_cut)
}

fn write_data(buffer: &mut Vec<u8>, format: Format, body: &[u8]) {
    let mut event = Event::begin(buffer, Some("data"));
    match format {
        // JSON is rendered on one line.
        Format::Json => event.line(&[body]),
        Format::Binary => event.line(&[BASE64_STANDARD.encode(body).as_bytes()]),
        Format::Text => event.text(&String::from_utf8_lossy(body)),
    }
    event.end();
}

#[cfg(test)]
mod tests {
    use anabranch_types::StreamId;

    use super::*;

    #[test]
    fn readers_share_rendered_bytes_only_if_their_cursors_are_equal() {
        let next = Position::end(StreamId(1), 0, false);
        let control = r#"{"a":1"#.into();
        let events = Events { next, data: Vec::new(), control, rendered: OnceLock::new() };
        let [first, other, again] = ["7", "8", "7"].map(|cursor| events.with_cursor(cursor));
        assert_eq!(first.as_ptr(), again.as_ptr());
        assert_eq!(other, "event: control\ndata:{\"a\":1,\"streamCursor\":\"8\"}\n\n");
    }
}
