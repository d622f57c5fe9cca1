//! A frame is a batch, or part of a large one, with what the writer decided about it.

use std::ops::Range;

use anabranch_types::{Author, Error, Name, Offset, Record, Result, StreamId, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::entries::Stored;
use super::{Digest, codec};
use crate::clock::Stamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame<Entries = Bytes, Producer = Name> {
    pub first: Offset,
    pub count: u32,
    /// The frames of one batch share it.
    pub stamp: Stamp,
    pub time: Timestamp,
    pub origin: Option<Origin<Producer>>,
    /// One for each OPEN and job among the entries.
    pub targets: Vec<Target>,
    pub entries: Entries,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin<Producer = Name> {
    pub producer: Producer,
    pub attempt: u32,
    /// On the first frame of a batch that the producer sent.
    pub sent: Option<Sent>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub sequence: u64,
    pub digest: Digest,
    /// In the whole batch.
    pub count: u32,
}

/// The stream that an OPEN or a job record meant when it was committed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Target {
    pub id: StreamId,
    pub from: Offset,
}

/// A record, with what only the engine needs to know of it.
#[derive(Clone, Debug)]
pub struct Logged {
    pub record: Record,
    pub stamp: Stamp,
    pub target: Option<StreamId>,
    /// Roughly what it takes in memory or in a reply.
    pub size: usize,
}

/// A frame that is read in place, in the buffer of its chunk.
pub type PackedFrame<'a> = Frame<&'a [u8], &'a [u8]>;

impl<Entries: AsRef<[u8]>, Producer: ProducerName> Frame<Entries, Producer> {
    pub fn next(&self) -> Offset {
        self.first.saturating_add(self.count.into())
    }

    /// Its records' share of memory, and so of a reader's budget.
    pub fn size(&self) -> usize {
        self.entries.as_ref().len() + self.count as usize * size_of::<Logged>()
    }

    /// Adds those of its records that lie within `offsets`. Their payloads share `owner`, which is
    /// the buffer that holds the entries.
    pub fn decode_into(
        &self,
        owner: &Bytes,
        offsets: &Range<Offset>,
        records: &mut Vec<Logged>,
    ) -> Result<()> {
        let producer_bytes = self.origin.as_ref().map_or(0, |it| it.producer.as_bytes().len());
        let (mut rest, mut targets) = (self.entries.as_ref(), self.targets.iter().copied());
        for offset in self.first..self.next().min(offsets.end) {
            let before = rest.len();
            let entry: Stored = codec::take(&mut rest)?;
            let target = if entry.has_target() { targets.next() } else { None };
            if offset >= offsets.start {
                let author = self.author(records.last())?;
                let body = entry.into_body(owner, target)?;
                records.push(Logged {
                    record: Record { offset, time: self.time, author, body },
                    stamp: self.stamp,
                    target: target.map(|target| target.id),
                    size: before - rest.len() + producer_bytes + size_of::<Logged>(),
                });
            }
        }
        Ok(())
    }

    /// It is nearly always that of the record before, whose name has been checked already.
    #[inline]
    fn author(&self, before: Option<&Logged>) -> Result<Option<Author>> {
        let Some(Origin { producer, attempt, .. }) = &self.origin else { return Ok(None) };
        let producer = match before.and_then(|before| before.record.author.as_ref()) {
            Some(last) if last.producer.as_bytes() == producer.as_bytes() => last.producer.clone(),
            _ => producer.to_name()?,
        };
        Ok(Some(Author { producer, attempt: *attempt }))
    }
}

impl<'a> PackedFrame<'a> {
    /// The frames of a chunk, one at a time.
    pub fn of_chunk(
        key: &[u8],
        stored: &'a [u8],
    ) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        let mut rest = codec::unseal(key, stored)?;
        let count: usize = codec::take(&mut rest)?;
        Ok((0..count.min(rest.len())).map(move |_| codec::take(&mut rest)))
    }

    /// `owner` is the buffer of its chunk, which it goes on sharing.
    pub fn into_shared(self, owner: &Bytes) -> Result<Frame> {
        let Frame { first, count, stamp, time, origin, targets, entries } = self;
        let named = |Origin { producer, attempt, sent }: Origin<&[u8]>| {
            producer.to_name().map(|producer| Origin { producer, attempt, sent })
        };
        let (origin, entries) = (origin.map(named).transpose()?, owner.slice_ref(entries));
        Ok(Frame { first, count, stamp, time, origin, targets, entries })
    }
}

pub trait ProducerName {
    fn as_bytes(&self) -> &[u8];

    fn to_name(&self) -> Result<Name>;
}

impl ProducerName for Name {
    fn as_bytes(&self) -> &[u8] {
        str::as_bytes(self)
    }

    fn to_name(&self) -> Result<Name> {
        Ok(self.clone())
    }
}

impl ProducerName for &[u8] {
    fn as_bytes(&self) -> &[u8] {
        self
    }

    fn to_name(&self) -> Result<Name> {
        let name = str::from_utf8(self).ok().and_then(|text| Name::new(text).ok());
        name.ok_or_else(|| Error::corrupt("a stored producer's name is damaged"))
    }
}
