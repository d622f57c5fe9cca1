//! The rules of one stream: appending, knowing a resend, reading and trimming. What a link or a job
//! in a batch means is for the levels above.

mod append;
mod dedupe;
mod options;
mod producers;
pub mod prune;
pub mod read;
pub mod seek;
mod submission_cache;

pub use append::{Admission, StreamBatch, admit, record};
pub use dedupe::Identity;
pub use producers::{producer_info, supersede_author};
pub use submission_cache::SubmissionCache;
