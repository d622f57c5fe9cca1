//! A job's state machine. It is handed the time, and does no I/O.
//!
//! ```text
//!          its turn          due          claim            complete
//! in line ---------> delayed ---> ready --------> running ----------> succeeded
//!                       ^           ^    release   | | |
//!                       |           +--------------+ | +------------> dead
//!                       +----------------------------+   failure: permanent, or the last allowed
//!                          failure, or lease lost
//!
//! any of the first four --- cancel ---> cancelled
//! ```

use std::time::Duration;

use anabranch_types::{
    Error, ErrorKind, FailureCause, JobId, JobState, Name, Offset, QueueSettings, Result, StreamId,
    StreamRef, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::QueueId;
use crate::clock::Stamp;
use crate::state::Address;

/// The row keeps the offsets of this many failures. The job's stream has them all.
const KEPT_FAILURES: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// Also the id of its stream.
    pub id: JobId,
    pub namespace: Name,
    pub queue: Name,
    pub queue_id: QueueId,
    /// Where its record is. A plain job's is the first of its own stream.
    pub source: Option<Source>,
    pub terms: Terms,
    pub origin: Option<JobId>,
    pub enqueued: Timestamp,
    pub due: Timestamp,
    pub phase: Phase,
    /// Rises with every claim, and is the fence.
    pub attempt: u32,
    /// The budget that has been spent.
    pub failed: u32,
    pub failures: Vec<Offset>,
    /// The last attempt that its worker ended, and how, so that the worker may say so again.
    pub reported: Option<(u32, Ending)>,
    /// It has left its queue. The row stays only until its stream can go.
    pub dismissed: bool,
    pub expires: Option<Timestamp>,
    /// Its record was dropped by force, so nothing holds back its stream, and its own jobs are cancelled.
    pub forced: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub stream: StreamRef,
    pub id: StreamId,
    pub offset: Offset,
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
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// Behind an earlier job with the same key.
    InLine,
    Delayed,
    Ready,
    Running(Hold),
    Succeeded,
    Dead,
    Cancelled,
}

/// A running attempt's lease. It is in running time, so an outage does not use it up.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hold {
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
}

impl Hold {
    pub fn ends(&self) -> Stamp {
        self.timeout.map_or(self.expires, |timeout| timeout.min(self.expires))
    }

    pub fn renewed_at(self, now: Stamp) -> Hold {
        Hold { renewed: now, expires: now.after(self.lease), ..self }
    }

    /// What becomes of it once it has ended. After a restart its worker gets a whole lease in
    /// which to reconnect.
    pub fn lapse(self, now: Stamp, run_began: Stamp) -> Result<Hold, FailureCause> {
        let fresh = run_began.after(self.lease);
        match self.renewed < run_began {
            _ if self.timeout.is_some_and(|timeout| timeout <= now) => Err(FailureCause::Timeout),
            true if fresh > now => Ok(Hold { expires: fresh, ..self }),
            true => Err(FailureCause::Restart),
            false => Err(FailureCause::LeaseExpired),
        }
    }
}

impl Job {
    pub fn in_queue(self, queue: &Name) -> Result<Job> {
        if self.queue != *queue {
            return Err(Error::not_found(format!("queue {queue} has no job {}", self.id)));
        }
        Ok(self)
    }

    pub fn address(&self) -> Address {
        Address::new(&self.namespace, StreamRef::of_job(self.id))
    }

    pub fn state(&self) -> JobState {
        match self.phase {
            Phase::InLine | Phase::Delayed => JobState::Delayed,
            Phase::Ready => JobState::Ready,
            Phase::Running(_) => JobState::Running,
            Phase::Succeeded => JobState::Succeeded,
            Phase::Dead => JobState::Dead,
            Phase::Cancelled => JobState::Cancelled,
        }
    }

    /// Whether it may still run or be retried, so that its payload must stay.
    pub fn is_needed(&self) -> bool {
        !self.dismissed && !matches!(self.phase, Phase::Succeeded | Phase::Cancelled)
    }

    pub fn describe(&self) -> String {
        format!("job {} of queue {} is {}", self.id, self.queue, self.state().word())
    }

    /// The lease, if `attempt` holds it.
    pub fn held_by(&self, attempt: u32) -> Result<Hold> {
        let why = match self.phase {
            Phase::Running(hold) if attempt == self.attempt => return Ok(hold),
            Phase::Running(_) => format!("job {} is on attempt {}", self.id, self.attempt),
            _ => self.describe(),
        };
        Err(Error::new(
            ErrorKind::LeaseLost,
            format!("attempt {attempt} does not hold the lease: {why}"),
        ))
    }

    pub fn schedule(&mut self, due: Timestamp, now: Timestamp) {
        self.due = due;
        self.phase = if due <= now { Phase::Ready } else { Phase::Delayed };
    }

    pub fn start(&mut self, lease: Duration, timeout: Option<Duration>, now: Stamp) {
        self.attempt += 1;
        let timeout = timeout.map(|timeout| now.after(timeout));
        self.phase =
            Phase::Running(Hold { lease, renewed: now, expires: now.after(lease), timeout });
    }

    /// Spends one attempt of the budget, whose failure is recorded at `offset`. Gives the backoff
    /// before the next, if there may be one.
    pub fn fail(&mut self, settings: &QueueSettings, offset: Offset) -> Option<Duration> {
        self.failed += 1;
        self.failures.push(offset);
        self.failures.drain(..self.failures.len().saturating_sub(KEPT_FAILURES));
        (self.failed < self.terms.max_attempts.unwrap_or(settings.max_attempts))
            .then(|| self.backoff(settings))
    }

    /// Between half and all of the doubled wait. The jitter is a hash, so the rule needs no
    /// randomness and jobs that failed together still come back apart.
    fn backoff(&self, settings: &QueueSettings) -> Duration {
        let first = self.terms.backoff.unwrap_or(settings.backoff);
        let most = self.terms.max_backoff.unwrap_or(settings.max_backoff.max(first));
        let half = first.saturating_mul(2u32.saturating_pow(self.failed - 1)).min(most) / 2;
        let jitter =
            crc32fast::hash(&(self.id.0 ^ u64::from(self.attempt) << 40).to_le_bytes()) % 1024;
        half + half / 1024 * jitter
    }
}
