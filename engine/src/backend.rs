//! Routes each call to its rule, as a query of durable state or as part of a commit.

use anabranch_types::*;
use async_trait::async_trait;

use crate::engine::REQUEST_OVERHEAD_BYTES;
use crate::jobs::{self, PlainBatch, Queue, attempts, clear, inspect};
use crate::paging::{Paging, row_limit};
use crate::state::{Address, Topic, View};
use crate::streams::{self, Session, consumers, create, expiry, read, retention};
use crate::{Engine, SealedTarget};

const DEFAULT_READ_RECORDS: u32 = 1_000;
const MAX_READ_RECORDS: u32 = 10_000;

impl Engine {
    /// For a call that may create something in the namespace.
    fn owned(&self, namespace: &Name) -> Result<Name> {
        self.limits().check_name(namespace)?;
        Ok(namespace.clone())
    }

    /// The stream that a call is about to wait on. A job's stream that does not exist now never
    /// will, so it is pinned at once.
    async fn to_wait_on(
        &self,
        namespace: &Name,
        stream: StreamRef,
        pinned: Option<StreamId>,
    ) -> Result<(Address, Option<StreamId>)> {
        self.limits().check_stream(&stream)?;
        let pinned = match pinned {
            None if stream.is_reserved() => {
                Some(self.get_stream(namespace, GetStream { stream: stream.clone() }).await?.id)
            }
            pinned => pinned,
        };
        Ok((Address::new(namespace, stream), pinned))
    }

    pub(crate) async fn configure(
        &self,
        namespace: &Name,
        request: ConfigureQueue,
        target: Option<SealedTarget>,
    ) -> Result<QueueInfo> {
        self.limits().check_name(&request.queue)?;
        let (owned, queue) = (self.owned(namespace)?, request.queue.clone());
        self.commit(0, move |transaction| {
            jobs::queue::configure(transaction, &owned, &queue, &request.changes, target)
        })
        .await?;
        self.get_queue(namespace, QueueRef { queue: request.queue }).await
    }

    /// What a call on many attempts counts for against the bytes that may be waiting.
    fn weigh<T>(&self, attempts: &[T], size: impl Fn(&T) -> usize) -> Result<usize> {
        self.limits().check_batch_records(attempts.len())?;
        Ok(attempts.iter().map(|attempt| size(attempt) + REQUEST_OVERHEAD_BYTES).sum())
    }
}

