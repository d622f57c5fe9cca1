//! What a job has when its queue keeps it somewhere other than on the log.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Data, Error, Lease, ProducerInfo, StreamRef, job_event};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::namespace::Namespace;
use crate::{Decode, StreamProducer};

/// One attempt at a job that is kept outside Anabranch's log. A queue of your own passes it to
/// [`Job::plain`](crate::Job::plain).
#[derive(Clone, Debug)]
pub struct PlainClaim {
    /// The job's id, and the number of this attempt.
    pub lease: Lease,
    pub payload: Data,
    /// How long the lease lasts from the claim, and from each renewal.
    pub lease_time: Duration,
    /// How long the attempt may take. A pool then stops the handler and fails the attempt.
    pub timeout: Option<Duration>,
}

pub(super) struct Plain {
    /// Whatever the queue needs in order to renew and finish the attempt.
    pub receipt: Box<dyn Any + Send + Sync>,
    pub stop: CancellationToken,
    pub claimed_at: Instant,
}

/// The refusal of a call that only the log can serve.
pub(crate) fn needs_the_log(what: &str) -> Error {
    Error::invalid(format!("{what} needs a queue on Anabranch's log, and this one is not"))
}

/// A producer that refuses every batch. If the handler does not see that, its job's finish does.
pub(super) fn refusing_output(lease: Lease) -> StreamProducer {
    let refusal = needs_the_log("`job.output()`, with its data, links and child jobs,");
    let (namespace, stream) = (Arc::new(Namespace::unconnected()), StreamRef::of_job(lease.job));
    StreamProducer::new(namespace, stream, Err(refusal), ProducerInfo::default())
}

/// Gives a handler's log line or progress to `tracing`, since there is no stream to hold it.
pub(super) fn trace(Lease { job, attempt }: Lease, event: &str, data: &Data) {
    let text = data.to_text();
    match event {
        job_event::ERROR => tracing::error!(%job, attempt, line = &*text),
        job_event::WARNING => tracing::warn!(%job, attempt, line = &*text),
        job_event::PROGRESS => tracing::info!(%job, attempt, progress = &*text),
        _ => tracing::info!(%job, attempt, line = &*text),
    }
}
