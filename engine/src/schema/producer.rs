//! What dedupe keeps, in a stream's head or in a row beside it.

use anabranch_types::{JobId, Name, Offset};
use serde::{Deserialize, Serialize};

use super::batch::Digest;

/// What a stream remembers of one producer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Producer {
    pub id: Name,
    pub attempt: u32,
    /// The sequence of its newest batch.
    pub sequence: u64,
    pub newest: Receipt,
    pub span: Span,
    /// Whether a `superseded` record already follows this attempt.
    pub superseded: bool,
}

/// What it takes to answer a resend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub digest: Digest,
    pub first: Offset,
    pub next: Offset,
    pub jobs: Vec<JobId>,
}

/// Where a producer's latest run of batches begins. A run covers a short stretch of the stream,
/// so an old batch is found by one index row and a short read, and no append needs its own key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    pub sequence: u64,
    pub offset: Offset,
    /// The head's `bytes` at that offset.
    pub bytes: u64,
}
