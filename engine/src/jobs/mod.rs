//! Jobs and queues. A job is a record; the rest is one row for each job, and indexes that follow
//! from that row, all kept in the same commits as the log.

pub mod attempts;
pub mod claim;
pub mod clear;
mod enqueue;
mod expiry;
mod frontier;
mod history;
mod index;
pub mod inspect;
mod job;
pub mod push;
pub mod queue;

pub use attempts::{cancel, check_lease_holder};
pub use enqueue::{EnqueueReceipt, Order, PlainBatch, enqueue_from_stream};
pub use expiry::{abandon_needed, first_needed, on_timer, purge, sweep};
pub use index::{indexed_under, rewrite, take_lost_turn};
pub use job::{Job, Source};
pub use queue::{Queue, QueueId};
