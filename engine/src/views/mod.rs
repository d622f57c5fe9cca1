//! The merged view of a tree. [`Merge`] is its order, as a state machine with no I/O and no clock.
//! [`Reads`] fetches the records that a merge asks for, and [`Sealer`] makes its state a position.

mod ahead;
mod merge;
mod output;
mod position;
mod reads;
mod segment;

pub use ahead::Then;
pub use merge::{Merge, Step};
pub use output::Output;
pub use position::{Sealer, bad_position};
pub use reads::{Found, Reads};
pub use segment::{Segment, UNBORN};
