//! Work on a whole store: backup and restore, verify and repair. Every function here blocks, and
//! all but [`backup`] need a store that no engine has open.

mod audit;
mod backup;
mod copy;
mod repair;

pub use backup::{Restore, backup};
pub use repair::{Findings, repair, verify};
