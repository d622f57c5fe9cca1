//! Everything that is done to one stream.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Ack, AwaitOutcome, Cancel, Cancelled, ConsumerInfo, ConsumerRef, Data, Delete, Error,
    ErrorKind, ForkStream, GetProducer, GetStream, ListConsumers, Name, Offset, Outcome,
    ProducerInfo, Read, ReadPage, Record, RecordPage, Result, StreamInfo, StreamRef, Timestamp,
    Trim, Trimmed,
};
use serde::de::DeserializeOwned;

use crate::namespace::Namespace;
use crate::pages::{Listing, list, paged};
use crate::retry::{Caller, found, is_gone, overall, random_name};
use crate::{Batch, Consumer, Decode, FIRST_ATTEMPT, FollowOptions, Follower, StreamProducer};

/// How long one call waits for an outcome. Short enough for the proxies on the way.
const OUTCOME_WAIT: Duration = Duration::from_secs(20);
/// A read's first page is small, so that it comes soon. Later ones are large, to need few calls.
const LONG_READ_RECORDS: u32 = 10_000;

/// A handle with which to write, read, follow and manage one stream. The stream need not exist yet,
/// since its first append creates it.
#[derive(Clone)]
pub struct StreamHandle {
    namespace: Arc<Namespace>,
    stream: StreamRef,
}

impl StreamHandle {
    pub(crate) fn new(namespace: Arc<Namespace>, stream: StreamRef) -> StreamHandle {
        StreamHandle { namespace, stream }
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.namespace.caller
    }

    /// Gives the stream's full name.
    pub fn name(&self) -> &StreamRef {
        &self.stream
    }

    /// Fetches the stream's state and its range of offsets. The call fails if the stream does not
    /// exist.
    pub async fn info(&self) -> Result<StreamInfo> {
        let request = GetStream { stream: self.stream.clone() };
        self.caller().query(|backend, space| backend.get_stream(space, request.clone())).await
    }

    /// Creates the stream `name` as a fork of this one. The fork begins with this stream's records
    /// below the offset `before`, or with all of them for `None`. The records are shared and not
    /// copied, and later changes to either stream do not affect the other.
    ///
    /// Repeating the call gives the same fork.
    pub async fn fork(
        &self,
        name: impl AsRef<str>,
        before: impl Into<Option<Offset>>,
    ) -> Result<StreamHandle> {
        let request = ForkStream::new(self.stream.clone(), name.as_ref().parse()?, before.into());
        self.caller().write(|backend, space| backend.fork_stream(space, request.clone())).await?;
        Ok(StreamHandle::new(self.namespace.clone(), request.stream))
    }

    /// Makes a producer with a random id. That is enough for the client's own retries to store each
    /// batch once. To carry on after your program restarts, use
    /// [`resume_producer`](Self::resume_producer).
    pub fn producer(&self) -> StreamProducer {
        self.producer_from(random_name(), ProducerInfo::default())
    }

    /// Gives the producer called `id`, which carries on after its last stored batch, in the same
    /// attempt. If it has never written to this stream, it starts at its first batch.
    pub async fn resume_producer(&self, id: impl AsRef<str>) -> Result<StreamProducer> {
        let standing = self.producer_info(&id).await?;
        Ok(self.producer_from(Name::new(id), standing))
    }

    /// Gives the producer called `id`, which starts its work over in a new attempt. Once its first
    /// batch is stored, the server refuses its earlier attempts, and readers are told to drop their
    /// data.
    pub async fn restart_producer(&self, id: impl AsRef<str>) -> Result<StreamProducer> {
        let standing = self.producer_info(&id).await?;
        let attempt = standing.attempt.map_or(Some(FIRST_ATTEMPT), |last| last.checked_add(1));
        if attempt.is_none() {
            return Err(Error::invalid("this producer has used the highest attempt there is"));
        }
        Ok(self
            .producer_from(Name::new(id), ProducerInfo { attempt, next_sequence: 0, ..standing }))
    }

    /// Gives the producer called `id`, whose next batch has this attempt and sequence. A batch that
    /// was already stored under those numbers is answered as a duplicate.
    pub fn producer_at(&self, id: impl AsRef<str>, attempt: u32, sequence: u64) -> StreamProducer {
        let standing =
            ProducerInfo { stream_id: None, attempt: Some(attempt), next_sequence: sequence };
        self.producer_from(Name::new(id), standing)
    }

    fn producer_from(&self, id: Result<Name>, standing: ProducerInfo) -> StreamProducer {
        StreamProducer::new(self.namespace.clone(), self.stream.clone(), id, standing)
    }

    /// Fetches the current attempt and the next sequence of the producer called `id`.
    pub async fn producer_info(&self, id: impl AsRef<str>) -> Result<ProducerInfo> {
        let request = GetProducer { stream: self.stream.clone(), producer: Name::new(id)? };
        self.caller().query(|backend, space| backend.get_producer(space, request.clone())).await
    }

