//! The lists and the search by which people find a run or a job.

use crate::{
    JobId, JobInfo, JobState, Name, QueueInfo, Reach, StreamId, StreamRef, StreamState, Timestamp,
    TwoWayPage, TwoWayRequest,
};

/// Whether a run is a workflow's or a job's. A run is a stream that is the root of its own view,
/// and not part of another stream's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RunKind {
    /// A workflow's stream that no other stream has linked.
    Workflow,
    /// The stream of a job that no stream enqueued, once a worker has written to it.
    Job,
}

impl RunKind {
    pub const ALL: [RunKind; 2] = [RunKind::Workflow, RunKind::Job];

    /// Gives the kind that this stream has if it is a run, going by its name alone.
    pub fn of(stream: &StreamRef) -> RunKind {
        if stream.is_reserved() { RunKind::Job } else { RunKind::Workflow }
    }

    /// Gives the variant's name in lower case, as the JSON API writes it.
    pub fn word(self) -> &'static str {
        match self {
            RunKind::Workflow => "workflow",
            RunKind::Job => "job",
        }
    }
}

/// Asks for a page of runs, newest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListRuns {
    /// The states to list. An empty list means every state.
    pub states: Vec<StreamState>,
    /// The kind of run to list. By default both kinds are listed.
    pub kind: Option<RunKind>,
    pub page: TwoWayRequest,
    /// Lists only the workflows that this names, and the runs of jobs only if it has all queues. If
    /// the caller's token covers only part of the namespace, the server replaces this with that
    /// part.
    pub within: Option<Reach>,
}

/// A summary of a run, which is a stream that is not part of another stream's view.
#[derive(Clone, Debug, PartialEq)]
pub struct RunInfo {
    pub stream: StreamRef,
    pub id: StreamId,
    /// Whether the run is open and, if not, how it ended. A dead job's run has failed.
    pub state: StreamState,
    /// When the stream was created, which for a job is when it was enqueued.
    pub started: Timestamp,
    /// When the stream was last appended to.
    pub updated: Timestamp,
    /// How many records the stream itself retains, without those of its children.
    pub records: u64,
    /// The job whose stream this is. A workflow's run has none.
    pub job: Option<RunJob>,
}

/// The job that a run's stream belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct RunJob {
    pub id: JobId,
    pub queue: Name,
    pub state: JobState,
    /// The unique key that the job was enqueued with, which often says whose run this is.
    pub unique: Option<Name>,
}

pub type RunList = TwoWayPage<RunInfo>;

/// Asks for a page of a queue's jobs, with the latest due time first. A job whose state or due time
/// changes between two pages can be missed, or come twice.
#[derive(Clone, Debug, PartialEq)]
pub struct ListRecentJobs {
    pub queue: Name,
    /// The states to list. An empty list means every state.
    pub states: Vec<JobState>,
    pub page: TwoWayRequest,
}

pub type JobList = TwoWayPage<JobInfo>;

/// Finds the workflows, jobs and queues that a piece of text names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    /// The start of a workflow's id or of a queue's name, a job's id, or a unique key.
    pub text: String,
    /// The most matches of each kind. It is 20 by default, and at most 100.
    pub limit: Option<u32>,
    /// Finds only what this covers. If the caller's token covers only part of the namespace, the
    /// server replaces this with that part.
    pub within: Option<Reach>,
}

/// What a search found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matches {
    /// One stream of each workflow whose id starts with the text, an exact match first. If the text
    /// has a slash, also each stream whose written name starts with it.
    pub workflows: Vec<RunInfo>,
    /// The job with that id, and each queue's job with that unique key.
    pub jobs: Vec<JobInfo>,
    /// The queues whose names start with the text.
    pub queues: Vec<QueueInfo>,
    /// Whether some matches were left out because of the limit.
    pub more: bool,
}
