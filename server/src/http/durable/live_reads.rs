//! The reads that live readers share. Readers at one place are owed the same events, so they share
//! one read and one rendering.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::SharedWaits;
use anabranch_types::{Backend, Error, ErrorKind, Name, Result, StreamRef};

use super::chunks::Chunks;
use super::content::Format;
use super::events::Events;
use super::position::Position;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub namespace: Name,
    pub stream: StreamRef,
    pub position: Position,
    pub format: Format,
}

pub struct LiveReads {
    /// It checks no token, so a reader must have read the stream with its own first.
    backend: Arc<dyn Backend>,
    /// How long one read waits for data.
    wait: Duration,
    reads: SharedWaits<Place, Result<Arc<Events>>>,
}

impl LiveReads {
    pub fn new(backend: Arc<dyn Backend>, wait: Duration) -> LiveReads {
        LiveReads { backend, wait, reads: SharedWaits::default() }
    }

    /// Waits for the events that take a reader on from `place`.
    pub async fn after(&self, place: &Place) -> Result<Arc<Events>> {
        self.reads.join(place, || read_after(self.backend.clone(), place.clone(), self.wait)).await
    }
}

async fn read_after(
    backend: Arc<dyn Backend>,
    place: Place,
    wait: Duration,
) -> Result<Arc<Events>> {
    let Place { namespace, stream, position, format } = place;
    let mut chunks = Chunks::new(backend, namespace, stream).after(position);
    loop {
        let chunk = chunks.next(wait).await?;
        // The format changes if a create takes over the empty target of a link.
        if chunk.format() != format {
            return Err(Error::new(ErrorKind::Conflict, "the stream's content type has changed"));
        }
        if chunk.next != position {
            return Events::of(chunk, &mut chunks, wait).await.map(Arc::new);
        }
    }
}
