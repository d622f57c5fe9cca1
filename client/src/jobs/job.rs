//! A job as the worker that holds it sees it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anabranch_types::{
    ClaimedJob, Data, JOB_EVENT_HEADER, JobId, Lease, Name, Result, Timestamp, job_event,
};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::namespace::Namespace;
use crate::{Decode, IntoData, JobError, JobHandle, StreamProducer};

/// One attempt at a job. Clones are the same attempt.
#[derive(Clone)]
pub struct Job(Arc<ClaimedJobState>);

struct ClaimedJobState {
    namespace: Arc<Namespace>,
    claimed: ClaimedJob,
    /// Most jobs write nothing, and never pay for a producer.
    output: OnceLock<StreamProducer>,
    stop: CancellationToken,
}

impl Job {
    pub(super) fn new(namespace: Arc<Namespace>, claimed: ClaimedJob) -> Job {
        let (output, stop) = Default::default();
        Job(Arc::new(ClaimedJobState { namespace, claimed, output, stop }))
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

    /// Writes data, links and child jobs to the job's own stream. A later attempt supersedes the
    /// data. All of it is stored before the attempt is finished.
    pub fn output(&self) -> &StreamProducer {
        let producer = || self.handle().stream().producer_at(Name::WORKER, self.attempt(), 0);
        self.0.output.get_or_init(producer)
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
        self.0.stop.cancelled().await;
    }

    pub fn is_stopped(&self) -> bool {
        self.0.stop.is_cancelled()
    }

    pub(super) fn stop(&self) {
        self.0.stop.cancel();
    }

    pub(super) fn handle(&self) -> JobHandle {
        JobHandle::new(self.0.namespace.clone(), self.id())
    }

    /// Whether some of its output was given up on during an outage.
    pub(super) fn has_lost_output(&self) -> bool {
        self.0.output.get().is_some_and(StreamProducer::has_given_up)
    }

    pub(super) async fn flush(&self) -> Result<()> {
        match self.0.output.get() {
            Some(output) => output.flush().await,
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Job({}, attempt {})", self.id(), self.attempt())
    }
}
