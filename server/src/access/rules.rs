//! What each call needs of a token. Most rules come from the table of calls. The guard calls a rule
//! by its call's name, so a call whose row says `own rule` does not compile until it has one here.

use std::collections::HashSet;
use std::fmt::Display;

use anabranch_types::*;
use parking_lot::Mutex;

use super::Grant;
use super::Right::{self, Admin, Consume, Work, Write};
use super::refusals::denied;
use super::token::Token;

const READ: &[Right] = &[Right::Read];
const EVERYTHING: &str = "every workflow and queue";
const MAX_WORKED_JOBS: usize = 10_000;

/// Jobs that were found to be in the token's queues, to spare a look-up for each line of output.
#[derive(Default)]
pub struct WorkedJobs(Mutex<HashSet<(Name, JobId)>>);

/// For a namespace that the token covers. Where a rule lists rights, any one of them will do.
pub struct Rules<'a> {
    pub token: &'a Token,
    pub namespace: &'a Name,
    pub backend: &'a dyn Backend,
    pub worked: &'a WorkedJobs,
}

/// The rule of a call whose row names rights on the request's `stream`, `job` or `queue`.
macro_rules! rule {
    ($call:ident($request:ty) [own rule]) => {};
    ($call:ident($request:ty) [$($right:ident)|+ on $subject:ident]) => {
        pub async fn $call(&self, request: &$request) -> Result<()> {
            self.$subject(&[$(Right::$right),+], &request.$subject).await
        }
    };
}

macro_rules! rules {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        $(rule!($call($request) $rights);)*
    };
}

