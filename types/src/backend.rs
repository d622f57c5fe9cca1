//! The interface that the engine implements, and that every transport carries.

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;

use crate::{Ack, Append, Follow, FollowPage, Name, Result};

/// The table of calls that take one request and give one reply. It is handed to `$consumer`, a
/// macro, so that a layer that treats all calls alike is written once and cannot miss one.
///
/// A row gives a call's request and reply, its [`CallKind`], and what it needs of a token. That is
/// any one of some rights on the request's `stream`, `job` or `queue`, or else the call's own rule
/// in the server's `access/rules.rs`.
///
/// A new call also needs its messages in a `.proto` file, and then `make generate`.
#[macro_export]
macro_rules! for_each_call {
    ($consumer:ident) => {
        $consumer! {
            /// Appends one batch. Over gRPC a refusal comes in the answer, because it can be too
            /// large for a status.
            append($crate::Append) -> $crate::Ack, Write, [own rule];
            /// Gives a producer's current attempt and next sequence, so that it can carry on.
            get_producer($crate::GetProducer) -> $crate::ProducerInfo, Query, [own rule];

            /// Creates a stream with settings. A stream that exists is left as it is, unless it is
            /// empty and exists only because a link named it.
            create_stream($crate::CreateStream) -> $crate::Created, Write, [own rule];
            /// Creates a stream that begins with the records of another, and copies none of them. A
            /// repeat answers that the fork existed. Any other stream of its name is a conflict.
            fork_stream($crate::ForkStream) -> $crate::Created, Write, [own rule];
            /// Reads one page of one stream, without following its links.
            read($crate::Read) -> $crate::RecordPage, WaitingQuery, [Read on stream];
            /// Waits for a stream to close, and so for a workflow's or a job's result.
            await_outcome($crate::AwaitOutcome) -> $crate::Awaited, WaitingQuery, [Read on stream];
            /// Gives a stream's state, and the range of offsets that it retains.
            get_stream($crate::GetStream) -> $crate::StreamInfo, Query, [Read | Write on stream];
            /// Tells which streams wrote the records that a fork inherited. It also finds a deleted
            /// stream, for as long as forks of it remain.
            get_ancestry($crate::GetStream) -> $crate::Ancestry, Query, [Read | Write on stream];
            /// Lists streams in the order of their names.
            list_streams($crate::ListStreams) -> $crate::Page<$crate::StreamInfo>, Query, [own rule];
            /// Lists runs, newest first: the streams that no other has linked, and those of the jobs
            /// that no stream enqueued and that have written something.
            list_runs($crate::ListRuns) -> $crate::RunList, Query, [own rule];
            /// Finds workflows and queues by the start of their names, and jobs by id or unique key.
            search($crate::Search) -> $crate::Matches, Query, [own rule];
            /// Closes a stream as cancelled. One that is closed already keeps its outcome.
            cancel($crate::Cancel) -> $crate::Cancelled, Write, [own rule];
            /// Drops the records below an offset. A close record always stays.
            trim($crate::Trim) -> $crate::Trimmed, Write, [Admin on stream];
            /// Deletes a stream, with its consumers and its jobs' streams.
            delete($crate::Delete) -> (), Write, [Admin on stream];
            /// Deletes many streams, but keeps any that a consumer or a job still needs. The call
            /// takes many commits, so repeat it if it fails part of the way through.
            delete_all($crate::DeleteAll) -> $crate::DeletedAll, Write, [own rule];
            /// Sets or removes the age limit of a stream or of the namespace. Older records are
            /// trimmed, and a closed stream is deleted once its close is that old.
            set_age_limit($crate::SetAgeLimit) -> (), Write, [own rule];
            /// Lists the age limits, each with what kept it from trimming when it last ran.
            list_age_limits($crate::ListAgeLimits) -> $crate::Page<$crate::AgeLimitInfo>, Query, [own rule];

            /// Saves a consumer's position. It is a conflict if the consumer has been saved since
            /// the given version.
            save_consumer($crate::SaveConsumer) -> (), Write, [own rule];
            /// Gives a consumer's position, version and lag.
            get_consumer($crate::ConsumerRef) -> $crate::ConsumerInfo, Query, [own rule];
            /// Lists the consumers of one stream, of the feed, or of every stream.
            list_consumers($crate::ListConsumers) -> $crate::Page<$crate::ConsumerInfo>, Query, [own rule];
            /// Deletes a consumer, so that it no longer keeps records from being trimmed or
            /// deleted.
            delete_consumer($crate::ConsumerRef) -> (), Write, [own rule];

            /// Enqueues jobs that belong to no workflow, all or none.
            enqueue($crate::Enqueue) -> $crate::Enqueued, Write, [own rule];
            /// Takes ready jobs. Each attempt is on disk before its worker has it.
            claim($crate::Claim) -> $crate::Claimed, WaitingWrite, [own rule];
            /// Makes the waiting claim with this id answer now, as if its wait were over. It stores
            /// nothing, and does nothing if no such claim waits, so repeat it until the claim has
            /// answered.
            end_claim($crate::EndClaim) -> (), Write, [Work on queue];
            /// Extends leases, so that each lasts a whole lease time from now.
            renew($crate::Renew) -> $crate::Answers, Write, [Work on queue];
            /// Ends attempts, each with its verdict. It is safe to repeat a completion. It is also
            /// safe to repeat a failure or a release, until the job's next attempt has ended.
            finish($crate::Finish) -> $crate::Answers, Write, [Work on queue];
            /// Ends attempts, and in the same commit claims up to one ready job for each that it
            /// ends. It does not wait for jobs, and takes none from a queue with a concurrency
            /// limit. A repeat claims again.
            finish_and_claim($crate::FinishAndClaim) -> $crate::FinishedAndClaimed, Write, [Work on queue];
            /// Gives a job's state, its latest failures, and what it is waiting for.
            get_job($crate::JobRef) -> $crate::JobInfo, Query, [Read on job];
            /// Finds the job that a queue retains with this unique key.
            find_job($crate::FindJob) -> $crate::JobInfo, Query, [Read on queue];
            /// Lists a queue's jobs state by state, each by due time, or a workflow's in the order
            /// of their records. An empty page is not the last if it has a `next`.
            list_jobs($crate::ListJobs) -> $crate::Page<$crate::JobInfo>, Query, [own rule];
            /// Lists a queue's jobs in all the given states together, latest due time first.
            list_recent_jobs($crate::ListRecentJobs) -> $crate::JobList, Query, [Read on queue];
            /// Reads a job's steps and waits, or watches for the end of a wait.
            read_journal($crate::ReadJournal) -> $crate::JournalPage, WaitingQuery, [own rule];
            /// Sends a value to a job. Signals of one name are kept in order until its waits take them.
            signal($crate::Signal) -> $crate::Signalled, Write, [Signal | Write on job];
            /// Cancels a job, and all that it spawned.
            cancel_job($crate::JobRef) -> (), Write, [Cancel on job];
            /// Replaces dead jobs with new ones, which keep their finished steps and have a fresh
            /// budget of attempts.
            retry_dead($crate::DeadJobs) -> $crate::Retried, Write, [Admin on queue];
            /// Removes dead jobs without running them again.
            discard_dead($crate::DeadJobs) -> $crate::Discarded, Write, [Admin on queue];

            /// Changes a queue's settings, and creates it if it does not exist.
            configure_queue($crate::ConfigureQueue) -> $crate::QueueInfo, Write, [Admin on queue];
            /// Gives a queue's settings and its counts of jobs.
            get_queue($crate::QueueRef) -> $crate::QueueInfo, Query, [Read | Write | Work on queue];
            /// Gives, for each minute of the last hour, how many jobs a queue held and what became
            /// of them.
            get_queue_history($crate::QueueRef) -> $crate::QueueHistory, Query, [Read | Write | Work on queue];
            /// Lists the groups that have ready or running jobs, by name. An empty page is not the
            /// last if it has a `next`.
            list_groups($crate::ListGroups) -> $crate::Page<$crate::GroupInfo>, Query, [Read on queue];
            /// Lists the queues, each with its settings and its counts of jobs.
            list_queues($crate::ListQueues) -> $crate::Page<$crate::QueueInfo>, Query, [own rule];
            /// Deletes a queue and its schedules, and cancels its unfinished jobs.
            delete_queue($crate::QueueRef) -> (), Write, [Admin on queue];

            /// Creates or replaces a schedule. Setting one again unchanged does nothing. A paused
            /// schedule stays paused, and the next tick stays the same unless the timing changes.
            set_schedule($crate::SetSchedule) -> $crate::ScheduleInfo, Write, [Admin on queue];
            /// Gives a schedule, with its next tick and its last job.
            get_schedule($crate::ScheduleRef) -> $crate::ScheduleInfo, Query, [Read on queue];
            /// Lists schedules by queue, and then by name.
            list_schedules($crate::ListSchedules) -> $crate::Page<$crate::ScheduleInfo>, Query, [own rule];
            /// Stops a schedule from enqueueing jobs until it is resumed.
            pause_schedule($crate::ScheduleRef) -> $crate::ScheduleInfo, Write, [Admin on queue];
            /// Lets a paused schedule enqueue jobs again. The ticks that passed during the pause
            /// get no job.
            resume_schedule($crate::ScheduleRef) -> $crate::ScheduleInfo, Write, [Admin on queue];
            /// Enqueues the schedule's job now, even if it is paused. A repeat enqueues another.
            run_schedule($crate::ScheduleRef) -> $crate::ScheduleRun, Write, [Write on queue];
            /// Deletes a schedule. The jobs that it has already enqueued stay in the queue.
            delete_schedule($crate::ScheduleRef) -> (), Write, [Admin on queue];
        }
    };
}

