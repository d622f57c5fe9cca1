//! The rows of a named consumer.

use anabranch_types::{Name, Offset, StreamId, StreamRef, Timestamp};
use serde::{Deserialize, Serialize};

use super::batch::Digest;

#[derive(Serialize, Deserialize)]
pub struct Consumer {
    pub root: StreamRef,
    pub name: Name,
    pub position: String,
    /// The digest of the position as the client wrote it, by which a repeated save is known.
    pub digest: Digest,
    pub cursors: Vec<Cursor>,
    pub version: u64,
    pub saved: Timestamp,
}

/// How far a follower has read one stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    pub stream: StreamRef,
    pub id: StreamId,
    pub next: Offset,
}

/// Keeps a stream from being trimmed past a consumer's cursor.
#[derive(Serialize, Deserialize)]
pub struct Pin {
    pub root: StreamRef,
    pub consumer: Name,
    pub offset: Offset,
}