#[async_trait]
impl Backend for Engine {
    async fn append(&self, namespace: &Name, request: Append) -> Result<Ack> {
        let mut session = Session::new(self.clone(), self.owned(namespace)?);
        let ack = session.submit(vec![request]).await?.await?.pop();
        ack.unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Indeterminate, "an append was not answered"))
        })
    }

    async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
        Ok(Box::new(Session::new(self.clone(), self.owned(namespace)?)))
    }

    async fn get_producer(&self, namespace: &Name, request: GetProducer) -> Result<ProducerInfo> {
        let address = Address::new(namespace, request.stream);
        self.query(move |view| streams::producer_info(view, &address, &request.producer)).await
    }

    async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
        crate::follow::follow(self, namespace, request).await
    }

    async fn create_stream(&self, namespace: &Name, request: CreateStream) -> Result<Created> {
        let create = create::Create::new(self.limits(), &self.owned(namespace)?, request)?;
        self.commit(create.bytes(), move |transaction| create.apply(transaction)).await
    }

    async fn read(&self, namespace: &Name, request: Read) -> Result<RecordPage> {
        let limit = row_limit(request.limit, DEFAULT_READ_RECORDS, MAX_READ_RECORDS)?;
        let (address, pinned) =
            self.to_wait_on(namespace, request.stream, request.stream_id).await?;
        let topic = Topic::stream(namespace, &address.stream);
        let query = move |view: View| read::page(view, &address, pinned, request.from, limit);
        let settled =
            |page: &ReadPage| !page.records.is_empty() || page.info.state != StreamState::Open;
        let page = self.long_poll(topic, request.wait, query, settled).await?;
        expiry::note_read(self, namespace, &page.info).await;
        Ok(crate::reframe::page(page))
    }

    async fn await_outcome(&self, namespace: &Name, request: AwaitOutcome) -> Result<Awaited> {
        let (address, pinned) =
            self.to_wait_on(namespace, request.stream, request.stream_id).await?;
        let topic = Topic::stream(namespace, &address.stream);
        let query = move |view: View| read::awaited(view, &address, pinned);
        self.long_poll(topic, request.wait, query, |awaited| awaited.outcome.is_some()).await
    }

    async fn get_stream(&self, namespace: &Name, request: GetStream) -> Result<StreamInfo> {
        let address = Address::new(namespace, request.stream);
        self.query(move |view| {
            Ok(address.expect(view.head(&address)?, None)?.info(address.stream.clone()))
        })
        .await
    }

    async fn list_streams(
        &self,
        namespace: &Name,
        request: ListStreams,
    ) -> Result<Page<StreamInfo>> {
        let (namespace, paging) = (namespace.clone(), Paging::new(&request.page)?);
        self.query(move |view| read::list(view, &namespace, &request.prefix, &paging)).await
    }

    async fn cancel(&self, namespace: &Name, request: Cancel) -> Result<Cancelled> {
        let Cancel { stream, cascade, within } = request;
        let address = Address::new(namespace, stream);
        self.commit(0, move |transaction| {
            streams::cancel::cancel(transaction, address, cascade, within)
        })
        .await
    }

    async fn trim(&self, namespace: &Name, request: Trim) -> Result<Trimmed> {
        let Trim { stream, stream_id, before, force } = request;
        let address = Address::new(namespace, stream);
        self.commit(0, move |transaction| {
            retention::trim(transaction, address, stream_id, before, force)
        })
        .await
    }

    async fn delete(&self, namespace: &Name, request: Delete) -> Result<()> {
        let address = Address::new(namespace, request.stream);
        self.commit(0, move |transaction| {
            retention::delete(transaction, address, request.stream_id, request.force)
        })
        .await
    }

    async fn delete_all(&self, namespace: &Name, request: DeleteAll) -> Result<DeletedAll> {
        streams::delete_all::delete_all(self, namespace, request).await
    }

    async fn set_age_limit(&self, namespace: &Name, request: SetAgeLimit) -> Result<()> {
        let namespace = self.owned(namespace)?;
        self.commit(0, move |transaction| streams::age::set(transaction, namespace, request)).await
    }

    async fn list_age_limits(
        &self,
        namespace: &Name,
        request: ListAgeLimits,
    ) -> Result<Page<AgeLimitInfo>> {
        let (namespace, paging) = (namespace.clone(), Paging::new(&request.page)?);
        self.query(move |view| streams::age::list(view, &namespace, &paging)).await
    }

    async fn save_consumer(&self, namespace: &Name, request: SaveConsumer) -> Result<()> {
        let save = consumers::Save::prepare(self, namespace, request).await?;
        self.commit(0, move |transaction| save.apply_unless_repeated(transaction)).await
    }

    async fn get_consumer(&self, namespace: &Name, request: ConsumerRef) -> Result<ConsumerInfo> {
        let namespace = namespace.clone();
        self.query(move |view| consumers::get(view, &namespace, &request)).await
    }

    async fn list_consumers(
        &self,
        namespace: &Name,
        request: ListConsumers,
    ) -> Result<Page<ConsumerInfo>> {
        let (namespace, paging) = (namespace.clone(), Paging::new(&request.page)?);
        self.query(move |view| consumers::list(view, &namespace, request.stream.as_ref(), &paging))
            .await
    }

    async fn delete_consumer(&self, namespace: &Name, request: ConsumerRef) -> Result<()> {
        let namespace = namespace.clone();
        self.commit(0, move |transaction| consumers::delete(transaction, &namespace, &request))
            .await
    }

    async fn enqueue(&self, namespace: &Name, request: Enqueue) -> Result<Enqueued> {
        let (namespace, batch) = (self.owned(namespace)?, PlainBatch::new(self.limits(), request)?);
        self.commit(batch.bytes(), move |transaction| batch.apply(transaction, &namespace)).await
    }

    async fn claim(&self, namespace: &Name, request: Claim) -> Result<Claimed> {
        jobs::claim::claim(self, namespace, request).await
    }

    async fn end_claim(&self, namespace: &Name, EndClaim { queue, id }: EndClaim) -> Result<()> {
        // Sending fails only if no claim waits.
        let _ = self.ended_claims().send((namespace.clone(), queue, id));
        Ok(())
    }

    async fn renew(&self, namespace: &Name, Renew { queue, leases }: Renew) -> Result<Answers> {
        let namespace = namespace.clone();
        self.commit(self.weigh(&leases, |_| 0)?, move |transaction| {
            Ok(Answers { answers: attempts::renew_each(transaction, &namespace, &queue, leases)? })
        })
        .await
    }

    async fn finish(&self, namespace: &Name, request: Finish) -> Result<Answers> {
        let (namespace, limits) = (namespace.clone(), *self.limits());
        let bytes = self.weigh(&request.attempts, |attempt| attempt.verdict.size())?;
        self.commit(bytes, move |transaction| {
            Queue::change(transaction, &namespace, &request.queue.clone(), |transaction, queue| {
                let answers =
                    attempts::finish_each(transaction, &limits, &namespace, queue, request)?;
                Ok(Answers { answers })
            })
        })
        .await
    }

    async fn finish_and_claim(
        &self,
        namespace: &Name,
        request: FinishAndClaim,
    ) -> Result<FinishedAndClaimed> {
        let bytes = self.weigh(&request.attempts, |attempt| attempt.verdict.size())?;
        jobs::claim::finish_and_claim(self, namespace, request, bytes).await
    }

    async fn get_job(&self, namespace: &Name, request: JobRef) -> Result<JobInfo> {
        let namespace = namespace.clone();
        self.query(move |view| inspect::job(view, &namespace, request.job)).await
    }

    async fn list_jobs(&self, namespace: &Name, request: ListJobs) -> Result<Page<JobInfo>> {
        let (namespace, paging) = (namespace.clone(), Paging::new(&request.page)?);
        self.query(move |view| {
            inspect::jobs(view, &namespace, &request.of, &request.states, &paging)
        })
        .await
    }

    async fn cancel_job(&self, namespace: &Name, request: JobRef) -> Result<()> {
        let namespace = namespace.clone();
        self.commit(0, move |transaction| jobs::cancel(transaction, &namespace, request.job)).await
    }

    async fn retry_dead(&self, namespace: &Name, request: DeadJobs) -> Result<Retried> {
        clear::for_each(self, namespace, request, clear::retry).await
    }

    async fn discard_dead(&self, namespace: &Name, request: DeadJobs) -> Result<Discarded> {
        Ok(Discarded {
            count: clear::for_each(self, namespace, request, clear::discard).await?.count,
        })
    }

    async fn configure_queue(
        &self,
        namespace: &Name,
        request: ConfigureQueue,
    ) -> Result<QueueInfo> {
        if let Some(TargetChange::Set(_)) = request.changes.target {
            return Err(Error::invalid(
                "a push target can be set only through a server, which encrypts it and delivers",
            ));
        }
        self.configure(namespace, request, None).await
    }

    async fn get_queue(&self, namespace: &Name, request: QueueRef) -> Result<QueueInfo> {
        let (namespace, now) = (namespace.clone(), self.time().wall());
        self.query(move |view| {
            inspect::queue(view, &namespace, Queue::find(view, &namespace, &request.queue)?, now)
        })
        .await
    }

    async fn list_queues(&self, namespace: &Name, request: ListQueues) -> Result<Page<QueueInfo>> {
        let (namespace, paging, now) =
            (namespace.clone(), Paging::new(&request.page)?, self.time().wall());
        self.query(move |view| inspect::queues(view, &namespace, &paging, now)).await
    }

    async fn delete_queue(&self, namespace: &Name, request: QueueRef) -> Result<()> {
        clear::delete_queue(self, namespace, request.queue).await
    }
}
