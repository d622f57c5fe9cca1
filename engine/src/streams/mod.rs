//! The rules of one stream: creating, appending, reading, cancelling, trimming, expiry, and its consumers.

pub mod age;
mod append;
pub mod cancel;
pub mod consumers;
pub mod create;
mod dedupe;
pub mod delete_all;
pub mod expiry;
mod options;
mod prepare;
mod producers;
pub mod prune;
pub mod read;
mod recall;
pub mod retention;
mod session;

use anabranch_types::{Entry, Offset, Result, StreamId, StreamRef};
pub use consumers::{Consumer, Pin};
pub use producers::{producer_info, supersede};
use serde::{Deserialize, Serialize};
pub use session::Session;

use crate::state::{Encoded, Head, Transaction};

/// Indexes an OPEN or a job record, so that finding those does not take reading the stream.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub offset: Offset,
    pub stream: StreamRef,
    pub id: StreamId,
    /// Followers and cascades go on into the target.
    pub linked: bool,
    /// The target is the stream of a job that this record enqueued.
    pub owns_job: bool,
}

/// Appends a record of the engine's own. The caller puts the head.
pub fn record(transaction: &mut Transaction, head: &mut Head, entry: Entry) -> Result<Offset> {
    if let Entry::Close(outcome) = &entry {
        head.state = outcome.into();
    }
    Ok(transaction.append(head, None, Encoded::new(&[entry])?, &[]).start)
}
