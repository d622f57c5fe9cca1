//! A live read as server-sent events. Whenever it ends without `streamClosed`, the client
//! reconnects from its last offset, and is told the cause then.

use std::convert::Infallible;
use std::sync::Arc;

use anabranch_types::{Name, StreamRef};
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};

use super::content::Format;
use super::crowd::Crowds;
use super::events::Events;
use super::position::Position;
use super::read::{Chunk, Chunks};
use super::{Call, headers};
use crate::access::Pass;
use crate::http::{App, UNBUFFERED};

/// Proxies drop a silent connection, and only a write finds a client that has gone.
const HEARTBEAT: &[u8] = b":\n\n";

/// Readers at one place are owed the same events, so they share one read and one rendering.
#[derive(Default)]
pub struct LiveReads(Crowds<Place, Option<Arc<Events>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    namespace: Name,
    stream: StreamRef,
    position: Position,
    format: Format,
}

struct Feed {
    app: App,
    pass: Pass,
    place: Place,
    cursor: String,
    /// What the reader's own token has read. The reads after it are shared, and check none.
    first: Option<Box<(Chunk, Chunks)>>,
}

pub fn respond(call: Call, chunks: Chunks, first: Chunk, cursor: u64) -> Response {
    let Call { app, caller, stream, .. } = call;
    let (position, format) = (first.next, first.format());
    let place = Place { namespace: caller.namespace.clone(), stream, position, format };
    // With a token each, busy readers do not share one lock.
    let stopping = app.stopping.0.child_token();
    let pass = caller.into_pass();
    let lasts = pass.clone();
    let cut = async move { stopping.run_until_cancelled(lasts.expired()).await };
    let (cursor, first) = (cursor.to_string(), Some(Box::new((first, chunks))));
    let feed = Box::new(Feed { app, pass, place, cursor, first });
    let events = stream::unfold(feed, |mut feed| async { Some((feed.next().await?, feed)) });
    let body = Body::from_stream(events.take_until(cut).map(Ok::<_, Infallible>));
    let encoding = (format == Format::Binary).then_some([(headers::SSE_ENCODING, "base64")]);
    (encoding, [(CONTENT_TYPE, "text/event-stream")], UNBUFFERED, body).into_response()
}

impl Feed {
    /// A data event and its control event go out together, in one write.
    async fn next(&mut self) -> Option<Vec<u8>> {
        let events = if let Some(first) = self.first.take() {
            let (chunk, mut chunks) = *first;
            Arc::new(Box::pin(Events::of(chunk, &mut chunks, self.app.options.keepalive)).await?)
        } else if self.place.position.is_final {
            return None;
        } else {
            let read = || read_after(self.app.clone(), self.place.clone());
            let events = self.app.live_reads.0.join(&self.place, read).await?;
            if events.next == self.place.position {
                return Some(HEARTBEAT.into());
            }
            events
        };
        // The wait for the expiry does not notice a clock that jumps.
        self.pass.check_time().ok()?;
        self.place.position = events.next;
        Some(events.with_cursor(&self.cursor))
    }
}

async fn read_after(app: App, place: Place) -> Option<Arc<Events>> {
    let Place { namespace, stream, position, format } = place;
    let mut chunks = Chunks::new(app.access.backend.clone(), namespace, stream).after(position);
    let wait = app.options.keepalive;
    // The format changes if a create takes over the empty target of a link.
    let chunk = chunks.next(wait).await.ok().filter(|chunk| chunk.format() == format)?;
    Events::of(chunk, &mut chunks, wait).await.map(Arc::new)
}
