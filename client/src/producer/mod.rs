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
/// A call queues its batch at once. Await what it returns to know that the batch is on disk, or go
/// on and [`flush`](Self::flush) later. Clones are the same producer.
///
/// If a batch is refused, so are all those queued behind it, so that the stream has no hole. The
/// producer then refuses new batches until you have seen the error, in that batch's answer or from
/// `flush`. The next batch takes the place of the refused one.
///
/// After an error that [may have written](crate::Error::may_have_written), send the same batches
/// again. Those that were stored are answered as duplicates.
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

    /// Gives the name of the stream that this producer writes to.
    pub fn stream(&self) -> &StreamRef {
        &self.ledger.stream
    }

    /// Gives the attempt that this producer's batches belong to.
    pub fn attempt(&self) -> u32 {
        self.ledger.attempt
    }

    /// Queues a value, a link, a job or a whole [`Batch`]. Await the answer to know that it is on
    /// disk.
    ///
    /// This call never waits for room, and a producer with 256 MiB of unanswered batches refuses
    /// more. So a loop that does not await the answers must use [`send`](Self::send).
    pub fn append(&self, batch: impl Into<Batch>) -> PendingAck {
        match &self.route {
            Some(route) => route.append(batch.into()),
            None => {
                let batch = batch.into().traced(None);
                self.ledger.queue(batch, |queued| self.namespace.appends.push(queued))
            }
        }
    }

    /// Waits until the client has at most 16 MiB of unanswered batches, and then queues this one.
    /// It does not wait for the disk, so it suits a fast loop, such as one over a model's tokens.
    ///
    /// The call fails if an earlier batch was refused and you have not yet seen that error.
    /// Dropping the future before it is ready queues nothing.
    pub async fn send(&self, batch: impl Into<Batch>) -> Result<PendingAck> {
        self.namespace.caller.connection.backlog.room().await;
        self.ledger.check_running()?;
        Ok(self.append(batch))
    }

    /// Waits for the answer to every batch queued so far. If one was refused and you have not yet
    /// seen its error, the call fails with that error, and the producer takes batches again.
    pub async fn flush(&self) -> Result<()> {
        self.ledger.flush().await
    }

    pub(crate) async fn answered(&self) -> Result<()> {
        self.ledger.answered().await
    }

    /// Opens a new stream that is linked from the job's stream under `name`, and gives its
    /// producer. Only a job's [output](crate::Job::output) has child streams, so the call fails on
    /// any other producer.
    ///
    /// If the step or the attempt that opened the stream ends while it is open, the engine closes
    /// it as cancelled.
    pub fn child(&self, name: impl AsRef<str>) -> Result<StreamProducer> {
        self.ledger.id.clone()?;
        let no_job = || Error::invalid("only a job's output has child streams; link one instead");
        self.route.as_ref().ok_or_else(no_job)?.child(name.as_ref())
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.ledger.has_given_up()
    }

    pub(crate) fn check_none_dropped(&self) -> Result<()> {
        self.ledger.check_none_dropped()
    }

    /// Appends a link called `name`, which brings `stream` into the view of whoever follows this
    /// stream. The linked stream is created if it does not exist.
    pub fn link(&self, name: impl AsRef<str>, stream: impl AsRef<str>) -> PendingAck {
        self.append(Batch::new().link(name, stream))
    }

    /// Appends a JOIN, which makes followers finish the stream that is linked as `name` before they
    /// go on with this one. A JOIN only orders the view, so this call does not wait for that
    /// stream.
    pub fn join(&self, name: impl AsRef<str>) -> PendingAck {
        self.append(Batch::new().join(name))
    }

    /// Appends a job for `queue` to this stream. The job's id is in the [`Ack`](crate::Ack). To
    /// link the job or give it options, append a [`JobSpec`].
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

    /// Closes the stream as failed, with this error.
    pub fn fail(&self, error: impl IntoData) -> PendingAck {
        self.append(Batch::new().fail(error))
    }
}

impl fmt::Debug for StreamProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamProducer").field(self.stream()).finish()
    }
}
