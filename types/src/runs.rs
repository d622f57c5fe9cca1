//! The lists and the search by which people find a run or a job.

use crate::{
    JobId, JobInfo, JobState, Name, QueueInfo, Reach, StreamId, StreamRef, StreamState, Timestamp,
    TwoWayPage, TwoWayRequest,
};

/// A run is a stream that is the top of its own view, and so no part of another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RunKind {
    /// A workflow's stream that no other stream has linked.
    Workflow,
    /// The stream of a job that no stream enqueued, once a worker has written to it.
    Job,
}

impl RunKind {
    pub const ALL: [RunKind; 2] = [RunKind::Workflow, RunKind::Job];

    pub fn of(stream: &StreamRef) -> RunKind {
        if stream.is_reserved() { RunKind::Job } else { RunKind::Workflow }
    }

    pub fn word(self) -> &'static str {
        match self {
            RunKind::Workflow => "workflow",
            RunKind::Job => "job",
        }
    }
}

/// Lists runs, the one that began last first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListRuns {
    /// Empty for every state.
    pub states: Vec<StreamState>,
    /// By default both kinds.
    pub kind: Option<RunKind>,
    pub page: TwoWayRequest,
    /// Lists only the workflows that this names, and the runs of jobs only if it has all queues. A
    /// server puts here what a narrowed token covers.
    pub within: Option<Reach>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunInfo {
    pub stream: StreamRef,
    pub id: StreamId,
    pub state: StreamState,
    /// When the stream was created, which for a job is when it was enqueued.
    pub started: Timestamp,
    /// When the stream was last appended to.
    pub updated: Timestamp,
    /// How many records the stream itself retains, without those of its children.
    pub records: u64,
    pub job: Option<RunJob>,
}

/// The job whose stream a run is.
#[derive(Clone, Debug, PartialEq)]
pub struct RunJob {
    pub id: JobId,
    pub queue: Name,
    pub state: JobState,
}

pub type RunList = TwoWayPage<RunInfo>;

/// Lists a queue's jobs, the one with the latest due time first. A job whose state or due time
/// changes between two pages can be missed, or come twice.
#[derive(Clone, Debug, PartialEq)]
pub struct ListRecentJobs {
    pub queue: Name,
    /// Empty for every state.
    pub states: Vec<JobState>,
    pub page: TwoWayRequest,
}

pub type JobList = TwoWayPage<JobInfo>;

/// Finds whatever a piece of text names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    /// The start of a workflow's id or of a queue's name, a job's id, or a unique key.
    pub text: String,
    /// The most matches of each kind. It is 20 by default, and at most 100.
    pub limit: Option<u32>,
    /// Finds only what this covers. A server puts here what a narrowed token covers.
    pub within: Option<Reach>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matches {
    /// One stream of each workflow whose id starts with the text, an exact match first. If the text
    /// has a slash, also each stream whose written name starts with it.
    pub workflows: Vec<RunInfo>,
    /// The job with that id, and each queue's job with that unique key.
    pub jobs: Vec<JobInfo>,
    /// The queues whose names start with the text.
    pub queues: Vec<QueueInfo>,
    /// Whether some matches were left out.
    pub more: bool,
}
