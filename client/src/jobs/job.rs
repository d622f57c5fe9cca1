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

/// One attempt at a job, as its handler sees it: the payload, the output, and the steps and waits.
/// Clones are the same attempt.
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

    /// Makes a job for a [`Queue`](crate::Queue) of your own, which keeps its jobs outside
    /// Anabranch's log. The `receipt` is whatever that queue needs in order to renew and finish the
    /// attempt, and nothing else looks at it.
    ///
    /// Such a job has no stream, so it refuses output, steps and waits, and its log lines go to
    /// `tracing`.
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

    /// Gives the receipt that this job was [made with](Self::plain), if it has one of type `T`.
    pub fn receipt<T: Any>(&self) -> Option<&T> {
        match &self.0.home {
            Home::Log(_) => None,
            Home::Elsewhere(plain) => plain.receipt.downcast_ref(),
        }
    }

    /// Gives the job's id, which is the same in every attempt.
    pub fn id(&self) -> JobId {
        self.lease().job
    }

    /// Gives the number of this attempt, from 1. Every claim begins a new attempt, so the number
    /// also rises when the job resumes after a wait.
    pub fn attempt(&self) -> u32 {
        self.lease().attempt
    }

    /// Gives an id that stays the same however often the work is tried, for use in idempotency
    /// keys. It is the job's own id or, if the job is a retry of a dead one, the id of the first
    /// job in that line.
    pub fn origin(&self) -> JobId {
        self.0.claimed.origin.unwrap_or(self.id())
    }

    /// Gives the time of the tick for which a schedule enqueued this job, however late the job
    /// runs. It gives `None` if no schedule did.
    pub fn tick(&self) -> Option<Timestamp> {
        self.data().tick()
    }

    /// Gives the trace context that the job was enqueued with, if it has a well-formed one.
    pub fn trace(&self) -> Option<TraceContext> {
        self.data().trace()
    }

    /// Gives the [group](crate::JobOptions::group) that the job was enqueued in, if any.
    pub fn group(&self) -> Option<&Name> {
        self.0.claimed.group.as_ref()
    }

    /// Gives the job's id and this attempt's number, by which the queue knows the attempt.
    pub fn lease(&self) -> Lease {
        self.0.claimed.lease
    }

    /// Gives how long the lease lasts from the claim, and from each renewal.
    pub fn lease_time(&self) -> Duration {
        self.0.claimed.lease_time
    }

    /// Gives how long the attempt may take, or `None` if there is no limit.
    pub fn timeout(&self) -> Option<Duration> {
        self.0.claimed.timeout
    }

    /// Gives the payload as it was enqueued, with its content type and headers.
    pub fn data(&self) -> &Data {
        &self.0.claimed.payload
    }

    /// Parses the payload as JSON. The error is [permanent](JobError::permanent), because a retry
    /// would get the same payload.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T, JobError> {
        self.data().decode().map_err(JobError::permanent)
    }

    /// Gives the producer that writes data, links and child jobs to the job's own stream. All of
    /// this output is stored before the attempt is finished.
    ///
    /// The data of a finished step stays, as does data that was written outside steps before a
    /// finished step or a wait. If the job runs again, the rest of the data is superseded.
    pub fn output(&self) -> &StreamProducer {
        self.0.output.get_or_init(|| match &self.0.home {
            Home::Log(journal) => durable::routed(journal),
            Home::Elsewhere(_) => plain::refusing_output(self.lease()),
        })
    }

    /// Runs `work` as a step, and stores its result in the job's stream. When the handler runs
    /// again, a step that has finished gives its stored result, and `work` is never polled. A step
    /// that was cut off before its result was stored runs again.
    ///
    /// A replay finds a step by its name, and by how often that name has been used before it in the
    /// enclosing step or handler. Steps may run concurrently and within each other. Output and
    /// inner steps belong to the step whose future makes them, so those of a task that `work`
    /// spawns are outside the step.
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

    /// Enqueues a child job once, however often the handler runs. The child is linked under the
    /// name of its queue, unless the spec gives [another name](JobSpec::linked). Cancelling this
    /// job cancels the child too.
    pub fn spawn(&self, job: JobSpec) -> impl Future<Output = Result<JobHandle, JobError>> + use<> {
        self.with_journal("`job.spawn`", |journal| durable::spawn(journal, job))
    }

    /// Waits until `time` has passed, counted from the first run that made this call.
    ///
    /// No wait holds a worker. Once the handler has nothing to do but wait, it is dropped, and when
    /// the wait is over it runs again from the top. A job cannot wait inside a step.
    pub fn sleep(&self, time: Duration) -> impl Future<Output = Result<(), JobError>> + use<> {
        self.with_journal("`job.sleep`", |journal| durable::sleep(journal, time))
    }

    /// Waits for the next [signal](JobHandle::signal) called `name`, and parses its value as JSON.
    /// If `timeout` passes first, the call fails with a permanent error for which
    /// [`JobError::is_timeout`] is true.
    pub fn wait_signal<T: DeserializeOwned>(
        &self,
        name: &str,
        timeout: Option<Duration>,
    ) -> impl Future<Output = Result<T, JobError>> + use<T> {
        self.with_journal("`job.wait_signal`", |journal| {
            durable::wait_signal(journal, name, timeout)
        })
    }

    /// Waits for all of these jobs to finish, and gives their results in the order of `children`.
    /// If one is dead or was cancelled, the call fails with a permanent error.
    pub fn wait_all<T: DeserializeOwned>(
        &self,
        children: &[JobHandle],
    ) -> impl Future<Output = Result<Vec<T>, JobError>> + use<T> {
        let settled = self.wait_all_settled(children);
        async { settled.await?.into_iter().collect() }
    }

    /// Waits for all of these jobs to finish, and gives each one's result or error in the order of
    /// `children`. Unlike [`wait_all`](Self::wait_all), it does not fail because a child did.
    pub fn wait_all_settled<T: DeserializeOwned>(
        &self,
        children: &[JobHandle],
    ) -> impl Future<Output = Result<Vec<Result<T, JobError>>, JobError>> + use<T> {
        self.with_journal("`job.wait_all`", |journal| {
            durable::wait_all(journal, streams_of(children))
        })
    }

    /// Waits for the first of these jobs to finish, and gives its index in `children` with its
    /// result or error. Every replay gets the same job.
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

    /// Runs a handler that may have steps and waits, and gives the verdict to pass to
    /// [`Queue::finish`](crate::Queue::finish). You need this only if you claim jobs yourself,
    /// since a [`WorkerPool`](crate::WorkerPool) calls it for you.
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

    /// Writes a log line to the job's stream. The call waits for room to queue the line, and not
    /// for the disk.
    pub async fn info(&self, line: impl Into<String>) -> Result<()> {
        self.event(job_event::INFO, Data::text(line)).await
    }

    /// Writes a log line as [`info`](Self::info) does, and marks it as a warning.
    pub async fn warning(&self, line: impl Into<String>) -> Result<()> {
        self.event(job_event::WARNING, Data::text(line)).await
    }

    /// Writes a log line as [`info`](Self::info) does, and marks it as an error. This does not fail
    /// the attempt.
    pub async fn error(&self, line: impl Into<String>) -> Result<()> {
        self.event(job_event::ERROR, Data::text(line)).await
    }

    /// Writes a progress report, which may be any JSON value, to the job's stream. The call waits
    /// for room to queue the report, and not for the disk.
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

    /// Waits until the pool tells the handler to stop. That happens when the job is cancelled, its
    /// lease is lost, its time is up, or the grace of a shutdown ends. A handler that has not
    /// returned two seconds later is dropped.
    pub async fn stopped(&self) {
        self.stop_token().cancelled().await;
    }

    /// Says whether the handler has been [told to stop](Self::stopped).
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
