//! Time. Rules never read a clock: they are handed a [`Moment`], which has three kinds of time.
//!
//! | Kind | While the server is down or frozen | When the wall clock is set back | Measures |
//! |---|---|---|---|
//! | [`Stamp`] | stands still | goes on | the order of records, patience, leases, time-outs |
//! | [`SteadyTime`] | goes on | goes on | the order of jobs, delays, rates, cleaning |
//! | wall time | goes on | goes back | the times that users see, and the ages of records |

mod moment;
mod source;
mod timekeeper;

pub use moment::{Moment, Stamp, SteadyTime};
pub use source::{Clock, ManualClock, Reading, SystemClock};
pub use timekeeper::Timekeeper;
