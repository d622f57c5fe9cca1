//! The engine as its callers see it. The levels below have rules, which neither wait nor know of
//! threads. This level runs those rules, and does all the waiting.

mod backend;
mod backups;
mod claims;
mod cleaner;
mod engine;
mod feed;
mod follow;
mod long_calls;
mod push;
mod quota;
mod reads;
mod runner;
mod saves;
mod schedules;
mod session;
mod shared_waits;
mod stepper;
mod survey;

pub use engine::{Config, Engine};
pub use quota::{Quota, Share};
pub use shared_waits::SharedWaits;
pub use stepper::Stepper;
pub use survey::{SURVEYED_ROWS, Survey};
