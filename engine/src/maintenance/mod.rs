//! Work on a whole store: backup and restore, verify and repair. Every function here blocks, and
//! one that takes a store needs it to be open in no engine.

mod audit;
mod backup;
mod closed;
mod copy;
mod findings;
mod repair;
mod split;

pub(crate) use backup::backup_open;
pub use backup::{BackupCheck, Restore, backup_closed};
pub use closed::has_older_format;
pub use findings::Findings;
pub use repair::{repair, verify};
pub use split::split;
