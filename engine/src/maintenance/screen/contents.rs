//! Decodes every record of a chunk, and keeps the little that other rows have to agree with.

use std::ops::Range;

use anabranch_types::{Entry, EntryRef, JobId, Offset, StreamId};
use bytes::Bytes;
use smallvec::SmallVec;

use crate::jobs::history;
use crate::schema::chunk::Frames;
use crate::schema::{Target, keys};

/// Marks the empty records that stand in for lost ones, so that offsets keep their meaning.
pub const LOST_HEADER: &str = "anabranch-lost";

pub struct Contents {
    pub offsets: Range<Offset>,
    pub landmarks: SmallVec<[(Offset, Landmark); 2]>,
}

/// A record that another row may point at.
pub enum Landmark {
    Open(StreamId),
    Job(JobId),
    Failure,
    /// A repair has put this record in place of one that was lost.
    StandIn,
}

impl Contents {
    /// Gives `None` if anything is wrong with the chunk. It is for the audit to say what.
    pub fn of(key: &[u8], stored: &Bytes) -> Option<Contents> {
        let frames = Frames::of(key, stored).ok()?;
        let (buffer, mut offsets) = (frames.entries().clone(), None);
        let mut decoder =
            Decoder { buffer, sound_ending: SmallVec::new(), landmarks: SmallVec::new() };
        frames.skim(|own, targets, entries| {
            offsets.get_or_insert(own.clone()).end = own.end;
            decoder.frame(own, targets, entries)
        })?;
        let has_its_key = |offsets: &Range<_>| offsets.end - 1 == keys::last_number(key);
        Some(Contents { offsets: offsets.filter(has_its_key)?, landmarks: decoder.landmarks })
    }
}

struct Decoder {
    /// Holds all the entries of the chunk.
    buffer: Bytes,
    /// What followed the payload in the last data entry that was decoded: its content type and its
    /// headers. The next mostly has the same, and comparing takes far less time than decoding.
    sound_ending: SmallVec<[u8; 64]>,
    landmarks: SmallVec<[(Offset, Landmark); 2]>,
}

impl Decoder {
    #[inline]
    fn frame(&mut self, offsets: Range<Offset>, targets: &[Target], mut rest: &[u8]) -> Option<()> {
        let mut targets = targets.iter().map(|target| target.id);
        for offset in offsets {
            let ending = EntryRef::after_payload(rest).filter(|_| !self.sound_ending.is_empty());
            match ending.and_then(|ending| ending.strip_prefix(&self.sound_ending[..])) {
                Some(after) => rest = after,
                None => self.entry(offset, &mut rest, &mut targets)?,
            }
        }
        rest.is_empty().then_some(())
    }

    fn entry(
        &mut self,
        offset: Offset,
        rest: &mut &[u8],
        targets: &mut impl Iterator<Item = StreamId>,
    ) -> Option<()> {
        let ending = EntryRef::after_payload(rest).unwrap_or_default();
        let entry = EntryRef::take(rest).ok()?;
        match &entry {
            EntryRef::Data(data) if history::is_failure(data) => {
                self.landmarks.push((offset, Landmark::Failure));
            }
            EntryRef::Data(data)
                if data.bytes.is_empty() && data.headers == [(LOST_HEADER, "true")] =>
            {
                self.landmarks.push((offset, Landmark::StandIn));
            }
            EntryRef::Data(_) => {
                self.sound_ending =
                    SmallVec::from_slice(ending.get(..ending.len().checked_sub(rest.len())?)?);
            }
            EntryRef::Superseded => {}
            _ => {
                // This checks the names in the entry, as a read does.
                match entry.to_entry(&self.buffer).ok()? {
                    Entry::Job(_) => {
                        self.landmarks.push((offset, Landmark::Job(JobId(targets.next()?.0))))
                    }
                    Entry::Open(_) => {
                        self.landmarks.push((offset, Landmark::Open(targets.next()?)))
                    }
                    _ => {}
                }
            }
        }
        Some(())
    }
}
