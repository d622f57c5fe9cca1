use bytes::Bytes;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::{Entries, JobId, Name, Offset, SaveConsumer, StreamId, StreamRef};

/// One batch for one stream. It lands whole or not at all.
#[derive(Clone, Debug, PartialEq)]
pub struct Append {
    pub stream: StreamRef,
    /// Refuses the batch if the name no longer means this stream.
    pub stream_id: Option<StreamId>,
    pub entries: Entries,
    /// With an identity, a resend is never stored twice.
    pub producer: Option<BatchIdentity>,
    /// Refuses the batch unless this is the stream's next offset.
    pub expected_offset: Option<Offset>,
    /// Saves a consumer's position in the same commit, or refuses the batch.
    pub save: Option<Box<SaveConsumer>>,
    /// Once a batch is refused, its session refuses every later batch of the same lane, so
    /// nothing that was pipelined lands behind a hole. 0 is no lane.
    pub lane: u64,
    pub options: Option<Box<AppendOptions>>,
}

impl Append {
    pub fn new(stream: StreamRef, entries: impl Into<Entries>) -> Append {
        Append {
            stream,
            stream_id: None,
            entries: entries.into(),
            producer: None,
            expected_offset: None,
            save: None,
            lane: 0,
            options: None,
        }
    }
}

/// What few appends need. Like every refusal, those here spare the resend of a batch that landed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppendOptions {
    /// Refuses the batch rather than create its stream.
    pub must_exist: bool,
    /// Refuses the batch if its stream was created with another media type.
    pub content_type: Option<SmolStr>,
    /// Refuses the batch unless this sorts, byte by byte, after every order key that the stream
    /// has taken.
    pub order_key: Option<Bytes>,
    /// A newer attempt fences the earlier ones, but does not supersede their data.
    pub keep_earlier_attempts: bool,
    /// Unless it is 0, refuses the batch as not found if its stream was created with another tag.
    pub tag: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BatchIdentity {
    pub id: Name,
    /// A higher attempt fences the lower ones and supersedes their data.
    pub attempt: u32,
    /// Counts batches, from 0 in each attempt.
    pub sequence: u64,
    /// Stands in for the entries when batches are compared. For a producer whose bytes differ
    /// between resends, as they do under encryption with a fresh nonce.
    pub digest: Option<Bytes>,
}

/// The batch is on disk, at offsets `first..next`.
#[derive(Clone, Debug, PartialEq)]
pub struct Ack {
    pub stream_id: StreamId,
    pub first: Offset,
    pub next: Offset,
    /// It had landed before, and nothing was written now.
    pub duplicate: bool,
    /// One id for each job entry, in order.
    pub jobs: Vec<JobId>,
}

/// To carry on, a producer keeps its attempt and sends `next_sequence`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct GetProducer {
    pub stream: StreamRef,
    pub producer: Name,
}

/// Where a producer stands on a stream. To carry on, keep the attempt and send `next_sequence`.
/// To start over, send sequence 0 of the next attempt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProducerInfo {
    /// `None` if the stream does not exist.
    pub stream_id: Option<StreamId>,
    /// `None` if this producer has not written to it.
    pub attempt: Option<u32>,
    pub next_sequence: u64,
}
