//! A job as the worker that holds it sees it.

use std::any::Any;
use std::fmt;
use std::future::{Ready, ready};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anabranch_types::{
    ClaimedJob, Data, FinishedAttempt, JOB_EVENT_HEADER, JobId, Lease, Name, Result, StreamRef,
    TIMED_OUT, Timestamp, TraceContext, Verdict, job_event,
};
use futures::future::Either;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::durable::{self, Journal};
use super::plain::{self, Plain, PlainClaim, needs_the_log};
use crate::namespace::Namespace;
use crate::trace::Span;
use crate::{Decode, IntoData, IntoJobResult, JobError, JobHandle, JobSpec, StreamProducer};

/// One attempt at a job. Clones are the same attempt.
#[derive(Clone)]
pub struct Job(Arc<ClaimedJobState>);

struct ClaimedJobState {
    claimed: ClaimedJob,
    /// A queue of the program's own does not say its name.
    queue: Option<Name>,
    home: Home,
    output: OnceLock<StreamProducer>,
}

/// Where the job is kept.
enum Home {
    Log(Arc<Journal>),
    Elsewhere(Plain),
}

impl Job {
    pub(super) fn on_the_log(namespace: Arc<Namespace>, queue: Name, claimed: ClaimedJob) -> Job {
        let trace = claimed.payload.trace().map(Box::new);
        let home = Home::Log(Arc::new(Journal::new(namespace, claimed.lease, trace)));
        Job(Arc::new(ClaimedJobState {
            claimed,
            queue: Some(queue),
            home,
            output: OnceLock::new(),
        }))
    }

    /// Makes a job for a [`Queue`](crate::Queue) that is not on the log. The `receipt` is whatever that
    /// queue needs in order to renew and finish the attempt, and nothing else looks at it.
    ///
    /// Such a job refuses output, steps and waits, and its log lines go to `tracing`.
    pub fn plain(claim: PlainClaim, receipt: impl Any + Send + Sync) -> Job {
        Job::plain_of(None, claim, receipt)
    }

    pub(crate) fn plain_of(
        queue: Option<Name>,
        claim: PlainClaim,
        receipt: impl Any + Send + Sync,
    ) -> Job {
        let PlainClaim { lease, payload, lease_time, timeout } = claim;
        let (origin, has_journal, group, stop) = Default::default();
        let claimed =
            ClaimedJob { lease, payload, lease_time, timeout, origin, has_journal, group };
        let plain = Plain { receipt: Box::new(receipt), stop, claimed_at: Instant::now() };
        let home = Home::Elsewhere(plain);
        Job(Arc::new(ClaimedJobState { claimed, queue, home, output: OnceLock::new() }))
    }

    /// The receipt that this job was [made with](Self::plain), if it is a `T`.
    pub fn receipt<T: Any>(&self) -> Option<&T> {
        match &self.0.home {
            Home::Log(_) => None,
            Home::Elsewhere(plain) => plain.receipt.downcast_ref(),
        }
    }

    pub fn id(&self) -> JobId {
        self.lease().job
    }

    /// Counts claims, from 1.
    pub fn attempt(&self) -> u32 {
        self.lease().attempt
    }

    /// What to dedupe side effects on: the job's id or, for a retried dead job, the first one's.
    pub fn origin(&self) -> JobId {
        self.0.claimed.origin.unwrap_or(self.id())
    }

    /// For the job of a schedule, the time of its tick, however late the job runs.
    pub fn tick(&self) -> Option<Timestamp> {
        self.data().tick()
    }

    /// The trace context that the job was enqueued with, unless that is malformed.
    pub fn trace(&self) -> Option<TraceContext> {
        self.data().trace()
    }

    pub fn group(&self) -> Option<&Name> {
        self.0.claimed.group.as_ref()
    }

    pub fn lease(&self) -> Lease {
        self.0.claimed.lease
    }

    /// How long the lease lasts from the claim, and from each renewal.
    pub fn lease_time(&self) -> Duration {
        self.0.claimed.lease_time
    }

    /// How long the attempt may take.
    pub fn timeout(&self) -> Option<Duration> {
        self.0.claimed.timeout
    }

    /// The payload as it was enqueued.
    pub fn data(&self) -> &Data {
        &self.0.claimed.payload
    }

