//! The dedupe rule. The first row that matches gives the answer.
//!
//! | The batch | Answer |
//! |---|---|
//! | landed, with the same digest | duplicate |
//! | landed, and has been trimmed | too old to tell |
//! | is from an older attempt | fenced |
//! | has a sequence that landed | divergent |
//! | is ahead of the next sequence | gap |
//! | is the next | new |

use std::cmp::Ordering;

use anabranch_types::{Error, ErrorKind, Name, Result};

use crate::schema::{Digests, Producer, Receipt};

pub struct Identity {
    pub producer: Name,
    pub attempt: u32,
    pub sequence: u64,
    pub digests: Digests,
    /// This is false if the producer gave a digest of its own in place of its entries, or if those have
    /// trace headers.
    pub is_digest_of_entries: bool,
    /// The name that the batch's records bear in place of `producer`. It is set on every batch to a job's
    /// stream, which has one producer and an author for each section of its output.
    pub author: Option<Name>,
}

/// What the stream holds under a batch's producer, attempt and sequence.
pub enum Landed {
    Nothing,
    Trimmed,
    Batch(Receipt),
}

pub enum Verdict {
    Duplicate(Receipt),
    New,
}

pub fn judge(batch: &Identity, producer: Option<&Producer>, landed: Landed) -> Result<Verdict> {
    match landed {
        Landed::Batch(receipt) if batch.digests.matches(receipt.digest) => {
            return Ok(Verdict::Duplicate(receipt));
        }
        Landed::Trimmed => {
            return Err(batch.refuse(
                ErrorKind::TooOld,
                "has landed and been trimmed, so it is too old to compare",
            ));
        }
        Landed::Batch(_) | Landed::Nothing => {}
    }
    let expected = match producer {
        Some(&Producer { attempt, .. }) if attempt > batch.attempt => {
            return Err(batch.refuse(
                ErrorKind::Fenced { attempt },
                &format!("is fenced by attempt {attempt}, which has taken its place"),
            ));
        }
        Some(producer) if producer.attempt == batch.attempt => producer.sequence.saturating_add(1),
        _ => 0,
    };
    match batch.sequence.cmp(&expected) {
        Ordering::Less => {
            Err(batch
                .refuse(ErrorKind::Divergent, "is divergent: it has landed with other content"))
        }
        Ordering::Greater => Err(batch.refuse(
            ErrorKind::Gap { expected },
            &format!("leaves a gap: the next sequence is {expected}"),
        )),
        Ordering::Equal => Ok(Verdict::New),
    }
}

impl Identity {
    fn refuse(&self, kind: ErrorKind, why: &str) -> Error {
        let Identity { producer, attempt, sequence, .. } = self;
        Error::new(
            kind,
            format!("sequence {sequence} of producer {producer}, attempt {attempt}, {why}"),
        )
    }
}
