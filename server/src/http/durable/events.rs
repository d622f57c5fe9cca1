//! Chunks as server-sent events: one for the data, and one that says where the reader now is.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::content::{self, Format};
use super::position::Position;
use super::read::{Chunk, Chunks};

/// How much text may wait for the end of a character.
const MAX_HELD_BYTES: usize = 16 << 20;

/// All that the readers of one chunk have in common.
pub struct Events {
    pub next: Position,
    /// Up to where the reader's own cursor goes.
    text: Vec<u8>,
}

impl Events {
    /// Reads on from `chunk` if it ends inside a character, waiting up to `wait` for the rest.
    pub async fn of(mut chunk: Chunk, chunks: &mut Chunks, wait: Duration) -> Option<Events> {
        let (format, has_data) = (chunk.format(), !chunk.payloads.is_empty());
        let mut body = content::render(format, &chunk.payloads).ok()?;
        // Events hold whole characters, and a writer that pipes bytes can cut one in two.
        while format == Format::Text && ends_inside_character(&body) && body.len() < MAX_HELD_BYTES
        {
            let reached = chunk.next;
            chunk = chunks.next(wait).await.ok()?;
            if chunk.next == reached {
                break;
            }
            body.extend(content::render(format, &chunk.payloads).ok()?);
        }

        let (next, mut text) = (chunk.next, Vec::new());
        if has_data {
            write_data(&mut text, format, &body);
        }
        let caught_up = if chunk.is_up_to_date { r#","upToDate":true"# } else { "" };
        let control = format!(r#"{{"streamNextOffset":"{next}"{caught_up}"#);
        text.extend_from_slice(b"event: control\ndata:");
        text.extend_from_slice(control.as_bytes());
        Some(Events { next, text })
    }

    pub fn with_cursor(&self, cursor: &str) -> Vec<u8> {
        let parts: &[&[u8]] = if self.next.is_final {
            &[&self.text, b",\"streamClosed\":true}\n\n"]
        } else {
            &[&self.text, b",\"streamCursor\":\"", cursor.as_bytes(), b"\"}\n\n"]
        };
        parts.concat()
    }
}

fn ends_inside_character(text: &[u8]) -> bool {
    let is_cut = |start| str::from_utf8(&text[start..]).is_err_and(|it| it.error_len().is_none());
    (text.len().saturating_sub(3)..text.len()).any(is_cut)
}

/// Every line goes behind `data:`, whichever way it ends, so no payload can end its event.
fn write_data(events: &mut Vec<u8>, format: Format, body: &[u8]) {
    events.extend_from_slice(b"event: data");
    let mut write_line = |line: &[u8]| {
        // A reader drops one space after the colon.
        events.extend_from_slice(if line.starts_with(b" ") { b"\ndata: " } else { b"\ndata:" });
        events.extend_from_slice(line);
    };
    match format {
        // It is rendered on one line.
        Format::Json => write_line(body),
        Format::Binary => write_line(BASE64_STANDARD.encode(body).as_bytes()),
        Format::Text => String::from_utf8_lossy(body)
            .split("\r\n")
            .flat_map(|text| text.split(['\r', '\n']))
            .for_each(|line| write_line(line.as_bytes())),
    }
    events.extend_from_slice(b"\n\n");
}
