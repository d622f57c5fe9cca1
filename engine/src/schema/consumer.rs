//! The rows of a named consumer.

use anabranch_types::{Name, Offset, StreamId, StreamRef, Timestamp};
use bytes::Bytes;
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
    /// The key of the view's state at its position, which is stored as long as the consumer is there.
    pub checkpoint: Option<Bytes>,
    pub max_depth: Option<u32>,
}

/// How far a follower has read one stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    pub stream: StreamRef,
    pub id: StreamId,
    pub next: Offset,
}

/// Keeps a stream from being trimmed past a consumer's cursor.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pin {
    pub root: StreamRef,
    pub consumer: Name,
    pub offset: Offset,
}

/// The first record of a stream that a consumer needs. No row has one, since it follows from the pins.
#[derive(Clone)]
pub struct Hold {
    pub pin: Pin,
    /// Whether the consumer has the stream open there, or has yet to come to it.
    pub is_open: bool,
}
