//! The code that does a job.

use crate::{IntoJobResult, Job, JobError};

/// Does one job. Any `|job: Job| async move { ... }` is one. A panic fails the attempt.
pub trait JobHandler: Send + Sync + 'static {
    type Output: IntoJobResult;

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
