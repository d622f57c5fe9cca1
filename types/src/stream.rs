//! Calls on one stream, other than appends and follows.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    Entry, JobId, Name, Offset, Outcome, PageRequest, Record, Result, StreamRef, Timestamp,
};

/// A stream's id, which is never reused. It tells the stream from any earlier or later one of the
/// same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline, description = ""))]
pub struct StreamId(pub u64);

/// A stream's state, and the range of offsets that it retains.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamInfo {
    pub stream: StreamRef,
    /// The stream's id, which tells it from any earlier or later stream of the same name.
    pub id: StreamId,
    /// The oldest retained offset. The records below it have been trimmed.
    pub floor: Offset,
    /// The offset that the next record will get.
    pub next: Offset,
    pub state: StreamState,
    /// When the stream was created or last appended to.
    pub updated: Timestamp,
    pub settings: StreamSettings,
    /// When the stream's expiry will delete it, if it has one. An append or a read puts off an idle
    /// expiry.
    pub expires: Option<Timestamp>,
    /// Where the stream was forked from, if it is a fork.
    pub forked_from: Option<ForkOrigin>,
}

/// The stream that a fork was made from, which may have been deleted since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForkOrigin {
    pub stream: StreamRef,
    pub stream_id: StreamId,
    /// The offset of the fork's first record of its own.
    pub before: Offset,
}

/// The settings that are fixed when a stream is created. A stream that began with an append has the
/// defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamSettings {
    /// The content type that readers may expect of the payloads. It is enforced only on appends
    /// that name a content type in their options.
    pub content_type: Option<SmolStr>,
    /// When the stream is deleted. By default it never expires. The delete is put off while a
    /// consumer or a job still needs the stream.
    pub expiry: Option<Expiry>,
    /// A number of the creator's choice, or 0 for none. If the stream has a tag, an append that
    /// names another in its options is refused.
    pub tag: u32,
}

/// Says when a stream is deleted. The delete is put off while a consumer or a job still needs the
/// stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiry {
    /// The stream is deleted at this time.
    At(Timestamp),
    /// The stream is deleted after this long without an append or a read, unless someone is waiting
    /// on it.
    Idle(Duration),
}

/// Creates a stream with settings. A stream that exists is left as it is, unless it is empty and
/// exists only because a link named it.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateStream {
    pub stream: StreamRef,
    pub settings: StreamSettings,
    /// Entries to append as the stream's first batch, if any.
    pub entries: Vec<Entry>,
}

/// The answer to a request to create or fork a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Created {
    pub info: StreamInfo,
    /// Whether the stream already existed. If so, nothing was written, and its settings may differ
    /// from those in the request.
    pub existed: bool,
}

/// Whether a stream is still open and, if not, how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StreamState {
    Open,
    Completed,
    Failed,
    Cancelled,
}

impl StreamState {
    pub const ALL: [StreamState; 4] =
        [StreamState::Open, StreamState::Completed, StreamState::Failed, StreamState::Cancelled];

    /// Gives the variant's name in lower case, as the JSON API writes it.
    pub fn word(self) -> &'static str {
        match self {
            StreamState::Open => "open",
            StreamState::Completed => "completed",
            StreamState::Failed => "failed",
            StreamState::Cancelled => "cancelled",
        }
    }
}

impl From<&Outcome> for StreamState {
    fn from(outcome: &Outcome) -> StreamState {
        match outcome {
            Outcome::Completed(_) => StreamState::Completed,
            Outcome::Failed(_) => StreamState::Failed,
            Outcome::Cancelled => StreamState::Cancelled,
        }
    }
}

/// Names a stream.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct GetStream {
    pub stream: StreamRef,
}

/// Asks for a page of streams, in the order of their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListStreams {
    /// Lists only the streams whose names, written as `WORKFLOW/TOPIC`, start with this. The
    /// streams of jobs are left out unless it starts with `job:`.
    pub prefix: String,
    pub page: PageRequest,
}

/// Reads one page of one stream, without following its links.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub stream: StreamRef,
    /// If this is set, the call fails unless the stream has this id.
    pub stream_id: Option<StreamId>,
    /// The offset to start at, by default that of the oldest retained record. If it is past the
    /// stream's end, the page is empty.
    pub from: Option<Offset>,
    /// Starts this many data records before the end, or at the oldest record if there are fewer. A
    /// job's own records do not count. Give this in place of an offset.
    pub last: Option<u32>,
    /// Starts at the first record that was written at or after this time. Give this in place of an
    /// offset.
    pub since: Option<Timestamp>,
    /// The most records to give. The page may have fewer.
    pub limit: Option<u32>,
    /// How long to wait for the stream to exist and have a record to give. The call does not wait
    /// on a closed stream.
    pub wait: Duration,
}

impl Read {
    /// The first page, with no wait.
    pub fn new(stream: StreamRef) -> Read {
        let (from, last, since) = (None, None, None);
        Read { stream, stream_id: None, from, last, since, limit: None, wait: Duration::ZERO }
    }
}

/// One page of a stream's records, with the stream's state.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadPage {
    pub records: Vec<Record>,
    /// The offset at which to start the next read.
    pub next: Offset,
    pub info: StreamInfo,
}

