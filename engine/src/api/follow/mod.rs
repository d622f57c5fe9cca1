//! Follows: where one starts, how its merge is driven and shared, and how its places are kept reachable.
//!
//! ```text
//! start, resume  find a place, and give a driver there
//! driver         runs one merge, with its reads and waits
//! checkpointer   stores that merge's state as it goes
//! shared         lets the followers at one place share a driver and its pages
//! follower       takes those pages for one caller, through its filter
//! protect        checkpoints the views that a trim or a delete is about to cut into
//! wide_removals  does that a few views at a time, for the streams that very many hold
//! latecomers     notes the views that come to such a stream meanwhile
//! retire         leads their old histories into newer ones, so that few need such checkpoints
//! ```

mod budget;
mod calls;
mod checkpointer;
mod context;
mod directory;
mod driver;
mod follower;
mod latecomers;
mod protect;
mod resume;
mod retire;
mod shared;
mod start;
mod stored_history;
mod wide_removals;

pub use calls::{follow, prepare_save};
pub use context::Context;
pub use directory::Directory;
pub use protect::protect_views;
pub use wide_removals::WideRemovals;
