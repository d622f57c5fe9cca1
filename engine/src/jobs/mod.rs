//! Jobs and queues. A job is a record. The rest is one row for each job and the indexes that follow
//! from that row, all kept in the same commits as the log.

pub mod attempts;
pub mod cancel;
pub mod claim;
pub mod clear;
mod debounce;
pub mod delays;
pub mod dismissal;
pub mod enqueue;
pub mod groups;
pub mod history;
pub mod holds;
pub mod index;
pub mod inspect;
mod job;
pub mod journal;
pub mod minutes;
mod oldest_ready;
pub mod push;
mod queue;
mod rate;
pub mod recent;
pub mod schedules;
pub mod settings;
mod turns;
