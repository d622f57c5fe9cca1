//! Routes each call to its rule, as a query of durable state or as part of a commit.

use anabranch_types::*;
use async_trait::async_trait;

use super::engine::Engine;
use super::session::Session;
use super::{claims, feed, follow, long_calls, push, reads, saves, schedules};
use crate::commit::{REQUEST_OVERHEAD_BYTES, SpaceUse};
use crate::jobs::enqueue::PlainJobs;
use crate::jobs::journal::signals;
use crate::jobs::schedules::calls;
use crate::jobs::{attempts, cancel, clear, holds, inspect, minutes, recent};
use crate::log::{self, read};
use crate::ops::create::Create;
use crate::ops::fork::{self, Fork};
use crate::ops::{age, consumers, feed_consumers, retry, runs, search};
use crate::schema::{Address, Queue, QueueName};
use crate::state::paging::Paging;
use crate::state::two_way::Wanted;

impl Engine {
    /// Checks the name of a namespace in which a call may create something.
    fn owned(&self, namespace: &Name) -> Result<Name> {
        self.limits().check_name(namespace)?;
        Ok(namespace.clone())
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
        self.runner().query(move |view| log::producer_info(view, &address, &request.producer)).await
    }

    async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
        if request.stream.is_feed() {
            return feed::follow(self, namespace, request).await;
        }
        if request.scope.is_some() {
            return Err(Error::invalid("only the feed takes a topic or a prefix"));
        }
        // A follow keeps its engine open.
        let held = (self.clone(), self.follows().take_one()?);
        follow::follow(&self.0.merges, self.limits(), namespace, request, held).await
    }

    async fn create_stream(&self, namespace: &Name, request: CreateStream) -> Result<Created> {
        let create = Create::new(self.limits(), &self.owned(namespace)?, request)?;
        self.runner().commit(create.bytes(), move |transaction| create.apply(transaction)).await
    }

    async fn fork_stream(&self, namespace: &Name, request: ForkStream) -> Result<Created> {
        let fork = Fork::new(self.limits(), &self.owned(namespace)?, request)?;
        self.runner().commit(fork.bytes(), move |transaction| fork.apply(transaction)).await
    }

    async fn get_ancestry(&self, namespace: &Name, request: GetStream) -> Result<Ancestry> {
        let address = Address::new(namespace, request.stream);
        self.runner().query(move |view| fork::ancestry(view, &address)).await
    }

    async fn read(&self, namespace: &Name, request: Read) -> Result<RecordPage> {
        reads::read(self, namespace, request).await
    }

    async fn await_outcome(&self, namespace: &Name, request: AwaitOutcome) -> Result<Awaited> {
        reads::await_outcome(self, namespace, request).await
    }

    async fn get_stream(&self, namespace: &Name, request: GetStream) -> Result<StreamInfo> {
        let address = Address::new(namespace, request.stream);
        self.runner()
            .query(move |view| Ok(read::head(view, &address)?.info(address.stream.clone())))
            .await
    }

    async fn list_streams(
        &self,
        namespace: &Name,
        request: ListStreams,
    ) -> Result<Page<StreamInfo>> {
        let (namespace, paging) = (namespace.clone(), Paging::new(&request.page)?);
        self.runner()
            .query(move |view| read::list(view, &namespace, &request.prefix, &paging))
            .await
    }

    async fn list_runs(&self, namespace: &Name, request: ListRuns) -> Result<RunList> {
        let namespace = namespace.clone();
        self.runner().query(move |view| runs::list(view, &namespace, &request)).await
    }

    async fn search(&self, namespace: &Name, request: Search) -> Result<Matches> {
        let (namespace, now) = (namespace.clone(), self.runner().time.now());
        self.runner().query(move |view| search::search(view, &namespace, &request, &now)).await
    }

    async fn cancel(&self, namespace: &Name, request: Cancel) -> Result<Cancelled> {
        long_calls::cancel(self, namespace, request).await
    }

    async fn trim(&self, namespace: &Name, request: Trim) -> Result<Trimmed> {
        long_calls::trim(self, namespace, request).await
    }

    async fn delete(&self, namespace: &Name, request: Delete) -> Result<()> {
        long_calls::delete(self, namespace, request).await
    }

    async fn delete_all(&self, namespace: &Name, request: DeleteAll) -> Result<DeletedAll> {
        long_calls::delete_all(self, namespace, request).await
    }

    async fn set_age_limit(&self, namespace: &Name, request: SetAgeLimit) -> Result<()> {
        let namespace = self.owned(namespace)?;
        self.runner()
            .commit_that(SpaceUse::Frees, 0, move |transaction| {
                age::set(transaction, namespace, request)
            })
            .await
    }

    async fn list_age_limits(
        &self,
        namespace: &Name,
        request: ListAgeLimits,
    ) -> Result<Page<AgeLimitInfo>> {
        let (namespace, paging) = (namespace.clone(), Paging::new(&request.page)?);
        self.runner().query(move |view| age::list(view, &namespace, &paging)).await
    }

    async fn save_consumer(&self, namespace: &Name, request: SaveConsumer) -> Result<()> {
        let save = saves::prepare(self, namespace, request).await?;
        self.runner().commit(0, move |transaction| save.apply_unless_repeated(transaction)).await
    }

    async fn get_consumer(&self, namespace: &Name, request: ConsumerRef) -> Result<ConsumerInfo> {
        let namespace = namespace.clone();
        self.runner()
            .query(move |view| match request.stream.is_feed() {
                true => feed_consumers::get(view, &namespace, &request.name),
                false => consumers::get(view, &namespace, &request),
            })
            .await
    }

    async fn list_consumers(
        &self,
        namespace: &Name,
        request: ListConsumers,
    ) -> Result<Page<ConsumerInfo>> {
        let (namespace, paging) = (namespace.clone(), Paging::new(&request.page)?);
        self.runner()
            .query(move |view| match request.stream.as_ref() {
                Some(stream) if stream.is_feed() => feed_consumers::list(view, &namespace, &paging),
                stream => consumers::list(view, &namespace, stream, &paging),
            })
            .await
    }

    async fn delete_consumer(&self, namespace: &Name, request: ConsumerRef) -> Result<()> {
        let namespace = namespace.clone();
        self.runner()
            .commit_that(SpaceUse::Frees, 0, move |transaction| match request.stream.is_feed() {
                true => feed_consumers::delete(transaction, &namespace, &request.name),
                false => consumers::delete(transaction, &namespace, &request),
            })
            .await
    }

    async fn enqueue(&self, namespace: &Name, request: Enqueue) -> Result<Enqueued> {
        let (namespace, batch) = (self.owned(namespace)?, PlainJobs::new(self.limits(), request)?);
        self.runner()
            .commit(batch.bytes(), move |transaction| batch.apply(transaction, &namespace))
            .await
    }

    async fn claim(&self, namespace: &Name, request: Claim) -> Result<Claimed> {
        claims::claim(self, namespace, request).await
    }

    async fn end_claim(&self, namespace: &Name, request: EndClaim) -> Result<()> {
        claims::end_claim(self, namespace, request);
        Ok(())
    }

    async fn renew(&self, namespace: &Name, Renew { queue, leases }: Renew) -> Result<Answers> {
        let namespace = namespace.clone();
        self.runner()
            .commit(self.weigh(&leases, |_| 0)?, move |transaction| {
                Ok(Answers {
                    answers: attempts::renew_each(transaction, &namespace, &queue, leases)?,
                })
            })
            .await
    }

    async fn finish(&self, namespace: &Name, request: Finish) -> Result<Answers> {
        let (namespace, limits) = (namespace.clone(), *self.limits());
        let bytes = self.weigh(&request.attempts, |attempt| attempt.verdict.size())?;
        self.runner()
            .commit(bytes, move |transaction| {
                Queue::change(
                    transaction,
                    &namespace,
                    &request.queue.clone(),
                    |transaction, queue| {
                        let answers = attempts::finish_each(
                            transaction,
                            &limits,
                            &namespace,
                            queue,
                            request,
                        )?;
                        Ok(Answers { answers })
                    },
                )
            })
            .await
    }

    async fn finish_and_claim(
        &self,
        namespace: &Name,
        request: FinishAndClaim,
    ) -> Result<FinishedAndClaimed> {
        let bytes = self.weigh(&request.attempts, |attempt| attempt.verdict.size())?;
        claims::finish_and_claim(self, namespace, request, bytes).await
    }

    async fn get_job(&self, namespace: &Name, request: JobRef) -> Result<JobInfo> {
        let (namespace, now) = (namespace.clone(), self.runner().time.now());
        self.runner().query(move |view| inspect::job(view, &namespace, request.job, &now)).await
    }

    async fn find_job(&self, namespace: &Name, request: FindJob) -> Result<JobInfo> {
        let (namespace, now) = (namespace.clone(), self.runner().time.now());
        self.runner().query(move |view| inspect::unique_job(view, &namespace, &request, &now)).await
    }

    async fn list_jobs(&self, namespace: &Name, request: ListJobs) -> Result<Page<JobInfo>> {
        let (namespace, now) = (namespace.clone(), self.runner().time.now());
        let (paging, ListJobs { of, states, .. }) = (Paging::new(&request.page)?, request);
        self.runner()
            .query(move |view| inspect::jobs(view, &namespace, &of, &states, &paging, &now))
            .await
    }

    async fn list_recent_jobs(&self, namespace: &Name, request: ListRecentJobs) -> Result<JobList> {
        let (namespace, now) = (namespace.clone(), self.runner().time.now());
        let wanted = Wanted::new(&request.page)?;
        self.runner()
            .query(move |view| {
                let queue = Queue::find(view, &namespace, &request.queue)?;
                wanted.page(|wanted| recent::find(view, &queue, &request.states, wanted, &now))
            })
            .await
    }

    async fn read_journal(&self, namespace: &Name, request: ReadJournal) -> Result<JournalPage> {
        reads::read_journal(self, namespace, request).await
    }

    async fn signal(&self, namespace: &Name, request: Signal) -> Result<Signalled> {
        let (limits, bytes) = (self.limits(), request.data.size());
        request
            .idempotency_key
            .iter()
            .chain([&request.name])
            .try_for_each(|it| limits.check_name(it))?;
        limits.check_record(bytes)?;
        let (namespace, digest) = (namespace.clone(), signals::digest(&request));
        self.runner().commit(bytes, move |it| signals::send(it, &namespace, request, digest)).await
    }

    async fn cancel_job(&self, namespace: &Name, request: JobRef) -> Result<()> {
        let namespace = namespace.clone();
        self.runner()
            .step(SpaceUse::Takes, move |it| cancel::job(it, &namespace, request.job))
            .await
    }

    async fn retry_dead(&self, namespace: &Name, request: DeadJobs) -> Result<Retried> {
        long_calls::clear_dead(self, namespace, request, (retry::retry, SpaceUse::Takes)).await
    }

    async fn discard_dead(&self, namespace: &Name, request: DeadJobs) -> Result<Discarded> {
        let discarded =
            long_calls::clear_dead(self, namespace, request, (clear::discard, SpaceUse::Frees));
        Ok(Discarded { count: discarded.await?.count })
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
        push::configure(self, namespace, request, None).await
    }

    async fn get_queue(&self, namespace: &Name, request: QueueRef) -> Result<QueueInfo> {
        let (name, now) = (QueueName::new(namespace, &request.queue), self.runner().time.now());
        self.runner().query(move |view| inspect::named_queue(view, &name, &now)).await
    }

    async fn get_queue_history(&self, namespace: &Name, request: QueueRef) -> Result<QueueHistory> {
        let (namespace, now) = (namespace.clone(), self.runner().time.now());
        self.runner()
            .query(move |view| {
                minutes::history(view, &Queue::find(view, &namespace, &request.queue)?, &now)
            })
            .await
    }

    async fn list_groups(&self, namespace: &Name, request: ListGroups) -> Result<Page<GroupInfo>> {
        let (namespace, paging, now) =
            (namespace.clone(), Paging::new(&request.page)?, self.runner().time.now());
        self.runner()
            .query(move |view| {
                holds::groups(view, &Queue::find(view, &namespace, &request.queue)?, &paging, &now)
            })
            .await
    }

    async fn list_queues(&self, namespace: &Name, request: ListQueues) -> Result<Page<QueueInfo>> {
        let (namespace, paging, now) =
            (namespace.clone(), Paging::new(&request.page)?, self.runner().time.now());
        self.runner().query(move |view| inspect::queues(view, &namespace, &paging, &now)).await
    }

    async fn delete_queue(&self, namespace: &Name, request: QueueRef) -> Result<()> {
        long_calls::delete_queue(self, QueueName::new(namespace, &request.queue)).await
    }

    async fn set_schedule(&self, namespace: &Name, request: SetSchedule) -> Result<ScheduleInfo> {
        schedules::set(self, self.owned(namespace)?, request).await
    }

    async fn get_schedule(&self, namespace: &Name, request: ScheduleRef) -> Result<ScheduleInfo> {
        schedules::get(self, namespace, request).await
    }

    async fn list_schedules(
        &self,
        namespace: &Name,
        request: ListSchedules,
    ) -> Result<Page<ScheduleInfo>> {
        schedules::list(self, namespace, request).await
    }

    async fn pause_schedule(&self, namespace: &Name, request: ScheduleRef) -> Result<ScheduleInfo> {
        schedules::change(self, namespace, request, (calls::pause, SpaceUse::Frees)).await
    }

    async fn resume_schedule(
        &self,
        namespace: &Name,
        request: ScheduleRef,
    ) -> Result<ScheduleInfo> {
        schedules::change(self, namespace, request, (calls::resume, SpaceUse::Takes)).await
    }

    async fn run_schedule(&self, namespace: &Name, request: ScheduleRef) -> Result<ScheduleRun> {
        schedules::change(self, namespace, request, (calls::run, SpaceUse::Takes)).await
    }

    async fn delete_schedule(&self, namespace: &Name, request: ScheduleRef) -> Result<()> {
        schedules::change(self, namespace, request, (calls::delete, SpaceUse::Frees)).await
    }
}
