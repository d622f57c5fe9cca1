//! Work on a whole store: backup and restore, verify and repair. Every function here blocks, and
//! one that takes a store needs it to be open in no engine.

mod audit;
mod backup;
mod copy;
mod repair;
mod split;

pub use backup::{BackupCheck, Restore, backup, backup_bytes, backup_closed};
pub use repair::{Findings, repair, verify};
pub use split::split;
