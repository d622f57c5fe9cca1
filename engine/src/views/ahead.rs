//! What a merge has read of a stream, and not yet delivered.

use std::collections::VecDeque;

use anabranch_types::{Error, Outcome};
use bytes::Bytes;

use crate::clock::Stamp;
use crate::schema::{Link, Logged};

#[derive(Default)]
pub struct Ahead {
    records: VecDeque<Logged>,
    bytes: usize,
    pub then: Then,
}

/// What comes after the records that are at hand.
pub enum Then {
    /// There may be more, with this stamp or later ones.
    Unread(Stamp),
    /// A record with this stamp, which is too large to hold until its turn.
    Large(Stamp),
    /// The stream has no more records yet.
    Nothing,
    /// The stream's close lies behind.
    Closed(Stamp, Outcome),
    Lost(Box<Loss>),
}

/// A stream is deleted, trimmed or damaged where a merge reads it.
pub struct Loss {
    pub error: Error,
    /// The generation of the view when the loss was found.
    pub generation: u64,
    /// The links that outlived a trim.
    pub kept_links: Vec<Link>,
}

impl Default for Then {
    fn default() -> Then {
        Then::Unread(Stamp::default())
    }
}

impl Ahead {
    pub fn new(records: Vec<Logged>, then: Then) -> Ahead {
        Ahead { bytes: records.iter().map(Logged::size).sum(), records: records.into(), then }
    }

    pub fn records(&self) -> &VecDeque<Logged> {
        &self.records
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Logged> {
        let logged = self.records.pop_front()?;
        self.bytes -= logged.size();
        if self.records.is_empty() {
            // A wide view has thousands of these, most of them idle.
            self.records = VecDeque::new();
        }
        Some(logged)
    }

    /// Whether there may be more to read, and less than `bytes` is at hand.
    #[inline]
    pub fn runs_low(&self, bytes: usize) -> bool {
        self.bytes <= bytes && matches!(self.then, Then::Unread(_))
    }

    /// Drops the records that do not fit in `most_bytes`, which a later read finds again. With
    /// `keeps_first`, the first record stays however large it is.
    pub fn cut(&mut self, most_bytes: usize, keeps_first: bool) {
        let mut bytes = 0;
        let fitting = self.records.iter().take_while(|logged| {
            bytes += logged.size();
            bytes <= most_bytes
        });
        let kept = fitting.count().max(keeps_first.into());
        let Some(next) = self.records.get(kept) else { return };
        let is_large = next.size() > most_bytes;
        self.then = if is_large { Then::Large(next.stamp) } else { Then::Unread(next.stamp) };
        self.records.truncate(kept);
        self.records.shrink_to_fit();
        self.bytes = self.records.iter().map(Logged::size).sum();
        // Entries share the buffer of their chunk, which would stay whole.
        for logged in self.records.iter_mut().filter(|logged| logged.size() <= most_bytes) {
            logged.entry = Bytes::copy_from_slice(&logged.entry);
        }
    }

    /// Adds what a later read found. If that is only how the stream ends, it is dropped while there
    /// are records to deliver, and a read after those finds it again.
    pub fn extend(&mut self, mut further: Ahead) {
        if self.records.is_empty() {
            *self = further;
        } else if !matches!(further.then, Then::Closed(..) | Then::Lost(_)) {
            self.records.append(&mut further.records);
            (self.bytes, self.then) = (self.bytes + further.bytes, further.then);
        }
    }
}
