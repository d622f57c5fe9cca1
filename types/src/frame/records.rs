//! The records of a reply: an envelope for each, and their entries as they are stored.

use bytes::Bytes;

use super::entry_ref::EntryRef;
use crate::{
    Author, Body, Entry, Error, JobId, JobRecord, Offset, Record, Result, StreamLink, Timestamp,
};

/// A record whose entry has not been decoded.
#[derive(Clone, Copy, Debug)]
pub struct RecordRef<'a> {
    pub offset: Offset,
    pub time: Timestamp,
    pub author: Option<&'a Author>,
    /// What the engine made of the entry: the id of a job, or the offset at which an OPEN starts.
    /// It is 0 for every other kind.
    pub resolved: u64,
    pub entry: &'a [u8],
}

impl RecordRef<'_> {
    /// The payload shares `owner`, which must be the buffer that holds the entry.
    #[inline]
    pub fn decode(&self, owner: &Bytes) -> Result<Record> {
        let RecordRef { offset, time, author, .. } = *self;
        Ok(Record { offset, time, author: author.cloned(), body: self.body(owner)? })
    }

    #[inline]
    pub fn body(&self, owner: &Bytes) -> Result<Body> {
        let mut rest = self.entry;
        let entry = EntryRef::take(&mut rest).map_err(|error| self.damaged(error))?;
        if !rest.is_empty() {
            return Err(self.damaged("there are bytes after its entry"));
        }
        if matches!(entry, EntryRef::Superseded) {
            return Ok(Body::Superseded);
        }
        Ok(match entry.to_entry(owner).map_err(|error| self.damaged(error))? {
            Entry::Data(data) => Body::Data(data),
            Entry::Open(link) => Body::Open(StreamLink { from: Some(self.resolved), ..link }),
            Entry::Join(join) => Body::Join(join),
            Entry::Job(job) => Body::Job(Box::new(JobRecord {
                id: JobId(self.resolved),
                queue: job.queue,
                payload: job.payload,
                link: job.link,
            })),
            Entry::Close(outcome) => Body::Close(outcome),
        })
    }

    #[cold]
    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::corrupt(format!("the record at offset {} cannot be decoded: {cause}", self.offset))
    }
}

/// All of a [`RecordRef`] but its entry, in a form that holds no pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Envelope {
    pub offset: Offset,
    pub time: Timestamp,
    /// Counts [`Records::authors`] from 1. It is 0 for a record without an author.
    pub author: u32,
    pub resolved: u64,
    /// How many bytes of [`Records::entries`] are this record's.
    pub length: u32,
}

/// Records in order. The buffer is a `Vec` while they are gathered, and shared afterwards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records<Buffer = Bytes> {
    pub envelopes: Vec<Envelope>,
    pub authors: Vec<Author>,
    pub entries: Buffer,
}

impl Records<Vec<u8>> {
    pub fn push(&mut self, record: RecordRef) {
        self.push_after(self.authors.len() as u32, record);
    }

    /// `last_author` is that of the record before in the same stream, and so nearly always this
    /// one's too. Gives the number of this record's author.
    #[inline]
    pub(super) fn push_after(&mut self, last_author: u32, record: RecordRef) -> u32 {
        let RecordRef { offset, time, author, resolved, entry } = record;
        let author = match author {
            None => 0,
            Some(author) if self.author(last_author) == Some(author) => last_author,
            Some(author) => {
                self.authors.push(author.clone());
                self.authors.len() as u32
            }
        };
        self.envelopes.push(Envelope {
            offset,
            time,
            author,
            resolved,
            length: entry.len() as u32,
        });
        self.entries.extend_from_slice(entry);
        author
    }

    pub fn freeze(self) -> Records {
        Records { envelopes: self.envelopes, authors: self.authors, entries: self.entries.into() }
    }
}

impl<Buffer: AsRef<[u8]>> Records<Buffer> {
    pub fn len(&self) -> usize {
        self.envelopes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.envelopes.is_empty()
    }

    /// Fails at an envelope that names bytes or an author that are not there.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Result<RecordRef<'_>>> {
        let mut rest = self.entries.as_ref();
        self.envelopes.iter().map(move |envelope| self.open(envelope, &mut rest))
    }

    /// Takes the record's entry from the front of `rest`.
    #[inline]
    fn open<'a>(&'a self, envelope: &Envelope, rest: &mut &'a [u8]) -> Result<RecordRef<'a>> {
        let Envelope { offset, time, author, resolved, length } = *envelope;
        match (rest.split_off(..length as usize), self.author(author)) {
            (Some(entry), found) if found.is_some() || author == 0 => {
                Ok(RecordRef { offset, time, author: found, resolved, entry })
            }
            _ => Err(Error::corrupt(format!("the envelope of offset {offset} is damaged"))),
        }
    }

    #[inline]
    fn author(&self, number: u32) -> Option<&Author> {
        self.authors.get((number as usize).checked_sub(1)?)
    }
}

impl Records {
    pub fn decode(&self) -> Result<Vec<Record>> {
        self.iter().map(|record| record?.decode(&self.entries)).collect()
    }

    pub fn into_decoder(self) -> RecordDecoder {
        RecordDecoder { records: self, taken: 0, bytes_taken: 0 }
    }
}

/// Decodes each record only when it is taken.
#[derive(Default)]
pub struct RecordDecoder {
    records: Records,
    taken: usize,
    bytes_taken: usize,
}

impl Iterator for RecordDecoder {
    type Item = Result<Record>;

    #[inline]
    fn next(&mut self) -> Option<Result<Record>> {
        let envelope = self.records.envelopes.get(self.taken)?;
        let entries = &self.records.entries;
        let mut rest = &entries[self.bytes_taken..];
        let record = self.records.open(envelope, &mut rest);
        self.taken += 1;
        self.bytes_taken = entries.len() - rest.len();
        Some(record.and_then(|record| record.decode(entries)))
    }
}
