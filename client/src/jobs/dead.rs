//! The jobs that a queue has given up on.

use anabranch_types::{Data, JobId, Result};

use crate::{Listing, Queue};

/// A queue that keeps its dead jobs until they are retried or discarded.
pub trait DeadLetters: Queue {
    /// Lists the dead jobs, each with its payload and its last error.
    fn dead_jobs(&self) -> Listing<DeadJob>;

    /// Enqueues every dead job again with a fresh budget of attempts, and gives their number.
    fn retry_dead(&self) -> impl Future<Output = Result<u64>> + Send;

    /// Removes every dead job, and gives their number.
    fn discard_dead(&self) -> impl Future<Output = Result<u64>> + Send;
}

/// A job that failed permanently or ran out of attempts.
#[derive(Clone, Debug, PartialEq)]
pub struct DeadJob {
    /// The job's id. It is `None` if a broker held a message that was not a job, and `payload` is
    /// then that whole message.
    pub id: Option<JobId>,
    pub payload: Data,
    /// How many times the job was claimed.
    pub attempts: u32,
    /// The error of its last attempt.
    pub error: String,
}
