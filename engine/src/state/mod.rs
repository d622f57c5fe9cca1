//! The log's state: recent layers of changes in memory, over the packed store.
//!
//! ```text
//! pending   the writer's open transaction, which only the writer sees
//! unsynced  the group before it, while that is being synced; only the writer sees it too
//! active    every durable commit since the last pack began
//! sealed    the layer being packed, the one before it as a cache, and the heads of a few more
//! store     everything up to the checkpoint
//! ```
//!
//! A layer is published only after its sync, so whatever a reader sees is durable. A [`View`] reads
//! all of these as one, and a [`Transaction`] is the only way to change them.

pub mod bulk;
mod fetched;
mod first_rows;
mod inherited;
mod layer;
pub mod paging;
mod records;
mod reindex;
mod run_index;
mod run_scan;
mod scan;
mod shared;
mod steps;
mod touches;
mod transaction;
pub mod two_way;
mod view;
mod watchers;

pub use first_rows::FirstRows;
pub use layer::{Dropped, Layer, batch_without, is_in_any};
pub use reindex::rebuild_feed_index;
pub use run_index::{RunEdits, rebuild_run_index};
pub use run_scan::RunFilter;
pub use shared::{Backlog, State};
pub use touches::{RecentFrames, Unpacked};
pub use transaction::{Transaction, Wake};
pub use view::{View, unless_damaged};
pub use watchers::{Subject, Watch};
