//! A live read as server-sent events. Whenever it ends without `streamClosed`, the client
//! reconnects from its last offset, and is told the cause then.

use std::convert::Infallible;
use std::time::Duration;

use anabranch_types::Result;
use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures::{StreamExt, stream};

use super::content::{self, Format};
use super::position::Position;
use super::read::{Chunk, Reader};
use super::{Reply, headers};
use crate::http::App;

/// Proxies drop a silent connection, and only a write finds a client that has gone.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
const HEARTBEAT: &[u8] = b":\n\n";
/// Room for the names of both events, and for the control event's JSON.
const FRAMING_BYTES: usize = 160;

struct Feed {
    reader: Reader,
    format: Format,
    cursor: u64,
    sent: Position,
}

pub fn events(app: &App, reader: Reader, first: &Chunk, cursor: u64) -> Reply {
    let format = first.format();
    let rest = stream::unfold(Feed { reader, format, cursor, sent: first.next }, Feed::next);
    let events = stream::iter([encode(first, cursor)?])
        .chain(rest)
        .take_until(app.stopping.0.clone().cancelled_owned())
        .map(Ok::<_, Infallible>);
    let encoding = (format == Format::Binary).then_some([(headers::SSE_ENCODING, "base64")]);
    let kind = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache, no-store")];
    Ok((encoding, kind, Body::from_stream(events)).into_response())
}

impl Feed {
    async fn next(mut self) -> Option<(Vec<u8>, Feed)> {
        if self.sent.is_final {
            return None;
        }
        // The format changes if a create takes over the empty target of a link.
        let chunk = self.reader.next(HEARTBEAT_INTERVAL).await.ok();
        let chunk = chunk.filter(|chunk| chunk.format() == self.format)?;
        if chunk.next == self.sent {
            return Some((HEARTBEAT.into(), self));
        }
        Some((encode(&chunk, self.cursor).ok()?, Feed { sent: chunk.next, ..self }))
    }
}

/// A data event and its control event go out together, in one write.
fn encode(chunk: &Chunk, cursor: u64) -> Result<Vec<u8>> {
    let data = match (chunk.format(), content::render(chunk.format(), &chunk.payloads)?) {
        (Format::Binary, bytes) => BASE64_STANDARD.encode(bytes).into_bytes(),
        (_, text) => text,
    };
    let mut events = Vec::with_capacity(data.len() + FRAMING_BYTES);
    if !chunk.payloads.is_empty() {
        write_event(&mut events, "data", &data);
    }
    let next = chunk.next;
    let control = if next.is_final {
        format!(r#"{{"streamNextOffset":"{next}","upToDate":true,"streamClosed":true}}"#)
    } else {
        let caught_up = if chunk.is_up_to_date { r#","upToDate":true"# } else { "" };
        format!(r#"{{"streamNextOffset":"{next}","streamCursor":"{cursor}"{caught_up}}}"#)
    };
    write_event(&mut events, "control", control.as_bytes());
    Ok(events)
}

/// Every line goes behind `data:`, whichever way it ends, so no payload can end its event.
fn write_event(events: &mut Vec<u8>, name: &str, data: &[u8]) {
    events.extend_from_slice(b"event: ");
    events.extend_from_slice(name.as_bytes());
    for line in
        String::from_utf8_lossy(data).split("\r\n").flat_map(|text| text.split(['\r', '\n']))
    {
        // A reader drops one space after the colon.
        events.extend_from_slice(if line.starts_with(' ') { b"\ndata: " } else { b"\ndata:" });
        events.extend_from_slice(line.as_bytes());
    }
    events.extend_from_slice(b"\n\n");
}
