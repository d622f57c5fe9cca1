//! A job's row. Every index of jobs follows from it.

use std::time::Duration;

use anabranch_types::{JobId, JobState, Name, Offset, StreamId, StreamRef, Timestamp};
use serde::{Deserialize, Serialize};

use super::address::Address;
use super::batch::Digest;
use super::codec::growable;
use super::journal::Journal;
use super::queue::QueueId;
use crate::clock::{Stamp, SteadyTime};

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The job's stream has the same id.
    pub id: JobId,
    pub namespace: Name,
    pub queue: Name,
    pub queue_id: QueueId,
    /// Where the job's record is. A plain job's record is the first of its own stream.
    pub source: Option<Source>,
    #[serde(with = "growable")]
    pub terms: Terms,
    /// For a dead job that was retried, the id of the first.
    pub origin: Option<JobId>,
    pub enqueued: Timestamp,
    pub due: SteadyTime,
    pub phase: Phase,
    /// This rises with every claim, and fences the workers of earlier claims.
    pub attempt: u32,
    /// How much of its budget of failures the job has spent.
    pub failed: u32,
    /// The offsets of its latest failures in its stream.
    pub failures: Vec<Offset>,
    /// The last attempt that its worker ended, and how, so that the worker may say so again.
    pub reported: Option<(u32, Ending)>,
    /// A dismissed job has left its queue. Its row stays only until its stream can go.
    pub dismissed: bool,
    pub expires: Option<SteadyTime>,
    /// The job's record was dropped by force. So nothing holds back its stream, and the jobs that
    /// it enqueued are cancelled when it expires.
    pub forced: bool,
    #[serde(with = "growable")]
    pub journal: Option<Box<Journal>>,
    /// For a dead job that was retried, the job that took its place.
    pub successor: Option<JobId>,
    pub burst: Option<Box<Burst>>,
    /// The dead job whose place this one took, and how many retries have led to it.
    pub predecessor: Option<JobId>,
    pub retries: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub stream: StreamRef,
    pub id: StreamId,
    pub offset: Offset,
}

/// The run of debounced jobs that a job belongs to, in which each replaced the one before it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Burst {
    pub key: Name,
    /// When the first of them was enqueued.
    pub began: SteadyTime,
}

/// What was asked for when the job was enqueued.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub priority: i32,
    pub key: Option<Name>,
    pub unique: Option<Name>,
    pub max_attempts: Option<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
    pub payload_bytes: usize,
    pub group: Option<Name>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// The job waits behind an earlier one with the same key.
    InLine,
    Delayed,
    Ready,
    Running(RunningAttempt),
    Succeeded,
    Dead,
    Cancelled,
    /// The job goes on when one of its waits ends.
    Waiting,
}

/// An attempt's lease and time-out. They are in stamps, so that only time in which the server was
/// running counts against them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RunningAttempt {
    pub lease: Duration,
    pub renewed: Stamp,
    pub expires: Stamp,
    pub timeout: Option<Stamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Completed,
    Failed,
    Released,
    Suspended,
}

/// What it takes to answer a repeat of an enqueue that had an idempotency key.
#[derive(Serialize, Deserialize)]
pub struct EnqueueReceipt {
    pub digest: Digest,
    pub jobs: Vec<JobId>,
    pub existed: Vec<u32>,
}

impl Job {
    pub fn address(&self) -> Address {
        Address::of_job(&self.namespace, self.id)
    }

    pub fn state(&self) -> JobState {
        match self.phase {
            Phase::InLine | Phase::Delayed => JobState::Delayed,
            Phase::Ready => JobState::Ready,
            Phase::Running(_) => JobState::Running,
            Phase::Succeeded => JobState::Succeeded,
            Phase::Dead => JobState::Dead,
            Phase::Cancelled => JobState::Cancelled,
            Phase::Waiting => JobState::Waiting,
        }
    }

    /// Gives the job a journal if it has none.
    pub fn journal_mut(&mut self) -> &mut Journal {
        self.journal.get_or_insert_with(|| Box::new(Journal::new(self.id)))
    }

    pub fn has_waits(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.waits > 0)
    }
}
