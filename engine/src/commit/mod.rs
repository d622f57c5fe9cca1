//! The write path: requests queue for one writer, which journals them in groups, and packs the
//! journal into the store in the background.

mod background;
mod format;
mod inbox;
mod journal;
mod outage;
mod pack;
mod packer;
mod request;
mod stepper;
mod writer;

pub use background::Scheduling;
pub use format::open_store;
pub use inbox::{Inbox, Message};
pub use journal::{next_group, replay};
pub use outage::Health;
pub use pack::pack;
pub use packer::Packer;
pub use request::{Request, Rule, reply, stopped_after};
pub use stepper::Stepper;
pub use writer::Writer;
