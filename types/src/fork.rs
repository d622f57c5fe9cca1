//! Forks: streams that begin with the records of another, without a copy of them.

use serde::{Deserialize, Serialize};

use crate::{Entry, Offset, StreamId, StreamInfo, StreamRef, StreamSettings};

/// How many streams a fork's inherited records may come from. A fork of a fork adds one only if it
/// takes some of that fork's own records.
pub const MAX_FORK_ANCESTORS: usize = 4_096;

/// Creates `stream` with the records that `source` retains below an offset, at the same offsets.
#[derive(Clone, Debug, PartialEq)]
pub struct ForkStream {
    pub source: StreamRef,
    /// Fails if the source's name no longer means this stream.
    pub source_id: Option<StreamId>,
    pub stream: StreamRef,
    /// By default the source's end. A close record is never inherited.
    pub before: Option<Offset>,
    /// Without a content type, the fork has that of its source.
    pub settings: StreamSettings,
    /// The first batch of the fork's own, if there are any.
    pub entries: Vec<Entry>,
}

impl ForkStream {
    /// A fork with no settings and no batch of its own.
    pub fn new(source: StreamRef, stream: StreamRef, before: Option<Offset>) -> ForkStream {
        let (source_id, settings, entries) = Default::default();
        ForkStream { source, source_id, stream, before, settings, entries }
    }
}

/// A stream, and the streams that wrote the records which it inherited.
#[derive(Clone, Debug, PartialEq)]
pub struct Ancestry {
    pub info: StreamInfo,
    /// The stream is gone, though forks of it remain. `info` is then what it last was.
    pub deleted: bool,
    /// They are in the order of their records.
    pub ancestors: Vec<Ancestor>,
}

/// The stream that wrote a fork's records from the end of the ancestor before it, up to `before`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ancestor {
    pub stream_id: StreamId,
    pub before: Offset,
}
