//! Queues, jobs and workers.

mod attempt;
mod coalesce;
mod dead;
mod durable;
mod error;
mod handle;
mod handler;
mod job;
mod nudge;
mod plain;
mod pool;
mod queue;
mod queue_handle;
mod result;
mod schedules;

pub(crate) use coalesce::{Coalescer, Element, FinishThenClaim};
pub use dead::{DeadJob, DeadLetters};
pub use error::JobError;
pub use handle::JobHandle;
pub use handler::JobHandler;
pub use job::Job;
pub use plain::PlainClaim;
pub(crate) use plain::needs_the_log;
pub use pool::WorkerPool;
pub use queue::Queue;
pub use queue_handle::QueueHandle;
pub(crate) use queue_handle::list_jobs;
pub use result::{IntoJobResult, RawResult};