/// Whether a call may change something, and whether it may wait for as long as its caller likes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Query,
    WaitingQuery,
    Write,
    WaitingWrite,
}

impl CallKind {
    /// Whether the call changes nothing, so that it is safe to drop or repeat at any moment.
    pub fn is_query(self) -> bool {
        matches!(self, CallKind::Query | CallKind::WaitingQuery)
    }
}

macro_rules! define_backend {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        /// The interface that has every call of Anabranch. Each call is tried only once.
        /// Every name in a request belongs to the call's namespace, so no call reaches another.
        ///
        /// A write that succeeds is on disk. Dropping its future does not take it back.
        #[async_trait]
        pub trait Backend: Send + Sync + 'static {
            $($(#[$doc])* async fn $call(&self, namespace: &Name, request: $request) -> Result<$reply>;)*

            /// Opens an ordered pipeline of appends.
            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>>;

            /// Follows a merged view, or [the feed](crate::StreamRef::FEED).
            /// The follow does no work while the pages are not being read.
            async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages>;
        }
    };
}

for_each_call!(define_backend);

pub type FollowPages = BoxStream<'static, Result<FollowPage>>;

/// One answer for each append that was submitted together, in order. The outer error ends the
/// session: open another, and resend all that has not been answered.
pub type PendingAcks = BoxFuture<'static, Result<Vec<Result<Ack>>>>;

#[async_trait]
pub trait AppendSession: Send {
    /// Queues appends behind those submitted before. It waits only for room in the queue.
    async fn submit(&mut self, appends: Vec<Append>) -> Result<PendingAcks>;
}
