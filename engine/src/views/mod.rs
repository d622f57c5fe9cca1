//! The merged view of a tree.
//!
//! [`Merge`] is its order, as a state machine with no I/O and no clock. [`ReadAhead`] plans the reads
//! that a merge asks for. [`checkpoints`] stores a merge's state, so that a position has only to name
//! a place, and [`junctions`] let an old history do without. [`ascent`] finds the views that a stream
//! is part of, and [`links`] the streams below one.

mod ahead;
pub mod ascent;
pub mod checkpoints;
pub mod junctions;
pub mod links;
mod merge;
mod open;
mod output;
mod read_ahead;
mod reads;
mod segment;
pub mod start;
mod state;
mod timeline;

pub use merge::{Merge, Step};
pub use output::Output;
pub use read_ahead::ReadAhead;
pub use reads::Found;