    /// Appends one batch under an idempotency key. A repeat from any process stores nothing, and is
    /// answered as a duplicate. Another batch under the same key is refused as
    /// [`ErrorKind::Divergent`].
    pub async fn append_once(&self, key: impl AsRef<str>, batch: impl Into<Batch>) -> Result<Ack> {
        self.producer_at(key, FIRST_ATTEMPT, 0).append(batch).await
    }

    /// Reads this stream's own records, from the oldest that it retains to the end that it has when
    /// the read begins. To include linked streams or wait for new records, use
    /// [`follow`](Self::follow).
    pub fn read(&self) -> Listing<Record> {
        self.read_to_end(self.read_request(None))
    }

    /// Reads as [`read`](Self::read) does, but starts at `offset`.
    pub fn read_from(&self, offset: Offset) -> Listing<Record> {
        self.read_to_end(self.read_request(Some(offset)))
    }

    /// Reads the last `count` data records, and the records of other kinds among and after them. A
    /// job's own records, such as its log lines, do not count as data.
    pub fn read_last(&self, count: u32) -> Listing<Record> {
        self.read_to_end(Read { last: Some(count), ..self.read_request(None) })
    }

    /// Reads as [`read`](Self::read) does, but starts at the first record that was written at or
    /// after `time`.
    pub fn read_since(&self, time: impl Into<Timestamp>) -> Listing<Record> {
        self.read_to_end(Read { since: Some(time.into()), ..self.read_request(None) })
    }

    fn read_to_end(&self, first: Read) -> Listing<Record> {
        let handle = self.clone();
        // The first page fixes which stream is read, and where it ends.
        paged((first, None), move |(request, end): (Read, Option<Offset>)| {
            let handle = handle.clone();
            async move {
                let RecordPage { mut records, next, info } = handle.fetch(&request).await?;
                let end = end.unwrap_or(info.next);
                records.envelopes.retain(|envelope| envelope.offset < end);
                let (stream_id, limit) = (Some(info.id), Some(LONG_READ_RECORDS));
                let rest = Read { stream_id, limit, ..handle.read_request(Some(next)) };
                Ok((records.into_decoder(), (next < end).then_some((rest, Some(end)))))
            }
        })
    }

    /// Reads one page of at most `limit` records, starting at the offset `from`. If the stream is
    /// open and has no record there yet, the call waits up to `wait` for one.
    pub async fn read_page(&self, from: Offset, limit: u32, wait: Duration) -> Result<ReadPage> {
        self.fetch(&Read { limit: Some(limit), wait, ..self.read_request(Some(from)) })
            .await?
            .decode()
    }

    fn read_request(&self, from: Option<Offset>) -> Read {
        Read { from, ..Read::new(self.stream.clone()) }
    }

    async fn fetch(&self, request: &Read) -> Result<RecordPage> {
        self.caller().query(|backend, space| backend.read(space, request.clone())).await
    }

    /// Follows the merged view of this stream and all that it links: first what is stored, and then
    /// each new record. The follower waits for the stream to exist. It ends once the stream has
    /// closed and no linked stream is left in the view.
    pub fn follow(&self) -> Follower {
        self.follow_with(FollowOptions::default())
    }

    /// Follows as [`follow`](Self::follow) does, but from another start, or with a filter or
    /// limits.
    pub fn follow_with(&self, options: FollowOptions) -> Follower {
        Follower::new(self.caller().clone(), self.stream.clone(), options)
    }

    /// Waits for the stream to close, and gives its outcome. The call also waits for a workflow's
    /// stream to be created, but fails if a job's stream does not exist.
    pub async fn outcome(&self) -> Result<Outcome> {
        let stream = self.stream.clone();
        // The first call does not wait, so that the later ones stay with the stream that it saw.
        let mut request = AwaitOutcome { stream, stream_id: None, wait: Duration::ZERO };
        loop {
            let call =
                self.caller().query(|backend, space| backend.await_outcome(space, request.clone()));
            let awaited =
                if self.stream.is_reserved() { Some(call.await?) } else { found(call.await)? };
            if let Some(awaited) = awaited {
                if let Some(outcome) = awaited.outcome {
                    return Ok(outcome);
                }
                request.stream_id = Some(awaited.stream_id);
            }
            request.wait = OUTCOME_WAIT;
        }
    }

    /// Waits for the stream to close, and decodes its result as JSON. A stream that completed with
    /// no result is decoded as `null`. If the stream failed or was cancelled, the error is
    /// [`ErrorKind::Closed`], which has that outcome.
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T> {
        result_of(&self.stream, self.outcome().await?)
    }

    /// Closes the stream as cancelled. A stream that is already closed keeps its outcome.
    pub async fn cancel(&self) -> Result<Cancelled> {
        self.cancel_as(false).await
    }

