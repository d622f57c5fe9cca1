//! What a follower has read of a stream, and not yet delivered.

use std::collections::VecDeque;

use anabranch_types::{Error, Outcome};

use crate::clock::Stamp;
use crate::schema::Logged;

#[derive(Default)]
pub struct Ahead {
    pub records: VecDeque<Logged>,
    pub then: Then,
}

/// What comes after the records that are at hand.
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
            && self.records.iter().map(Logged::size).sum::<usize>() < bytes
    }

    /// Adds what a later read found. If that is only how the stream ends, it is dropped while there
    /// are records to deliver, and a read after those finds it again.
    pub fn extend(&mut self, mut further: Ahead) {
        if self.records.is_empty() {
            *self = further;
        } else if !further.records.is_empty() {
            self.records.append(&mut further.records);
            self.then = further.then;
        }
    }
}
