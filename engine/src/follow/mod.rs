//! The merged view. `merge` is the order, as a state machine with no I/O and no clock; `follower`
//! feeds it records; `position` seals its state.

mod ahead;
mod follower;
mod merge;
mod output;
mod position;
mod reads;
mod segment;
mod start;

pub use position::Sealer;
pub use segment::Cursor;
pub use start::{Location, follow, locate};
