//! A live read as server-sent events. Whenever it ends without `streamClosed`, the client
//! reconnects from its last offset, and is told the cause then.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures::{StreamExt, stream};

use super::content::{self, Format};
use super::headers;
use super::position::Position;
use super::read::{Chunk, Reader};
use crate::http::App;

/// Proxies drop a silent connection, and only a write finds a client that has gone.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
const HEARTBEAT: &[u8] = b":\n\n";
/// Room for the names of both events, and for the control event's JSON.
const FRAMING_BYTES: usize = 160;
/// How much text may wait for the end of a character.
const MAX_HELD_BYTES: usize = 16 << 20;

struct Feed {
    reader: Reader,
    format: Format,
    cursor: u64,
    first: Option<Chunk>,
    sent: Option<Position>,
}

pub fn events(app: &App, reader: Reader, first: Chunk, cursor: u64) -> Response {
    let format = first.format();
    let feed = Box::new(Feed { reader, format, cursor, first: Some(first), sent: None });
    let events = stream::unfold(feed, |mut feed| async { Some((feed.next().await?, feed)) })
        // With a token each, busy readers do not share one lock.
        .take_until(app.stopping.0.child_token().cancelled_owned())
        .map(Ok::<_, Infallible>);
    let encoding = (format == Format::Binary).then_some([(headers::SSE_ENCODING, "base64")]);
    let kind = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache, no-store")];
    (encoding, kind, Body::from_stream(events)).into_response()
}

impl Feed {
    /// A data event and its control event go out together, in one write.
    async fn next(&mut self) -> Option<Vec<u8>> {
        if self.sent.is_some_and(|sent| sent.is_final) {
            return None;
        }
        let mut chunk = self.read().await?;
        if self.sent == Some(chunk.next) {
            return Some(HEARTBEAT.into());
        }
        let has_data = !chunk.payloads.is_empty();
        let mut body = content::render(self.format, &chunk.payloads).ok()?;
        // Events hold whole characters, and a writer that pipes bytes can cut one in two.
        while self.format == Format::Text
            && ends_inside_character(&body)
            && body.len() < MAX_HELD_BYTES
        {
            let reached = chunk.next;
            chunk = self.read().await?;
            if chunk.next == reached {
                break;
            }
            body.extend(content::render(self.format, &chunk.payloads).ok()?);
        }
        self.sent = Some(chunk.next);

        let mut events = Vec::with_capacity(body.len() + FRAMING_BYTES);
        if has_data {
            write_data(&mut events, self.format, &body);
        }
        write_control(&mut events, &chunk, self.cursor);
        Some(events)
    }

    async fn read(&mut self) -> Option<Chunk> {
        if let Some(first) = self.first.take() {
            return Some(first);
        }
        // The connection sends what it has, as do those of other readers, before any reads on.
        tokio::task::yield_now().await;
        // The format changes if a create takes over the empty target of a link.
        let chunk = self.reader.next(HEARTBEAT_INTERVAL).await.ok();
        chunk.filter(|chunk| chunk.format() == self.format)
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

fn write_control(events: &mut Vec<u8>, chunk: &Chunk, cursor: u64) {
    let next = chunk.next;
    let control = if next.is_final {
        format!(r#"{{"streamNextOffset":"{next}","upToDate":true,"streamClosed":true}}"#)
    } else {
        let caught_up = if chunk.is_up_to_date { r#","upToDate":true"# } else { "" };
        format!(r#"{{"streamNextOffset":"{next}","streamCursor":"{cursor}"{caught_up}}}"#)
    };
    events.extend_from_slice(b"event: control\ndata:");
    events.extend_from_slice(control.as_bytes());
    events.extend_from_slice(b"\n\n");
}