impl Rules<'_> {
    for_each_call!(rules);

    /// A follow shows all that its root links, and a position is sealed to its root.
    pub async fn follow(&self, request: &mut Follow) -> Result<()> {
        self.stream_or_feed(READ, &request.stream, &mut request.scope).await
    }

    pub async fn append(&self, request: &mut Append) -> Result<()> {
        self.batch(&request.stream, request.entries.decode_except_data()).await?;
        if let Some((job, producer)) = request.stream.job().zip(request.producer.as_ref())
            && let Some(StepBatch { wait: Some(wait), .. }) =
                StepBatch::read(&producer.id, &request.entries)?
        {
            self.wait(job, &wait).await?;
        }
        match &mut request.save {
            Some(save) => self.save_consumer(save).await,
            None => Ok(()),
        }
    }

    /// Each of its appends is judged too.
    pub fn append_session(&self) -> Result<()> {
        self.demand(&[Write, Work], true, "any stream")
    }

    pub async fn create_stream(&self, request: &CreateStream) -> Result<()> {
        self.batch(&request.stream, request.entries.iter().cloned()).await
    }

    /// Whoever may read the fork sees the source's records and all that they link, as a link would show.
    pub async fn fork_stream(&self, request: &ForkStream) -> Result<()> {
        self.stream(READ, &request.source).await?;
        self.batch(&request.stream, request.entries.iter().cloned()).await
    }

    pub async fn get_producer(&self, request: &GetProducer) -> Result<()> {
        self.writer(&request.stream).await
    }

    /// A listing is refused, not filtered: its page tokens would give away the names left out.
    pub async fn list_streams(&self, ListStreams { prefix, .. }: &ListStreams) -> Result<()> {
        let covered = self.grant().covers_written_prefix(prefix);
        self.demand(READ, covered, format_args!("every stream with the prefix {prefix:?}"))
    }

    /// A link takes only the right to read, so it must not lend the right to cancel.
    pub async fn cancel(&self, request: &mut Cancel) -> Result<()> {
        self.narrow(&mut request.within);
        self.stream(&[Right::Cancel], &request.stream).await
    }

    /// This listing is narrowed and not refused, since its page tokens hold no names.
    pub async fn list_runs(&self, request: &mut ListRuns) -> Result<()> {
        self.narrow(&mut request.within);
        self.demand(READ, true, "any stream")
    }

    pub async fn search(&self, request: &mut Search) -> Result<()> {
        self.narrow(&mut request.within);
        self.demand(READ, true, "any stream or queue")
    }

    pub async fn delete_all(&self, request: &DeleteAll) -> Result<()> {
        let grant = self.grant();
        match &request.scope {
            Scope::Workflow(id) => self.stream(&[Admin], &StreamRef::workflow(id)?).await,
            Scope::Prefix(start) => {
                let covered = grant.covers_workflow_prefix(start);
                self.demand(&[Admin], covered, format_args!("every workflow that starts {start:?}"))
            }
            Scope::Namespace => self.demand(&[Admin], grant.covers_all_names(), EVERYTHING),
        }
    }

    pub async fn set_age_limit(&self, request: &SetAgeLimit) -> Result<()> {
        self.stream_or_all(&[Admin], request.stream.as_ref()).await
    }

    pub async fn list_age_limits(&self, _: &ListAgeLimits) -> Result<()> {
        self.stream_or_all(READ, None).await
    }

    /// The engine refuses the save if a consumer of the feed covers more than the token.
    pub async fn save_consumer(&self, request: &mut SaveConsumer) -> Result<()> {
        self.stream_or_feed(&[Consume], &request.stream, &mut request.scope).await
    }

    pub async fn get_consumer(&self, request: &ConsumerRef) -> Result<()> {
        self.consumer(&[Right::Read, Consume], request).await
    }

    pub async fn delete_consumer(&self, request: &ConsumerRef) -> Result<()> {
        self.consumer(&[Consume], request).await
    }

    /// The streams of jobs can have consumers too, and those of the feed can cover any stream.
    pub async fn list_consumers(&self, request: &ListConsumers) -> Result<()> {
        let rights = &[Right::Read, Consume];
        match request.stream.as_ref().filter(|stream| !stream.is_feed()) {
            Some(stream) => self.stream(rights, stream).await,
            None => self.demand(rights, self.grant().covers_all_names(), EVERYTHING),
        }
    }

    pub async fn enqueue(&self, request: &Enqueue) -> Result<()> {
        self.queue(&[Write], &request.queue).await?;
        for job in &request.jobs {
            self.run_after(&job.options).await?;
        }
        Ok(())
    }

    pub async fn read_journal(&self, request: &ReadJournal) -> Result<()> {
        let stream = StreamRef::of_job(request.job);
        match self.writer(&stream).await {
            Ok(()) => Ok(()),
            Err(_) => self.stream(READ, &stream).await,
        }
    }

    /// To run after a job tells how it ended, though not with what result.
    async fn run_after(&self, options: &JobOptions) -> Result<()> {
        for job in &options.after {
            self.job(&[Right::Read, Write], job).await?;
        }
        Ok(())
    }

    /// A wait copies the results of its streams, so it takes the right to read them. A job may always
    /// wait for what it enqueued itself, or had from the dead job that it succeeds.
    async fn wait(&self, waiter: JobId, wait: &Wait) -> Result<()> {
        let info = |job| self.backend.get_job(self.namespace, JobRef { job });
        let first = |job: JobInfo| job.origin.unwrap_or(job.id);
        for stream in &wait.streams {
            let Err(refusal) = self.stream(READ, stream).await else { continue };
            let Some(job) = stream.job() else { return Err(refusal) };
            let parent = match info(job).await {
                // The wait is told only that this job is gone.
                Err(error)
                    if *error.kind() == ErrorKind::NotFound && self.is_gone(stream).await =>
                {
                    continue;
                }
                child => child?.source.and_then(|source| source.owner()),
            };
            match parent {
                Some(parent) if parent == waiter => {}
                Some(parent) if first(info(parent).await?) == first(info(waiter).await?) => {}
                _ => return Err(refusal),
            }
        }
        Ok(())
    }

    async fn is_gone(&self, stream: &StreamRef) -> bool {
        let found = self.backend.get_stream(self.namespace, GetStream { stream: stream.clone() });
        found.await.is_err_and(|error| *error.kind() == ErrorKind::NotFound)
    }

    /// It waits no longer than the token lasts. To cut it off could cost its jobs an attempt.
    pub async fn claim(&self, request: &mut Claim) -> Result<()> {
        request.wait = request.wait.min(self.token.time_left());
        self.queue(&[Work], &request.queue).await
    }

    pub async fn list_jobs(&self, request: &ListJobs) -> Result<()> {
        match &request.of {
            JobsOf::Queue(queue) => self.queue(READ, queue).await,
            JobsOf::Workflow(id) => self.stream(READ, &StreamRef::workflow(id)?).await,
        }
    }

    pub async fn list_queues(&self, _: &ListQueues) -> Result<()> {
        self.demand(READ, self.grant().reach.all_queues, "every queue")
    }

    pub async fn list_schedules(&self, request: &ListSchedules) -> Result<()> {
        match &request.queue {
            Some(queue) => self.queue(READ, queue).await,
            None => self.list_queues(&ListQueues::default()).await,
        }
    }

    async fn batch(&self, stream: &StreamRef, entries: impl Iterator<Item = Entry>) -> Result<()> {
        self.writer(stream).await?;
        for entry in entries {
            match entry {
                // A job's child streams are its own to link.
                Entry::Open(link)
                    if link.stream.owner().is_some_and(|it| stream.owner() == Some(it)) => {}
                Entry::Open(link) => self.stream(READ, &link.stream).await?,
                Entry::Job(job) => {
                    self.queue(&[Write], &job.queue).await?;
                    self.run_after(&job.options).await?;
                    // With a unique key, the job that gets linked may be someone else's.
                    if job.link.is_some() && job.options.unique.is_some() {
                        self.queue(READ, &job.queue).await?;
                    }
                }
                Entry::Data(_) | Entry::Join(_) | Entry::Close(_) => {}
            }
        }
        Ok(())
    }

    /// A job's stream is written by the workers of its queue alone.
    async fn writer(&self, stream: &StreamRef) -> Result<()> {
        let Some(job) = stream.owner() else { return self.stream(&[Write], stream).await };
        self.demand(&[Work], true, format_args!("job {job}"))?;
        let key = (self.namespace.clone(), job);
        if self.grant().reach.all_queues || self.worked.0.lock().contains(&key) {
            return Ok(());
        }
        let queue = self.backend.get_job(self.namespace, JobRef { job }).await?.queue;
        self.demand(&[Work], self.grant().reach.has_queue(&queue), format_args!("job {job}"))?;
        let mut worked = self.worked.0.lock();
        if worked.len() >= MAX_WORKED_JOBS {
            worked.clear();
        }
        worked.insert(key);
        Ok(())
    }

    async fn stream(&self, rights: &[Right], stream: &StreamRef) -> Result<()> {
        let covered = self.has_any(rights) && self.covers(stream).await?;
        self.demand(rights, covered, format_args!("stream {stream}"))
    }

    /// The feed is not refused to a narrowed token. Its `scope` is narrowed to match.
    async fn stream_or_feed(
        &self,
        rights: &[Right],
        stream: &StreamRef,
        scope: &mut Option<FeedScope>,
    ) -> Result<()> {
        if !stream.is_feed() {
            return self.stream(rights, stream).await;
        }
        if !self.grant().covers_all_names() {
            scope.get_or_insert_default().within = Some(self.grant().reach.clone());
        }
        self.demand(rights, true, "the feed")
    }

    /// A consumer of the feed takes a token that covers all that the token which saved it did.
    async fn consumer(&self, rights: &[Right], consumer: &ConsumerRef) -> Result<()> {
        let mut own = None;
        self.stream_or_feed(rights, &consumer.stream, &mut own).await?;
        let Some(FeedScope { within, .. }) = own else { return Ok(()) };
        let saved = self.backend.get_consumer(self.namespace, consumer.clone()).await?;
        saved.scope.unwrap_or_default().check_within(within.as_ref(), &consumer.name)
    }

    async fn stream_or_all(&self, rights: &[Right], stream: Option<&StreamRef>) -> Result<()> {
        match stream {
            Some(stream) => self.stream(rights, stream).await,
            None => self.demand(rights, self.grant().reach.all_workflows, "every workflow"),
        }
    }

    async fn job(&self, rights: &[Right], job: &JobId) -> Result<()> {
        self.stream(rights, &StreamRef::of_job(*job)).await
    }

    async fn queue(&self, rights: &[Right], queue: &Name) -> Result<()> {
        self.demand(rights, self.grant().reach.has_queue(queue), format_args!("queue {queue}"))
    }

    /// A job is covered through its queue, or through the stream that enqueued it.
    async fn covers(&self, stream: &StreamRef) -> Result<bool> {
        let grant = self.grant();
        if grant.covers_all_names() {
            return Ok(true);
        }
        let queue_and_source = |job| async move {
            let job = self.backend.get_job(self.namespace, JobRef { job }).await?;
            Ok(Some((job.queue, job.source)))
        };
        grant.reach.covers(stream, queue_and_source).await
    }

    /// Has the engine keep a call to what the token covers.
    fn narrow(&self, within: &mut Option<Reach>) {
        if !self.grant().covers_all_names() {
            *within = Some(self.grant().reach.clone());
        }
    }

    fn demand(&self, rights: &[Right], covered: bool, subject: impl Display) -> Result<()> {
        if covered && self.has_any(rights) {
            return Ok(());
        }
        let rights: Vec<_> = rights.iter().map(|right| right.word()).collect();
        Err(denied(format!("the token lacks the {} right on {subject}", rights.join(" or "))))
    }

    fn has_any(&self, rights: &[Right]) -> bool {
        rights.iter().any(|right| self.grant().has(*right))
    }

    fn grant(&self) -> &Grant {
        &self.token.grant
    }
}