    /// The payload, parsed as JSON. No retry would parse it better, so the error is permanent.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T, JobError> {
        self.data().decode().map_err(JobError::permanent)
    }

    /// Writes data, links and child jobs to the job's own stream. A later attempt supersedes the data,
    /// unless a finished step or wait has sealed it. All of it is stored before the attempt is finished.
    pub fn output(&self) -> &StreamProducer {
        self.0.output.get_or_init(|| match &self.0.home {
            Home::Log(journal) => durable::routed(journal),
            Home::Elsewhere(_) => plain::refusing_output(self.lease()),
        })
    }

    /// Does `work` once. When the handler runs again, a step that has finished gives its stored result,
    /// and `work` is never polled. A step is known by its name and by how often that has come up.
    ///
    /// Steps may run at once and within each other. Output and steps belong to the step whose future
    /// makes them, so those of a task that `work` spawns are outside it.
    pub fn step<T, Work>(
        &self,
        name: &str,
        work: Work,
    ) -> impl Future<Output = Result<T, JobError>> + use<T, Work>
    where
        T: Serialize + DeserializeOwned,
        Work: Future<Output = Result<T, JobError>>,
    {
        self.with_journal("`job.step`", |journal| durable::step(journal, name, work))
    }

    /// Enqueues a job once, however often the handler runs. It is linked under the name of its queue, unless
    /// the spec has [another](JobSpec::linked), and is cancelled if this job is.
    pub fn spawn(&self, job: JobSpec) -> impl Future<Output = Result<JobHandle, JobError>> + use<> {
        self.with_journal("`job.spawn`", |journal| durable::spawn(journal, job))
    }

    /// Waits without holding a worker, as all the waits do. Once the handler has nothing else to do it is
    /// dropped, and when the wait is over it runs again from the top.
    pub fn sleep(&self, time: Duration) -> impl Future<Output = Result<(), JobError>> + use<> {
        self.with_journal("`job.sleep`", |journal| durable::sleep(journal, time))
    }

    /// Waits for the next [signal](JobHandle::signal) of this name. After the `timeout`, the error
    /// [is a time-out](JobError::is_timeout).
    pub fn wait_signal<T: DeserializeOwned>(
        &self,
        name: &str,
        timeout: Option<Duration>,
    ) -> impl Future<Output = Result<T, JobError>> + use<T> {
        self.with_journal("`job.wait_signal`", |journal| {
            durable::wait_signal(journal, name, timeout)
        })
    }

    /// Waits for all of these jobs, and gives their results in order. It fails if one is dead
    /// or was cancelled.
    pub fn wait_all<T: DeserializeOwned>(
        &self,
        children: &[JobHandle],
    ) -> impl Future<Output = Result<Vec<T>, JobError>> + use<T> {
        let settled = self.wait_all_settled(children);
        async { settled.await?.into_iter().collect() }
    }

    /// Does the same, but gives each one's result or error.
    pub fn wait_all_settled<T: DeserializeOwned>(
        &self,
        children: &[JobHandle],
    ) -> impl Future<Output = Result<Vec<Result<T, JobError>>, JobError>> + use<T> {
        self.with_journal("`job.wait_all`", |journal| {
            durable::wait_all(journal, streams_of(children))
        })
    }

    /// Waits for the first of these jobs to finish. Gives its place in the list, and its result or error.
    pub fn wait_any<T: DeserializeOwned>(
        &self,
        children: &[JobHandle],
    ) -> impl Future<Output = Result<(usize, Result<T, JobError>), JobError>> + use<T> {
        self.with_journal("`job.wait_any`", |journal| {
            durable::wait_any(journal, streams_of(children))
        })
    }

    /// Makes a call that needs the job's journal, or refuses it by `name` if there is none.
    fn with_journal<T, Call: Future<Output = Result<T, JobError>>>(
        &self,
        name: &str,
        call: impl FnOnce(&Arc<Journal>) -> Call,
    ) -> Either<Call, Ready<Call::Output>> {
        match &self.0.home {
            Home::Log(journal) => Either::Left(call(journal)),
            Home::Elsewhere(_) => Either::Right(ready(Err(JobError::refused(needs_the_log(name))))),
        }
    }

    /// Runs a handler that may have steps and waits, and gives the verdict to [finish](crate::Queue::finish)
    /// with. A [`WorkerPool`](crate::WorkerPool) does this by itself.
    pub async fn run<R: IntoJobResult>(
        &self,
        handler: impl Future<Output = Result<R, JobError>>,
    ) -> Verdict {
        let handler = async { handler.await?.into_job_result().map_err(JobError::permanent) };
        let span = Span::of_attempt(self.0.queue.as_ref(), self.lease(), self.data());
        let verdict = match &self.0.home {
            Home::Log(journal) => {
                durable::run(journal, self.0.claimed.has_journal, span.around(handler)).await
            }
            Home::Elsewhere(_) => {
                span.around(handler).await.map_or_else(JobError::into_verdict, Verdict::Complete)
            }
        };
        span.end_attempt(&verdict);
        verdict
    }

    /// Logs a line. Like the three calls below, it waits only for room to queue it.
    pub async fn info(&self, line: impl Into<String>) -> Result<()> {
        self.event(job_event::INFO, Data::text(line)).await
    }

    pub async fn warning(&self, line: impl Into<String>) -> Result<()> {
        self.event(job_event::WARNING, Data::text(line)).await
    }

    pub async fn error(&self, line: impl Into<String>) -> Result<()> {
        self.event(job_event::ERROR, Data::text(line)).await
    }

    pub async fn progress(&self, progress: impl IntoData) -> Result<()> {
        self.event(job_event::PROGRESS, progress.into_data()?).await
    }

    async fn event(&self, event: &str, data: Data) -> Result<()> {
        if let Home::Elsewhere(_) = self.0.home {
            plain::trace(self.lease(), event, &data);
            return Ok(());
        }
        self.output().send(data.with_header(JOB_EVENT_HEADER, event)).await.map(drop)
    }

    /// Waits until a pool tells the handler to stop: the job was cancelled, its lease was lost,
    /// its time is up, or the pool is shutting down. The handler is dropped two seconds later.
    pub async fn stopped(&self) {
        self.stop_token().cancelled().await;
    }

    pub fn is_stopped(&self) -> bool {
        self.stop_token().is_cancelled()
    }

    pub(super) fn stop(&self) {
        self.stop_token().cancel();
    }

    fn stop_token(&self) -> &CancellationToken {
        match &self.0.home {
            Home::Log(journal) => &journal.stop,
            Home::Elsewhere(plain) => &plain.stop,
        }
    }

    /// The log fails an attempt by itself when its time is up. Any other queue must be told.
    pub(super) fn verdict_if_overdue(&self) -> Option<Verdict> {
        let Home::Elsewhere(plain) = &self.0.home else { return None };
        let is_overdue = plain.claimed_at.elapsed() >= self.timeout()?;
        is_overdue.then(|| JobError::retry(TIMED_OUT).into_verdict())
    }

    pub(super) fn handle(&self) -> Option<JobHandle> {
        let Home::Log(journal) = &self.0.home else { return None };
        Some(JobHandle::new(journal.namespace.clone(), self.id()))
    }

    /// Whether some of its output was given up on during an outage.
    pub(super) fn has_lost_output(&self) -> bool {
        matches!(&self.0.home, Home::Log(journal) if journal.has_lost_output())
    }

    pub(super) async fn flush(&self) -> Result<()> {
        match (&self.0.home, self.0.output.get()) {
            (Home::Log(journal), _) => journal.flush().await,
            (Home::Elsewhere(_), Some(output)) => output.flush().await,
            (Home::Elsewhere(_), None) => Ok(()),
        }
    }

    /// Waits for the job's output, without which it can neither be completed nor wait.
    pub(crate) async fn after_output(&self, verdict: Verdict) -> Result<FinishedAttempt> {
        let flushed = self.flush().await;
        if verdict.needs_output() {
            flushed?;
        }
        Ok(FinishedAttempt { lease: self.lease(), verdict })
    }
}

fn streams_of(jobs: &[JobHandle]) -> Vec<StreamRef> {
    jobs.iter().map(|job| job.stream().name().clone()).collect()
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Job({}, attempt {})", self.id(), self.attempt())
    }
}
