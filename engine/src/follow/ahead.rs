//! What a follower has read of a stream, and not yet delivered.

use std::collections::VecDeque;

use anabranch_types::{Body, Error, ErrorKind, Offset, Outcome, Record, Result, StreamId};

use super::segment::UNBORN;
use crate::clock::Stamp;
use crate::state::{Address, Logged, View};
use crate::streams::read::{close_record, fetch};

#[derive(Default)]
pub struct Ahead {
    pub records: VecDeque<Logged>,
    pub then: Then,
}

#[derive(Default)]
pub enum Then {
    #[default]
    Unknown,
    /// The stream has no more records yet.
    Nothing,
    /// The link starts past the stream's close.
    Closed(Stamp, Outcome),
    /// The stream is deleted, trimmed or damaged here.
    Gone(Error),
}

impl Ahead {
    /// Whether there may be more to read, and less than `bytes` is at hand.
    pub fn runs_low(&self, bytes: usize) -> bool {
        matches!(self.then, Then::Unknown)
            && self.records.iter().map(|logged| logged.size).sum::<usize>() < bytes
    }

    /// An ending counts only once the records before it are out. It is then found again.
    pub fn extend(&mut self, mut further: Ahead) {
        if self.records.is_empty() {
            *self = further;
        } else if !further.records.is_empty() {
            self.records.append(&mut further.records);
            self.then = further.then;
        }
    }
}

/// Gives the stream's id too, which a root has only once it exists. Only a passing failure is an error.
pub fn read(
    view: View,
    address: &Address,
    id: StreamId,
    from: Offset,
    bytes: usize,
) -> Result<(StreamId, Ahead)> {
    let then = match try_read(view, address, (id != UNBORN).then_some(id), from, bytes) {
        Err(error) if *error.kind() == ErrorKind::NotFound => Then::Nothing,
        Err(error) if !error.is_retryable() => Then::Gone(error),
        found => return found,
    };
    Ok((id, Ahead { then, ..Ahead::default() }))
}

fn try_read(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    from: Offset,
    bytes: usize,
) -> Result<(StreamId, Ahead)> {
    let (head, records) = fetch(view, address, pinned, Some(from), (usize::MAX, bytes))?;
    let close = if records.is_empty() { close_record(view, &head)? } else { None };
    let then = match close {
        Some(Logged { stamp, record: Record { body: Body::Close(outcome), .. }, .. }) => {
            Then::Closed(stamp, outcome)
        }
        _ if from + records.len() as u64 >= head.next => Then::Nothing,
        _ => Then::Unknown,
    };
    Ok((head.id, Ahead { records: records.into(), then }))
}
