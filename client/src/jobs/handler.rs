//! The code that does a job, and what it may answer.

use anabranch_types::{Data, Result};
use serde::Serialize;

use crate::{IntoData, Job, JobError};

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

/// Any serde value, which is stored as JSON, or a [`RawResult`]. `()` and `None` are no result.
pub trait IntoJobResult {
    fn into_job_result(self) -> Result<Option<Data>>;
}

impl<T: Serialize> IntoJobResult for T {
    fn into_job_result(self) -> Result<Option<Data>> {
        Ok(Some((&self).into_data()?).filter(|json| json.bytes != "null"))
    }
}

/// A job's result, stored as it is.
#[derive(Clone, Debug)]
pub struct RawResult(pub Option<Data>);

impl IntoJobResult for RawResult {
    fn into_job_result(self) -> Result<Option<Data>> {
        Ok(self.0)
    }
}
