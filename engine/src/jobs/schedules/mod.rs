//! Schedules. Each has one row and, unless it is paused, one alarm. When the alarm goes off, one
//! commit enqueues the tick's job and moves the alarm, so no crash can lose a tick or double it.

mod cadence;
pub mod calls;
mod plan;
pub mod ticks;
