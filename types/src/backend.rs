//! The interface that the engine implements, and that every transport carries.

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;

use crate::{Ack, Append, Follow, FollowPage, Name, Result};

/// The table of calls that take one request and give one reply. It is handed to `$consumer`, a
/// macro, so that a layer that treats all calls alike is written once and cannot miss one.
#[macro_export]
macro_rules! for_each_call {
    ($consumer:ident) => {
        $consumer! {
            append($crate::Append) -> $crate::Ack;
            get_producer($crate::GetProducer) -> $crate::ProducerInfo;

            create_stream($crate::CreateStream) -> $crate::Created;
            read($crate::Read) -> $crate::ReadPage;
            await_outcome($crate::AwaitOutcome) -> $crate::Awaited;
            get_stream($crate::GetStream) -> $crate::StreamInfo;
            list_streams($crate::ListStreams) -> $crate::Page<$crate::StreamInfo>;
            cancel($crate::Cancel) -> $crate::Cancelled;
            trim($crate::Trim) -> $crate::Trimmed;
            delete($crate::Delete) -> ();
            delete_all($crate::DeleteAll) -> $crate::DeletedAll;
            set_age_limit($crate::SetAgeLimit) -> ();
            list_age_limits($crate::ListAgeLimits) -> $crate::Page<$crate::AgeLimitInfo>;

            save_consumer($crate::SaveConsumer) -> ();
            get_consumer($crate::ConsumerRef) -> $crate::ConsumerInfo;
            list_consumers($crate::ListConsumers) -> $crate::Page<$crate::ConsumerInfo>;
            delete_consumer($crate::ConsumerRef) -> ();

            enqueue($crate::Enqueue) -> $crate::Enqueued;
            claim($crate::Claim) -> $crate::Claimed;
            renew($crate::Renew) -> $crate::Answers;
            finish($crate::Finish) -> $crate::Answers;
            finish_and_claim($crate::FinishAndClaim) -> $crate::FinishedAndClaimed;
            get_job($crate::JobRef) -> $crate::JobInfo;
            list_jobs($crate::ListJobs) -> $crate::Page<$crate::JobInfo>;
            cancel_job($crate::JobRef) -> ();
            retry_dead($crate::DeadJobs) -> $crate::Retried;
            discard_dead($crate::DeadJobs) -> $crate::Discarded;

            configure_queue($crate::ConfigureQueue) -> $crate::QueueInfo;
            get_queue($crate::QueueRef) -> $crate::QueueInfo;
            list_queues($crate::ListQueues) -> $crate::Page<$crate::QueueInfo>;
            delete_queue($crate::QueueRef) -> ();
        }
    };
}

/// Whether a call of the table changes nothing. One is taken to write unless it is known not to.
pub fn is_query(call: &str) -> bool {
    matches!(call, "read" | "await_outcome")
        || call.starts_with("get_")
        || call.starts_with("list_")
}

macro_rules! define_backend {
    ($($call:ident($request:ty) -> $reply:ty;)*) => {
        /// Everything that Anabranch does, with no retries. Each request's type says what its call
        /// does. Every name in a request belongs to the call's namespace, so nothing crosses one.
        ///
        /// A write that succeeds is on disk. Dropping its future does not take it back.
        #[async_trait]
        pub trait Backend: Send + Sync + 'static {
            $(async fn $call(&self, namespace: &Name, request: $request) -> Result<$reply>;)*

            /// Opens an ordered pipeline of appends.
            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>>;

            /// Does no work while the pages are not being read.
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
