//! The jobs that a queue has given up on.

use anabranch_types::{Data, JobId, Result};

use crate::{Listing, Queue};

/// A queue that keeps its dead jobs until they are retried or discarded.
pub trait DeadLetters: Queue {
    fn dead_jobs(&self) -> Listing<DeadJob>;

    /// Makes every dead job ready again with a fresh budget, and says how many.
    fn retry_dead(&self) -> impl Future<Output = Result<u64>> + Send;

    /// Forgets every dead job, and says how many.
    fn discard_dead(&self) -> impl Future<Output = Result<u64>> + Send;
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadJob {
    /// It is `None` for a broker's message that was not a job. `payload` is then all of that message.
    pub id: Option<JobId>,
    pub payload: Data,
    /// How many times the job was claimed.
    pub attempts: u32,
    /// The error of its last attempt.
    pub error: String,
}