/// Waits for a stream to close, and so for a workflow's or a job's result.
#[derive(Clone, Debug, PartialEq)]
pub struct AwaitOutcome {
    pub stream: StreamRef,
    /// If this is set, the call fails unless the stream has this id.
    pub stream_id: Option<StreamId>,
    /// How long to wait. If the stream still does not exist by then, the call fails as not found.
    pub wait: Duration,
}

/// The answer to a wait for a stream's outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Awaited {
    pub stream_id: StreamId,
    /// How the stream ended. It is `None` if the stream was still open when the wait ended.
    pub outcome: Option<Outcome>,
}

/// Closes a stream as cancelled. A stream that is already closed keeps its outcome.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    pub stream: StreamRef,
    /// Also cancels the streams and jobs that its retained records link, at any depth.
    #[serde(default)]
    pub cascade: bool,
    /// Refuses the whole cancel if it would close anything outside these workflows and queues. If
    /// the caller's token covers only part of the namespace, the server replaces this with that
    /// part, since only the commit knows what is linked.
    #[serde(skip)]
    pub within: Option<Reach>,
}

/// A set of a namespace's workflows and queues, such as those that a token covers. A job is in the
/// set if it is named as a workflow, if its queue is in the set, or if the stream that enqueued it
/// is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub workflows: Vec<Name>,
    pub workflow_prefixes: Vec<Name>,
    pub all_workflows: bool,
    pub queues: Vec<Name>,
    pub all_queues: bool,
}

impl Reach {
    /// How many jobs may lie between a job and the workflow or queue that it is reached through.
    pub const MAX_ANCESTORS: usize = 32;

    /// A job's stream is matched only by its exact name.
    pub fn names(&self, stream: &StreamRef) -> bool {
        let id = stream.workflow_id();
        let has_prefix = || self.workflow_prefixes.iter().any(|it| id.starts_with(it.as_str()));
        self.workflows.iter().any(|named| named.as_str() == id)
            || !stream.is_reserved() && (self.all_workflows || has_prefix())
    }

    pub fn has_queue(&self, queue: &Name) -> bool {
        self.all_queues || self.queues.contains(queue)
    }

    /// Whether all that `other` names is within this reach by name.
    pub fn includes(&self, other: &Reach) -> bool {
        let has_prefix_of = |id: &Name| {
            self.all_workflows || self.workflow_prefixes.iter().any(|it| id.starts_with(&**it))
        };
        let has_workflow = |id: &Name| StreamRef::workflow(id).is_ok_and(|it| self.names(&it));
        self.all_workflows >= other.all_workflows
            && self.all_queues >= other.all_queues
            && other.workflows.iter().all(has_workflow)
            && other.workflow_prefixes.iter().all(has_prefix_of)
            && other.queues.iter().all(|queue| self.has_queue(queue))
    }

    /// Whether `stream` is within this reach. For a job's stream, this walks up the job's
    /// ancestors: `job` gives a job's queue and the stream that enqueued it, or `None` if there is
    /// no such job.
    pub async fn covers<F>(&self, stream: &StreamRef, job: impl Fn(JobId) -> F) -> Result<bool>
    where
        F: Future<Output = Result<Option<(Name, Option<StreamRef>)>>>,
    {
        let mut stream = stream.clone();
        for _ in 0..=Reach::MAX_ANCESTORS {
            if self.names(&stream) {
                return Ok(true);
            }
            let Some(id) = stream.owner() else { break };
            let Some((queue, source)) = job(id).await? else { break };
            if self.has_queue(&queue) {
                return Ok(true);
            }
            let Some(source) = source else { break };
            stream = source;
        }
        Ok(false)
    }
}

/// What a cancel did.
#[derive(Clone, Debug, PartialEq)]
pub struct Cancelled {
    /// How many streams this call closed, those of jobs included.
    pub streams: u64,
    /// The state of the stream that was named, after the call.
    pub state: StreamState,
    /// How many open streams a cascade did not cancel. They were linked after it had checked the
    /// caller's rights, and those rights do not cover them.
    pub left: u64,
}

/// Drops a stream's records below the offset `before`. A close record always stays.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Trim {
    pub stream: StreamRef,
    /// If this is set, the call fails unless the stream has this id.
    pub stream_id: Option<StreamId>,
    pub before: Offset,
    /// Ignores consumers that have yet to read the records, and cancels the jobs that would stop
    /// the call.
    #[serde(default)]
    pub force: bool,
}

/// What a trim did.
#[derive(Clone, Debug, PartialEq)]
pub struct Trimmed {
    /// The oldest offset that the stream retains after the trim.
    pub floor: Offset,
    /// If the trim stopped short of the offset that was asked for, this says why.
    pub stopped_by: Option<String>,
}

/// Deletes a stream, with its consumers and its jobs' streams.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Delete {
    pub stream: StreamRef,
    /// If this is set, the call fails unless the stream has this id. A resend then cannot delete a
    /// newer stream of the same name.
    pub stream_id: Option<StreamId>,
    /// Ignores consumers that have yet to read the records, and cancels the jobs that would stop
    /// the call.
    #[serde(default)]
    pub force: bool,
}
