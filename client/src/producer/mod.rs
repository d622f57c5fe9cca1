//! Writing to a stream.

mod ledger;
mod pipeline;

use std::fmt;
use std::sync::Arc;

use anabranch_types::{Error, Name, Outcome, ProducerInfo, Result, StreamRef};

use self::ledger::Ledger;
pub use self::ledger::{FIRST_ATTEMPT, PendingAck};
pub(crate) use self::pipeline::Pipeline;
use crate::namespace::Namespace;
use crate::{Batch, IntoData, JobSpec};

/// Writes batches to one stream, each exactly once and in the order of the calls.
///
/// A call queues its batch at once. Await what it returns to know that the batch is on disk, or
/// go on and [`flush`](Self::flush) later. Clones are the same producer.
///
/// A refused batch stops all that were queued behind it, and every new one until the refusal has
/// been seen, in that batch's answer or through `flush`. The next batch then takes its place. After
/// an error that [may have written](crate::Error::may_have_written), send the same batches again:
/// those that had landed are answered as duplicates.
#[derive(Clone)]
pub struct StreamProducer {
    namespace: Arc<Namespace>,
    ledger: Arc<Ledger>,
    route: Option<Arc<dyn Route>>,
}

/// Stands between a job's handler and the producer that it writes with.
pub(crate) trait Route: Send + Sync {
    fn append(&self, batch: Batch) -> PendingAck;
    fn child(&self, name: &str) -> Result<StreamProducer>;
}

impl StreamProducer {
    pub(crate) fn new(
        namespace: Arc<Namespace>,
        stream: StreamRef,
        id: Result<Name>,
        standing: ProducerInfo,
    ) -> StreamProducer {
        StreamProducer {
            namespace,
            ledger: Arc::new(Ledger::new(stream, id, standing)),
            route: None,
        }
    }

    pub(crate) fn routed(&self, route: Arc<dyn Route>) -> StreamProducer {
        StreamProducer { route: Some(route), ..self.clone() }
    }

    pub fn stream(&self) -> &StreamRef {
        &self.ledger.stream
    }

    pub fn attempt(&self) -> u32 {
        self.ledger.attempt
    }

    /// Queues a value, a link, a job or a whole [`Batch`].
    ///
    /// It never waits, so a loop that does not await the answers must use [`send`](Self::send):
    /// a producer with 256 MiB unanswered refuses more.
    pub fn append(&self, batch: impl Into<Batch>) -> PendingAck {
        match &self.route {
            Some(route) => route.append(batch.into()),
            None => {
                let batch = batch.into().traced(None);
                self.ledger.queue(batch, |queued| self.namespace.appends.push(queued))
            }
        }
    }

    /// Waits until the client has room, then queues. It fails if the producer has been stopped.
    /// Dropping the future before it is ready queues nothing.
    pub async fn send(&self, batch: impl Into<Batch>) -> Result<PendingAck> {
        self.namespace.caller.connection.backlog.room().await;
        self.ledger.check_running()?;
        Ok(self.append(batch))
    }

    /// Waits for the answer to every batch queued so far, and gives the refusal that stopped the
    /// producer if that has not been seen.
    pub async fn flush(&self) -> Result<()> {
        self.ledger.flush().await
    }

    pub(crate) async fn answered(&self) -> Result<()> {
        self.ledger.answered().await
    }

    /// For a job's [output](crate::Job::output), gives a new stream that is linked under `name`. If the
    /// step or the attempt that opened it ends while it is open, the engine closes it as cancelled.
    pub fn child(&self, name: impl AsRef<str>) -> Result<StreamProducer> {
        self.ledger.id.clone()?;
        let no_job = || Error::invalid("only a job's output has child streams; link one instead");
        self.route.as_ref().ok_or_else(no_job)?.child(name.as_ref())
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.ledger.has_given_up()
    }

    /// Brings `stream` into the view of whoever follows this one.
    pub fn link(&self, name: impl AsRef<str>, stream: impl AsRef<str>) -> PendingAck {
        self.append(Batch::new().link(name, stream))
    }

    /// Holds back the rest of this stream, in the view, until the link's stream closes.
    pub fn join(&self, name: impl AsRef<str>) -> PendingAck {
        self.append(Batch::new().join(name))
    }

    /// Enqueues a job, whose id is in the [`Ack`](crate::Ack). For a link or options, append a [`JobSpec`].
    pub fn enqueue(&self, queue: impl AsRef<str>, payload: impl IntoData) -> PendingAck {
        self.append(JobSpec::new(queue, payload))
    }

    /// Closes the stream as completed, with no result.
    pub fn close(&self) -> PendingAck {
        self.append(Outcome::Completed(None))
    }

    /// Closes the stream as completed, with a result.
    pub fn complete(&self, result: impl IntoData) -> PendingAck {
        self.append(Batch::new().complete(result))
    }

    /// Closes the stream as failed.
    pub fn fail(&self, error: impl IntoData) -> PendingAck {
        self.append(Batch::new().fail(error))
    }
}

impl fmt::Debug for StreamProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamProducer").field(self.stream()).finish()
    }
}
