//! The rules that span streams, jobs and views: a batch with its links and jobs, cancels, retention,
//! consumers, and all that happens as time passes.
//!
//! No rule here does unbounded work in one commit. A call that is too large for one step becomes a
//! sweep, which [`chores`] carries on, also after a crash.

pub mod age;
pub mod append;
pub mod cascade;
pub mod chores;
pub mod consumers;
pub mod create;
pub mod delete_all;
pub mod expiry;
pub mod feed_consumers;
pub mod fork;
mod holds;
mod inherited_links;
pub mod kept_links;
pub mod prepare;
mod relinks;
pub mod removal;
pub mod retention;
pub mod retry;
pub mod runs;
pub mod search;
mod shares;
pub mod sweep;
pub mod timers;
mod unread;
