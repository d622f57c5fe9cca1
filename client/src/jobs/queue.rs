use std::fmt::Display;
use std::time::Duration;

use anabranch_types::{JobId, JobOptions, Result, Verdict};

use super::error::reason;
use crate::{IntoData, IntoJobResult, Job};

/// The calls that enqueue, claim and finish jobs, which are all that a
/// [`WorkerPool`](crate::WorkerPool) needs of a queue. The SDK's queues send concurrent calls
/// together, in one request.
///
/// A queue of your own makes its jobs with [`Job::plain`]. It must refuse a renewal or a finish as
/// [`LeaseLost`](crate::ErrorKind::LeaseLost) once the job has been given to another worker, and
/// follow the [`RetryRule`](crate::RetryRule) when an attempt fails or its lease runs out.
#[expect(clippy::len_without_is_empty, reason = "a count that takes a call is not a collection's")]
pub trait Queue: Send + Sync + 'static {
    /// Enqueues a job that belongs to no workflow, and gives its id.
    fn enqueue(&self, payload: impl IntoData + Send) -> impl Future<Output = Result<JobId>> + Send {
        self.enqueue_with(payload, JobOptions::default())
    }

    /// Enqueues a job with options, such as a priority or a delay, and gives its id.
    fn enqueue_with(
        &self,
        payload: impl IntoData + Send,
        options: JobOptions,
    ) -> impl Future<Output = Result<JobId>> + Send;

    /// Takes up to `max_jobs` ready jobs, and waits up to `wait` for the first. If the future is
    /// dropped, any jobs that it had just taken fail their attempts when their leases run out.
    fn claim(&self, max_jobs: u32, wait: Duration)
    -> impl Future<Output = Result<Vec<Job>>> + Send;

    /// Works like [`claim`](Self::claim), but stops waiting once `stop` is ready. Unlike a claim
    /// that is dropped, it still gives the jobs that it had just taken.
    ///
    /// The default is for a queue that cannot end a wait early. It ignores `stop`, and waits a
    /// second at most.
    fn claim_until(
        &self,
        max_jobs: u32,
        wait: Duration,
        stop: impl Future<Output = ()> + Send,
    ) -> impl Future<Output = Result<Vec<Job>>> + Send {
        drop(stop);
        self.claim(max_jobs, wait.min(Duration::from_secs(1)))
    }

    /// Renews the job's lease, so that it lasts a whole [lease time](Job::lease_time) from now.
    fn renew(&self, job: &Job) -> impl Future<Output = Result<()>> + Send;

    /// Waits for the attempt's output to be stored, and ends the attempt with `verdict`. If some
    /// output was refused and the handler never saw that error, a verdict that completes or
    /// suspends the job is not recorded, and the call fails with that error.
    fn finish(&self, job: &Job, verdict: Verdict) -> impl Future<Output = Result<()>> + Send;

    /// Ends the attempt like [`finish`](Self::finish), and claims a ready job if that can be done
    /// in the same commit. If the reply is lost, the claimed job fails its attempt when its lease
    /// runs out.
    fn finish_and_claim(
        &self,
        job: &Job,
        verdict: Verdict,
    ) -> impl Future<Output = Result<Option<Job>>> + Send {
        async { self.finish(job, verdict).await.map(|()| None) }
    }

    /// Ends the attempt as a success, and stores `result` as the job's result.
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

    /// Counts the unfinished jobs: those that are delayed, ready, running or waiting.
    fn len(&self) -> impl Future<Output = Result<u64>> + Send;
}
