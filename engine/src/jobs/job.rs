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
//! running --- waits ---> waiting --- a wait ends ---> ready
//!
//! any that has not finished --- cancel ---> cancelled
//! ```

use std::time::Duration;

use anabranch_types::{
    Error, ErrorKind, FailureCause, Lease, Name, Offset, QueueSettings, Result, RetryRule,
};

use crate::clock::{Moment, Stamp, SteadyTime};
use crate::schema::{Job, Phase, RunningAttempt, Terms};

/// The row keeps the offsets of this many failures. The job's stream has them all.
const KEPT_FAILURES: usize = 16;

impl RunningAttempt {
    pub fn ends(&self) -> Stamp {
        self.timeout.map_or(self.expires, |timeout| timeout.min(self.expires))
    }

    pub fn renewed_at(self, now: Stamp) -> RunningAttempt {
        RunningAttempt { renewed: now, expires: now.after(self.lease), ..self }
    }

    /// What becomes of the attempt once it has ended. After a restart, a freeze or an outage, its
    /// worker gets a whole lease in which to reconnect.
    pub fn lapse(self, now: &Moment) -> Result<RunningAttempt, FailureCause> {
        let fresh = now.resumed.after(self.lease);
        if self.timeout.is_some_and(|timeout| timeout <= now.stamp) {
            Err(FailureCause::Timeout)
        } else if self.renewed < now.resumed && fresh > now.stamp {
            Ok(RunningAttempt { expires: fresh, ..self })
        } else if self.renewed < now.run_began {
            Err(FailureCause::Restart)
        } else {
            Err(FailureCause::LeaseExpired)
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

    /// Whether it may still run or be retried, so that its payload must stay.
    pub fn is_needed(&self) -> bool {
        !self.dismissed && !matches!(self.phase, Phase::Succeeded | Phase::Cancelled)
    }

    pub fn describe(&self) -> String {
        format!("job {} of queue {} is {}", self.id, self.queue, self.state().word())
    }

    /// The lease, if `attempt` holds it.
    pub fn held_by(&self, attempt: u32) -> Result<RunningAttempt> {
        let why = match self.phase {
            Phase::Running(running) if attempt == self.attempt => return Ok(running),
            Phase::Running(_) => format!("job {} is on attempt {}", self.id, self.attempt),
            _ => self.describe(),
        };
        Err(Error::new(
            ErrorKind::LeaseLost,
            format!("attempt {attempt} does not hold the lease: {why}"),
        ))
    }

    pub fn schedule(&mut self, due: SteadyTime, now: SteadyTime) {
        self.due = due;
        self.phase = if due <= now { Phase::Ready } else { Phase::Delayed };
    }

    /// Lets a job that has never run go on, now that no other is ahead of it in its line.
    pub fn take_turn(&mut self, due: SteadyTime, now: SteadyTime) {
        self.schedule(due, now);
        if self.has_waits() {
            self.phase = Phase::Waiting;
        }
    }

    pub fn start(&mut self, lease: Duration, timeout: Option<Duration>, now: Stamp) {
        self.attempt = self.attempt.saturating_add(1);
        let timeout = timeout.map(|timeout| now.after(timeout));
        self.phase = Phase::Running(RunningAttempt {
            lease,
            renewed: now,
            expires: now.after(lease),
            timeout,
        });
    }

    /// Spends one attempt of the budget, whose failure is recorded at `offset`. Gives the backoff
    /// before the next, if there may be one.
    pub fn fail(&mut self, settings: &QueueSettings, offset: Offset) -> Option<Duration> {
        self.failed = self.failed.saturating_add(1);
        self.failures.push(offset);
        self.failures.drain(..self.failures.len().saturating_sub(KEPT_FAILURES));
        let Terms { max_attempts, backoff, max_backoff, .. } = self.terms;
        let failed = Lease { job: self.id, attempt: self.attempt };
        RetryRule { max_attempts, backoff, max_backoff }.wait(settings, failed, self.failed)
    }
}
