use bytes::Bytes;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::{Entries, JobId, Name, Offset, SaveConsumer, StreamId, StreamRef};

/// A request to append one batch to one stream. The batch is stored whole or not at all.
#[derive(Clone, Debug, PartialEq)]
pub struct Append {
    pub stream: StreamRef,
    /// If this is set, the batch is refused unless the stream has this id. That guards against a
    /// stream that was deleted and created again.
    pub stream_id: Option<StreamId>,
    pub entries: Entries,
    /// The batch's producer, attempt and sequence. A batch that has them is stored only once,
    /// however often it is sent.
    pub producer: Option<BatchIdentity>,
    /// If this is set, the batch is refused unless this is the stream's next offset.
    pub expected_offset: Option<Offset>,
    /// A consumer's position to save in the same commit. If that save is refused, so is the batch.
    pub save: Option<Box<SaveConsumer>>,
    /// A number that groups the batches of an append session. Once a batch is refused, the session
    /// refuses every later batch with the same lane, so that a pipeline leaves no hole. 0 means no
    /// lane.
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

/// Conditions and options that few appends need. A resend of a batch that was stored is still
/// answered as a duplicate, even if `content_type` or `order_key` would refuse it now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppendOptions {
    /// Refuses the batch if its stream does not exist, instead of creating the stream.
    pub must_exist: bool,
    /// Refuses the batch if its stream was created with another media type.
    pub content_type: Option<SmolStr>,
    /// Refuses the batch unless this key sorts, byte by byte, after the order key of every earlier
    /// batch in the stream.
    pub order_key: Option<Bytes>,
    /// Lets a new attempt fence the producer's earlier attempts without superseding their data.
    pub keep_earlier_attempts: bool,
    /// Refuses the batch as not found, even if it is a resend, if its stream was created with a
    /// different tag. Nothing is checked if either tag is 0.
    pub tag: u32,
}

/// The producer and the numbers by which the server recognises a resend of a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchIdentity {
    /// The producer's id.
    pub id: Name,
    /// The producer's attempt. Once a higher attempt has written, the lower ones are refused and
    /// their data is superseded.
    pub attempt: u32,
    /// The batch's number, which counts from 0 in each attempt.
    pub sequence: u64,
    /// If this is set, a resend is compared by it and not by the entries. It is for a producer
    /// whose bytes differ between resends, as they do under encryption with a fresh nonce.
    pub digest: Option<Bytes>,
}

/// The acknowledgement of a batch, which means that the batch is on disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Ack {
    /// The id of the stream that holds the batch.
    pub stream_id: StreamId,
    /// The offset of the batch's first record.
    pub first: Offset,
    /// The offset just after the batch's last record.
    pub next: Offset,
    /// Whether the batch had been stored before, so that nothing was written now.
    pub duplicate: bool,
    /// The ids of the batch's jobs, in the order of their entries.
    pub jobs: Vec<JobId>,
}

/// Asks for a producer's current attempt and next sequence on one stream.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct GetProducer {
    pub stream: StreamRef,
    pub producer: Name,
}

/// How far a producer has come on a stream. To carry on, keep the attempt and send `next_sequence`.
/// To start over, send sequence 0 of the next attempt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProducerInfo {
    /// The stream's id, which is `None` if the stream does not exist.
    pub stream_id: Option<StreamId>,
    /// The producer's latest attempt, which is `None` if it has not written to the stream.
    pub attempt: Option<u32>,
    /// The sequence that the next batch of that attempt must have.
    pub next_sequence: u64,
}
