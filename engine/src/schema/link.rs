//! Links between streams, as rows and as a view takes them.

use std::time::Duration;

use anabranch_types::{Name, Offset, StreamId, StreamRef};
use serde::{Deserialize, Serialize};

use crate::clock::Stamp;

/// A row for each OPEN and job record, so that finding those does not take reading the stream.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub offset: Offset,
    pub stream: StreamRef,
    pub id: StreamId,
    /// Whether followers and cascades go on into the target.
    pub linked: bool,
    /// Whether the target is the stream of a job that this record enqueued.
    pub owns_job: bool,
    /// The offset that the link starts at. Format 1 kept it only in the record.
    pub from: Option<Offset>,
    /// The row outlives its record, since its target was live when a trim came to it.
    pub kept: Option<LinkTerms>,
}

/// An OPEN, or the record of a linked job.
pub struct Link {
    pub stream: StreamRef,
    pub id: StreamId,
    pub terms: LinkTerms,
}

#[derive(Serialize, Deserialize)]
pub struct LinkTerms {
    pub name: Name,
    pub from: Offset,
    pub patience: Option<Duration>,
    pub stamp: Stamp,
}

impl Reference {
    /// Whether an OPEN or a job record has such a row. Only a job's record at the start of its own
    /// stream has none. So that this needs only ids, a stream's link to itself there is left out too.
    pub fn is_needed(stream: StreamId, offset: Offset, target: StreamId) -> bool {
        (target, offset) != (stream, 0)
    }

    /// Whether a [backlink](super::keys::backlink) leads from the target to this row's stream. A job's
    /// own row names the record that enqueued it, so that record needs none.
    pub fn has_backlink(&self) -> bool {
        self.linked && !self.owns_job
    }
}
