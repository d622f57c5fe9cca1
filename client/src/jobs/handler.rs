//! The code that does a job, and what it may answer.

use std::fmt::Display;
use std::time::Duration;

use anabranch_types::{Data, Result, Verdict};
use serde::Serialize;

use crate::{IntoData, Job};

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

/// Why an attempt failed. `?` turns any error into one that is retried.
#[derive(Clone, Debug)]
pub struct JobError(Verdict);

impl JobError {
    /// The job is retried after a backoff, if it has attempts left.
    pub fn retry(error: impl Display) -> JobError {
        JobError(Verdict::Retry { error: error.to_string(), after: None })
    }

    pub fn retry_after(wait: Duration, error: impl Display) -> JobError {
        JobError(Verdict::Retry { error: error.to_string(), after: Some(wait) })
    }

    /// The job is dead at once.
    pub fn permanent(error: impl Display) -> JobError {
        JobError(Verdict::Fail { error: error.to_string() })
    }

    pub fn into_verdict(self) -> Verdict {
        self.0
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for JobError {
    fn from(error: E) -> JobError {
        let error = error.into();
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        JobError::retry(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}
