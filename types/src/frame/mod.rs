//! Records in the form in which they are stored and carried.
//!
//! An entry is encoded once, by its producer or by the first server that it reaches. The journal,
//! a chunk and a reply all hold those same bytes. They differ only in the envelope around them,
//! which says what the engine decided: the offset, the time and the author. The bytes are decoded
//! again by whoever needs the record, and by nobody in between.

mod entries;
mod entry_ref;
mod filtering;
mod items;
mod pages;
mod records;

pub use entries::Entries;
pub use entry_ref::MAX_LIST_LENGTH;
pub use entry_ref::{Appender, DataRef, EntryRef, ExtensionRef, OptionsRef};
pub use items::{EventRef, ItemDecoder, ItemRef, Items, ItemsBuilder, Slot};
pub use pages::{FollowPage, RecordPage, Rendered};
pub use records::{Envelope, RecordDecoder, RecordRef, Records};
