//! The log engine. [`Engine`] implements [`anabranch_types::Backend`] on any [`Store`].
//!
//! The modules are levels, and each imports only those above it in this table.
//!
//! | Level | Holds |
//! |---|---|
//! | `store`, `clock`, `meters` | Bytes on a disk, time, and counters |
//! | `schema` | Every key, row and frame, and their encoding |
//! | `state` | Recent layers over the store, and the views and transactions that read them as one |
//! | `format1` | The migration from the first format, and all code that reads that format |
//! | `commit` | The one writer, the journal and packs |
//! | `log` | The rules of one stream |
//! | `jobs`, `views`, `feed` | The rules of jobs, of the merged view and of the feed. None imports another |
//! | `ops` | The rules that span those, and all that happens as time passes |
//! | `maintenance` | Backup, restore, verify and repair |
//! | `api` | [`Engine`], and every call that waits |

mod api;
mod clock;
mod commit;
mod feed;
mod format1;
mod jobs;
mod log;
pub mod maintenance;
mod meters;
mod ops;
mod schema;
mod state;
pub mod store;
mod views;

pub use api::{Config, Engine, Quota, SURVEYED_ROWS, Share, SharedWaits, Stepper, Survey};
pub use clock::{Clock, ManualClock, Reading, SystemClock};
pub use jobs::push::MAX_DELIVERIES;
pub use meters::{Meters, Stopwatch};
pub use schema::{PushQueue, SealedTarget, TargetId};
#[cfg(feature = "rocksdb")]
pub use store::RocksStore;
pub use store::{MemoryStore, Store};
