//! Forks: streams that begin with the records of another, without a copy of them.

use serde::{Deserialize, Serialize};

use crate::{Entry, Offset, StreamId, StreamInfo, StreamRef, StreamSettings};

/// How many streams a fork's inherited records may come from. A fork of a fork adds one only if it
/// takes some of that fork's own records.
pub const MAX_FORK_ANCESTORS: usize = 4_096;

/// Creates `stream` as a fork of `source`. The fork has the records that the source retains below
/// an offset, at the same offsets.
#[derive(Clone, Debug, PartialEq)]
pub struct ForkStream {
    pub source: StreamRef,
    /// If this is set, the call fails unless the source has this id.
    pub source_id: Option<StreamId>,
    pub stream: StreamRef,
    /// The fork inherits the records below this offset, and by default all of them. A close is
    /// never inherited.
    pub before: Option<Offset>,
    /// The fork's settings. If they have no content type, the fork gets that of its source.
    pub settings: StreamSettings,
    /// Entries to append to the fork in the same commit, if any.
    pub entries: Vec<Entry>,
}

impl ForkStream {
    /// A fork with no settings and no batch of its own.
    pub fn new(source: StreamRef, stream: StreamRef, before: Option<Offset>) -> ForkStream {
        let (source_id, settings, entries) = Default::default();
        ForkStream { source, source_id, stream, before, settings, entries }
    }
}

/// A stream, and the streams that wrote the records which it inherited as a fork.
#[derive(Clone, Debug, PartialEq)]
pub struct Ancestry {
    pub info: StreamInfo,
    /// Whether the stream has been deleted, though forks of it remain. `info` then describes it as
    /// it last was.
    pub deleted: bool,
    /// The streams that wrote the inherited records, in the order of those records.
    pub ancestors: Vec<Ancestor>,
}

/// A stream that wrote some of a fork's inherited records. Its records begin where those of the
/// previous ancestor end, and stop below the offset `before`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ancestor {
    pub stream_id: StreamId,
    pub before: Offset,
}
