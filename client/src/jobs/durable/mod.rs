//! Steps and waits. The engine keeps the journal and decides when a wait ends. What is left to a worker
//! is to name each call, to give a replay what the first run got and in the same order, and to mute the
//! output that the first run sealed. docs/journal.md describes that for any language.

mod journal;
mod output;
mod replay;
mod run;
mod scope;
mod steps;
mod turns;
mod waits;

pub(super) use journal::Journal;
pub(super) use output::routed;
pub(super) use run::run;
pub(super) use steps::{spawn, step};
pub(super) use waits::{sleep, wait_all, wait_any, wait_signal};
