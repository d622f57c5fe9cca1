//! Calls on one stream, other than appends and follows.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    Entry, JobId, Name, Offset, Outcome, PageRequest, Record, Result, StreamRef, Timestamp,
};

/// Tells a stream from any earlier or later one of the same name. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline, description = ""))]
pub struct StreamId(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub struct StreamInfo {
    pub stream: StreamRef,
    pub id: StreamId,
    /// The oldest retained offset.
    pub floor: Offset,
    /// The offset that the next record will get.
    pub next: Offset,
    pub state: StreamState,
    /// When it was created or last appended to.
    pub updated: Timestamp,
    pub settings: StreamSettings,
    /// When its expiry will delete it, as things stand.
    pub expires: Option<Timestamp>,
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

/// Fixed when a stream is created. One that began with an append has the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamSettings {
    /// What readers may expect of the payloads. It binds only the appends that ask it to.
    pub content_type: Option<SmolStr>,
    pub expiry: Option<Expiry>,
    /// A mark of its creator's, or 0 for none. It too binds only the appends that ask it to.
    pub tag: u32,
}

/// When a stream is deleted. That is put off while a consumer or a job still needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiry {
    At(Timestamp),
    /// After this long without an append or a read, unless someone is waiting on the stream.
    Idle(Duration),
}

/// Creates a stream with settings, and with a first batch if there are entries. A stream that
/// exists is left as it is, unless it is only the empty target of a link.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateStream {
    pub stream: StreamRef,
    pub settings: StreamSettings,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Created {
    pub info: StreamInfo,
    /// Nothing was written, and the stream may have other settings.
    pub existed: bool,
}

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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct GetStream {
    pub stream: StreamRef,
}

/// Lists streams in the order of their names. The streams of jobs are left out, unless the prefix
/// starts with `job:`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListStreams {
    /// Of the written name, `WORKFLOW/TOPIC`.
    pub prefix: String,
    pub page: PageRequest,
}

/// Reads one page of one stream, without following its links.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub stream: StreamRef,
    /// Fails if the name no longer means this stream.
    pub stream_id: Option<StreamId>,
    /// By default the oldest retained record. Past the end, the page is empty.
    pub from: Option<Offset>,
    /// In place of `from`, starts at the first of the last so many data records, or at the oldest
    /// record if there are fewer. A job's own records do not count.
    pub last: Option<u32>,
    /// In place of `from`, starts at the first record that was written at or after this time.
    pub since: Option<Timestamp>,
    pub limit: Option<u32>,
    /// How long to wait for the stream to exist and have a record at `from`, unless it is closed.
    pub wait: Duration,
}

impl Read {
    /// The first page, with no wait.
    pub fn new(stream: StreamRef) -> Read {
        let (from, last, since) = (None, None, None);
        Read { stream, stream_id: None, from, last, since, limit: None, wait: Duration::ZERO }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadPage {
    pub records: Vec<Record>,
    /// Where to read on from.
    pub next: Offset,
    pub info: StreamInfo,
}

/// Waits for a stream to close, and so for a workflow's or a job's result.
#[derive(Clone, Debug, PartialEq)]
pub struct AwaitOutcome {
    pub stream: StreamRef,
    /// Fails if the name no longer means this stream.
    pub stream_id: Option<StreamId>,
    /// A stream that still does not exist after this long is not found.
    pub wait: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Awaited {
    pub stream_id: StreamId,
    /// `None` if it is still open.
    pub outcome: Option<Outcome>,
}

/// Closes a stream as cancelled. One that is closed already keeps its outcome.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    pub stream: StreamRef,
    /// Also cancels the streams and jobs that its retained records link, at any depth.
    #[serde(default)]
    pub cascade: bool,
    /// Refuses the whole cancel if it would close anything else. A server puts here what a
    /// narrowed token covers, since only the commit knows what is linked.
    #[serde(skip)]
    pub within: Option<Reach>,
}

/// Some of a namespace's workflows and queues. A job is within it by its own name, through its
/// queue, or through the stream that enqueued it.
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

#[derive(Clone, Debug, PartialEq)]
pub struct Cancelled {
    /// How many streams this call closed, those of jobs included.
    pub streams: u64,
    /// The state of the stream that was named, after the call.
    pub state: StreamState,
    /// How many open streams a cascade left as they were. They were linked after it had checked its
    /// rights, and lie beyond those.
    pub left: u64,
}

/// Drops the records below an offset. A close record always stays.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Trim {
    pub stream: StreamRef,
    /// Fails if the name no longer means this stream.
    pub stream_id: Option<StreamId>,
    pub before: Offset,
    /// Goes past consumers, and cancels the jobs in the way.
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trimmed {
    pub floor: Offset,
    /// Why the floor is lower than was asked.
    pub stopped_by: Option<String>,
}

/// Deletes a stream, with its consumers and its jobs' streams.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Delete {
    pub stream: StreamRef,
    /// Fails if the name no longer means this stream, which makes a resend safe.
    pub stream_id: Option<StreamId>,
    /// Goes past consumers, and cancels the jobs in the way.
    #[serde(default)]
    pub force: bool,
}
