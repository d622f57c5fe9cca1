//! A live read as server-sent events. Whenever it ends without `streamClosed`, the client
//! reconnects from its last offset, and is told the cause then.

use std::sync::Arc;

use anabranch_types::Result;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};

use super::call::Call;
use super::chunks::{Chunk, Chunks};
use super::content::{self, Format};
use super::events::Events;
use super::headers;
use super::live_reads::Place;
use crate::app::App;
use crate::http::live::{self, Framing, Render, Step};

pub fn respond(call: &Call, chunks: Chunks, first: Chunk, cursor: u64) -> Response {
    let Call { app, caller, stream, .. } = call;
    let (position, format) = (first.next, first.format());
    // The protocol's own tests demand the bare media type. So the charset is named only for a
    // stream whose creator named one too.
    let names_charset = content::type_of(&first.info).to_ascii_lowercase().contains("charset=");
    let bare_type = (!names_charset).then_some([(CONTENT_TYPE, Framing::Events.media_type())]);
    let place =
        Place { namespace: caller.namespace.clone(), stream: stream.clone(), position, format };
    let reads = Box::new(Reads { app: app.clone(), place, first: Some(Box::new((first, chunks))) });
    let updates = stream::unfold(reads, |mut reads| async { Some((reads.next().await, reads)) });
    let body = EventsBody { cursor: cursor.to_string(), unsent: None, is_over: false };
    let encoding = (format == Format::Binary).then_some([(headers::SSE_ENCODING, "base64")]);
    (bare_type, encoding, live::respond(app, Some(caller.pass().clone()), updates.boxed(), body))
        .into_response()
}

/// The reads of one reader.
struct Reads {
    app: App,
    place: Place,
    /// What the reader's own token has read. The reads after it are shared, and check none.
    first: Option<Box<(Chunk, Chunks)>>,
}

impl Reads {
    async fn next(&mut self) -> Result<Arc<Events>> {
        let events = if let Some(first) = self.first.take() {
            let (chunk, mut chunks) = *first;
            Arc::new(Box::pin(Events::of(chunk, &mut chunks, self.app.options.keepalive)).await?)
        } else {
            self.app.live_reads.after(&self.place).await?
        };
        self.place.position = events.next;
        Ok(events)
    }
}

struct EventsBody {
    cursor: String,
    unsent: Option<Arc<Events>>,
    is_over: bool,
}

impl Render for EventsBody {
    type Update = Arc<Events>;

    fn framing(&self) -> Framing {
        Framing::Events
    }

    /// The protocol has no event for a failure, so the response just ends.
    fn accept(&mut self, update: Result<Arc<Events>>) {
        self.unsent = update.ok();
        self.is_over = self.unsent.as_ref().is_none_or(|events| events.next.is_final);
    }

    fn next_step(&mut self) -> Step {
        match self.unsent.take() {
            Some(events) => Step::Send(events.with_cursor(&self.cursor)),
            None if self.is_over => Step::End,
            None => Step::Wait,
        }
    }
}