    /// Cancels this stream, and also the streams and jobs that it links, at any depth.
    pub async fn cancel_cascade(&self) -> Result<Cancelled> {
        self.cancel_as(true).await
    }

    async fn cancel_as(&self, cascade: bool) -> Result<Cancelled> {
        let request = Cancel { stream: self.stream.clone(), cascade, within: None };
        let meant = match found(self.info().await) {
            // A token may be good for a cancel and nothing else.
            Err(error) if *error.kind() == ErrorKind::Denied => None,
            info => info?.map(|info| info.id),
        };
        let caller = self.caller();
        match caller
            .write_at_most_once(|backend, space| backend.cancel(space, request.clone()))
            .await
        {
            // A repeat is harmless as long as the name means the same stream.
            Err(error) if error.may_have_written() => match self.info().await {
                Ok(info) if Some(info.id) == meant => caller
                    .write(|backend, space| backend.cancel(space, request.clone()))
                    .await
                    .map_err(|error| overall(error, true)),
                _ => Err(error),
            },
            answer => answer,
        }
    }

    /// Drops the records below the offset `before`. The trim stops early at a record that a
    /// consumer has yet to read, or whose job is unfinished or dead, and the answer then says why.
    pub async fn trim(&self, before: Offset) -> Result<Trimmed> {
        self.trim_as(before, false).await
    }

    /// Trims as [`trim`](Self::trim) does, but ignores consumers, and cancels the jobs that would
    /// have stopped it.
    pub async fn force_trim(&self, before: Offset) -> Result<Trimmed> {
        self.trim_as(before, true).await
    }

    async fn trim_as(&self, before: Offset, force: bool) -> Result<Trimmed> {
        let stream_id = Some(self.info().await?.id);
        let request = Trim { stream: self.stream.clone(), stream_id, before, force };
        self.caller().write(|backend, space| backend.trim(space, request.clone())).await
    }

    /// Deletes the stream, with its consumers and its jobs' streams. The call fails as
    /// [`ErrorKind::Blocked`] if a consumer has yet to read the stream, or if one of its jobs is
    /// unfinished or dead.
    pub async fn delete(&self) -> Result<()> {
        self.delete_as(false).await
    }

    /// Deletes as [`delete`](Self::delete) does, but ignores consumers, and cancels the jobs that
    /// would have blocked it.
    pub async fn force_delete(&self) -> Result<()> {
        self.delete_as(true).await
    }

    async fn delete_as(&self, force: bool) -> Result<()> {
        let stream_id = Some(self.info().await?.id);
        let request = Delete { stream: self.stream.clone(), stream_id, force };
        match self.caller().write(|backend, space| backend.delete(space, request.clone())).await {
            // It was there when the call began, so either this call or another has deleted it.
            Err(error) if is_gone(&error) => Ok(()),
            answer => answer,
        }
    }

    /// Loads the consumer of this stream's merged view that is called `name`. The consumer need not
    /// exist, since its first save creates it.
    pub async fn consumer(&self, name: impl AsRef<str>) -> Result<Consumer> {
        let consumer = ConsumerRef { stream: self.stream.clone(), name: Name::new(name)? };
        Consumer::load(self.caller().clone(), consumer, None).await
    }

    /// Lists this stream's consumers, each with its lag.
    pub fn consumers(&self) -> Listing<ConsumerInfo> {
        let stream = Some(self.stream.clone());
        list(self.caller(), move |backend, space, page| {
            backend.list_consumers(space, ListConsumers { stream: stream.clone(), page })
        })
    }
}

// This method is here because it takes a handle, and handles are built on producers.
impl StreamProducer {
    /// Appends a JOIN that waits only for the records that `child` has now, so the child can stay
    /// open for another turn. The call gives the child's next offset, which is where the next
    /// turn's link [starts](crate::StreamLink::starting_at).
    pub async fn join_at_end(&self, name: impl AsRef<str>, child: &StreamHandle) -> Result<Offset> {
        // The child may exist only through a link that is still on its way.
        self.flush().await?;
        let until = child.info().await?.next;
        self.append(Batch::new().join_until(name, until)).await?;
        Ok(until)
    }
}

/// So that a handle can stand wherever a stream's name does.
impl AsRef<str> for StreamHandle {
    fn as_ref(&self) -> &str {
        self.stream.as_str()
    }
}

impl fmt::Debug for StreamHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamHandle").field(&self.stream).finish()
    }
}

pub(crate) fn result_of<T: DeserializeOwned>(stream: &StreamRef, outcome: Outcome) -> Result<T> {
    let message = match &outcome {
        Outcome::Completed(Some(result)) => return result.decode(),
        Outcome::Completed(None) => return Data::raw_json("null").decode(),
        Outcome::Failed(error) => format!("{stream} failed: {}", error.to_text()),
        Outcome::Cancelled => format!("{stream} was cancelled"),
    };
    Err(Error::new(ErrorKind::Closed { outcome }, message))
}
