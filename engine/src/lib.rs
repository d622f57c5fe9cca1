//! The log engine. [`Engine`] implements [`anabranch_types::Backend`] on any [`Store`].
//!
//! | Folder | Job |
//! |---|---|
//! | `streams`, `follow`, `jobs`, `timers` | the rules, which read a view or change a transaction |
//! | `commit` | the one writer: group commit, the journal, packing and recovery |
//! | `state` | what is stored, and how memory and the store are read as one |
//! | `maintenance` | backup, restore, verify and repair |
//! | `store` | ordered key-value storage |

mod backend;
mod clock;
mod commit;
mod engine;
mod follow;
mod jobs;
pub mod maintenance;
pub mod metrics;
mod paging;
mod quota;
mod reframe;
mod state;
pub mod store;
mod streams;
mod timers;

pub use clock::{Clock, ManualClock, SystemClock};
pub use commit::Stepper;
pub use engine::{Config, Engine};
pub use jobs::push::{MAX_DELIVERIES, PushQueue, SealedTarget, TargetId};
pub use quota::{Quota, Share};
#[cfg(feature = "rocksdb")]
pub use store::RocksStore;
pub use store::{MemoryStore, Store};
