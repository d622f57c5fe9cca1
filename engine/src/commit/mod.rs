//! The write path: requests queue for one writer, which journals them in groups, and packs the
//! journal into the store in the background.

mod format;
mod journal;
mod pack;
mod packer;
mod request;
mod writer;

pub use format::open_store;
pub use journal::{next_group, replay};
pub use pack::pack;
pub use request::{Request, Rule};
pub use writer::{Health, Message, Writer};
