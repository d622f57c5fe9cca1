//! The code that does a job.

use crate::{IntoJobResult, Job, JobError};

/// The code that a [`WorkerPool`](crate::WorkerPool) runs for each job. Any closure of the form
/// `|job: Job| async move { ... }` is a handler. A panic fails the attempt, as an error does.
pub trait JobHandler: Send + Sync + 'static {
    /// The type of the job's result.
    type Output: IntoJobResult;

    /// Runs one attempt at a job. `Ok` completes the job, and an error fails the attempt.
    fn handle(&self, job: Job) -> impl Future<Output = Result<Self::Output, JobError>> + Send;
}

impl<F, Work, Output> JobHandler for F
where
    F: Fn(Job) -> Work + Send + Sync + 'static,
    Work: Future<Output = Result<Output, JobError>> + Send,
    Output: IntoJobResult,
{
    type Output = Output;

    fn handle(&self, job: Job) -> impl Future<Output = Result<Output, JobError>> + Send {
        self(job)
    }
}
