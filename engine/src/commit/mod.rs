//! The write path. Requests queue for one writer, which applies them in groups, syncs each group to
//! the journal, and packs the journal into the store in the background.
//!
//! This level knows no stream and no job. Requests bring their own rules, and the writer is handed
//! its [`Timers`].

mod alarm;
mod background;
mod format;
mod group;
mod inbox;
mod journal;
mod lines;
mod outage;
mod pace;
mod pack;
mod packer;
mod request;
mod row_buffer;
mod writer;

pub use alarm::Timers;
pub use background::Scheduling;
pub use format::{Format, format_of, open_store};
pub use group::{Arrival, GROUP_BYTES, GroupLimit};
pub use inbox::{Inbox, Message, REQUEST_OVERHEAD_BYTES};
pub use journal::{next_group, replay};
pub use lines::{Tried, Waiter};
pub use outage::{Health, RETRY_INTERVAL};
pub use pack::pack;
pub use packer::Packer;
pub use request::{
    Applied, PlaceInLine, Request, Rule, SpaceUse, Unanswered, reply, stopped_after,
};
pub use writer::Writer;
