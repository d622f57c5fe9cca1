//! A job as the worker that holds it sees it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anabranch_types::{
    ClaimedJob, Data, JOB_EVENT_HEADER, JobId, Lease, Name, Result, StreamRef, Timestamp, Verdict,
    job_event,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::durable::{self, Journal};
use crate::namespace::Namespace;
use crate::{Decode, IntoData, IntoJobResult, JobError, JobHandle, JobSpec, StreamProducer};

/// One attempt at a job. Clones are the same attempt.
#[derive(Clone)]
pub struct Job(Arc<ClaimedJobState>);

struct ClaimedJobState {
    claimed: ClaimedJob,
    journal: Arc<Journal>,
    output: OnceLock<StreamProducer>,
}

impl Job {
    pub(super) fn new(namespace: Arc<Namespace>, claimed: ClaimedJob) -> Job {
        let journal = Arc::new(Journal::new(namespace, claimed.lease));
        Job(Arc::new(ClaimedJobState { claimed, journal, output: OnceLock::new() }))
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
        self.0.output.get_or_init(|| durable::routed(&self.0.journal))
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
        durable::step(&self.0.journal, name, work)
    }

    /// Enqueues a job once, however often the handler runs. It is linked under the name of its queue, unless
    /// the spec has [another](JobSpec::linked), and is cancelled if this job is.
    pub fn spawn(&self, job: JobSpec) -> impl Future<Output = Result<JobHandle, JobError>> + use<> {
        durable::spawn(&self.0.journal, job)
    }

    /// Waits without holding a worker, as all the waits do. Once the handler has nothing else to do it is
    /// dropped, and when the wait is over it runs again from the top.
    pub fn sleep(&self, time: Duration) -> impl Future<Output = Result<(), JobError>> + use<> {
        durable::sleep(&self.0.journal, time)
    }

    /// Waits for the next [signal](JobHandle::signal) of this name. After the `timeout`, the error
    /// [is a time-out](JobError::is_timeout).
    pub fn wait_signal<T: DeserializeOwned>(
        &self,
        name: &str,
        timeout: Option<Duration>,
    ) -> impl Future<Output = Result<T, JobError>> + use<T> {
        durable::wait_signal(&self.0.journal, name, timeout)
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
        durable::wait_all(&self.0.journal, streams_of(children))
    }

    /// Waits for the first of these jobs to finish. Gives its place in the list, and its result or error.
    pub fn wait_any<T: DeserializeOwned>(
        &self,
        children: &[JobHandle],
    ) -> impl Future<Output = Result<(usize, Result<T, JobError>), JobError>> + use<T> {
        durable::wait_any(&self.0.journal, streams_of(children))
    }

    /// Runs a handler that may have steps and waits, and gives the verdict to [finish](crate::Queue::finish)
    /// with. A [`WorkerPool`](crate::WorkerPool) does this by itself.
    pub async fn run<R: IntoJobResult>(
        &self,
        handler: impl Future<Output = Result<R, JobError>>,
    ) -> Verdict {
        let handler = async { handler.await?.into_job_result().map_err(JobError::permanent) };
        durable::run(&self.0.journal, self.0.claimed.has_journal, handler).await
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
        self.output().send(data.with_header(JOB_EVENT_HEADER, event)).await.map(drop)
    }

    /// Waits until a pool tells the handler to stop: the job was cancelled, its lease was lost,
    /// its time is up, or the pool is shutting down. The handler is dropped two seconds later.
    pub async fn stopped(&self) {
        self.0.journal.stop.cancelled().await;
    }

    pub fn is_stopped(&self) -> bool {
        self.0.journal.stop.is_cancelled()
    }

    pub(super) fn stop(&self) {
        self.0.journal.stop.cancel();
    }

    pub(super) fn handle(&self) -> JobHandle {
        JobHandle::new(self.0.journal.namespace.clone(), self.id())
    }

    /// Whether some of its output was given up on during an outage.
    pub(super) fn has_lost_output(&self) -> bool {
        self.0.journal.has_lost_output()
    }

    pub(super) async fn flush(&self) -> Result<()> {
        self.0.journal.flush().await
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
