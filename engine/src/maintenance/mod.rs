//! Work on a whole store: backup and restore, verify and repair. Every function here blocks, and
//! one that takes a store needs it to be open in no engine.
//!
//! A store is checked in two stages. The `screen` reads every row once, in key order, and names the
//! streams and jobs that may be wrong. The `audit` looks those up, says what is wrong with them, and
//! works out how to mend it.

mod agenda;
mod audit;
mod backup;
mod closed;
mod copy;
mod findings;
mod forks;
mod groups;
mod journals;
mod link_rows;
mod overlay;
mod pages;
mod pipe;
mod repair;
mod restore;
mod rows;
mod screen;
mod split;
mod verify;

pub use backup::backup_closed;
pub(crate) use backup::backup_open;
pub use closed::has_older_format;
pub use findings::Findings;
pub use pages::BackupCheck;
pub use repair::repair;
pub use restore::restore;
pub use split::split;
pub use verify::{verify, verify_by_look_ups};
