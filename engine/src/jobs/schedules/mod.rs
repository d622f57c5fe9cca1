//! Schedules. Each has one row and, unless it is paused, an alarm. When the alarm goes off, one
//! commit enqueues the tick's job and moves the alarm, so no crash can lose a tick or double it.

mod cadence;
pub mod calls;
mod open_ticks;
mod plan;
pub mod ticks;
