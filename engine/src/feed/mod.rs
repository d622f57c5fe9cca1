//! The feed: every record of a namespace once, in the order of their stamps.
//!
//! ```text
//! stamps   0 ........... packed ........... | ..... in layers ..... now
//! found by an index of chunks, from packs   | the heads that each commit group touched
//! ```
//!
//! Neither costs an append a key. A reader [walks](walk) these for the frames ahead of it, and keeps
//! the earliest in a [window](window) of bounded size. It keeps nothing for each stream, so its
//! position is a point in the commit order. Trims and deletes are [logged](removals), so that a
//! reader who comes too late for some records is told.

mod pages;
mod position;
pub mod removals;
mod scope;
mod since;
pub mod tidy;
mod walk;
mod window;

pub use pages::Pages;
pub use position::Position;
pub use scope::{covers, origin, reaches};
pub use since::point_before;
pub use walk::count_ahead;
pub use window::Window;
