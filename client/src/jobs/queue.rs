use std::fmt::Display;
use std::time::Duration;

use anabranch_types::{JobId, JobOptions, Result, Verdict};

use super::error::reason;
use crate::{IntoData, IntoJobResult, Job};

/// What producers and workers do with a queue, and all that a [`WorkerPool`](crate::WorkerPool)
/// needs of one. Calls that are made at the same time travel together.
///
/// A queue of your own makes its jobs with [`Job::plain`]. It refuses a renewal or a finish as
/// [`LeaseLost`](crate::ErrorKind::LeaseLost) once the job has been given to another worker, and
/// follows the [`RetryRule`](crate::RetryRule) when an attempt fails or its lease runs out.
#[expect(clippy::len_without_is_empty, reason = "a count that takes a call is not a collection's")]
pub trait Queue: Send + Sync + 'static {
    /// Enqueues a job that belongs to no workflow.
    fn enqueue(&self, payload: impl IntoData + Send) -> impl Future<Output = Result<JobId>> + Send {
        self.enqueue_with(payload, JobOptions::default())
    }

    fn enqueue_with(
        &self,
        payload: impl IntoData + Send,
        options: JobOptions,
    ) -> impl Future<Output = Result<JobId>> + Send;

    /// Takes up to `max_jobs` ready jobs, waiting up to `wait` for the first. If the future is
    /// dropped, jobs that it had just taken come back when their leases run out.
    fn claim(&self, max_jobs: u32, wait: Duration)
    -> impl Future<Output = Result<Vec<Job>>> + Send;

    /// A [`claim`](Self::claim) that stops waiting once `stop` is ready. Unlike one that is
    /// dropped, it still gives the jobs that it had just taken. A queue that cannot end a wait
    /// early keeps this default, which waits a second at most.
    fn claim_until(
        &self,
        max_jobs: u32,
        wait: Duration,
        stop: impl Future<Output = ()> + Send,
    ) -> impl Future<Output = Result<Vec<Job>>> + Send {
        drop(stop);
        self.claim(max_jobs, wait.min(Duration::from_secs(1)))
    }

    /// Starts the job's lease time afresh.
    fn renew(&self, job: &Job) -> impl Future<Output = Result<()>> + Send;

    /// Ends the attempt, once its output is stored. A job is not completed if any of its output
    /// was refused unseen: that refusal is the answer.
    fn finish(&self, job: &Job, verdict: Verdict) -> impl Future<Output = Result<()>> + Send;

    /// Ends the attempt like [`finish`](Self::finish), and takes a ready job in its place if that
    /// can be done in the same commit. As with a claim, a job whose reply is lost comes back when
    /// its lease runs out.
    fn finish_and_claim(
        &self,
        job: &Job,
        verdict: Verdict,
    ) -> impl Future<Output = Result<Option<Job>>> + Send {
        async { self.finish(job, verdict).await.map(|()| None) }
    }

    fn complete(
        &self,
        job: &Job,
        result: impl IntoJobResult,
    ) -> impl Future<Output = Result<()>> + Send {
        let result = result.into_job_result();
        async { self.finish(job, Verdict::Complete(result?)).await }
    }

    /// Fails the attempt. The job is retried after a backoff if it has attempts left.
    fn fail(&self, job: &Job, error: impl Display) -> impl Future<Output = Result<()>> + Send {
        self.finish(job, Verdict::Retry { error: reason(error), after: None })
    }

    /// How many jobs are delayed, ready, running or waiting.
    fn len(&self) -> impl Future<Output = Result<u64>> + Send;
}
