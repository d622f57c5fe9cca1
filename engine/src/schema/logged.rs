//! One record, as the engine reads it.

use std::time::Duration;

use anabranch_types::{
    Author, Body, Error, JobId, Offset, Record, RecordRef, Result, StreamId, StreamRef, Timestamp,
};
use bytes::Bytes;

use super::link::{Link, LinkTerms};
use crate::clock::Stamp;

/// A record's envelope, and its entry as it is stored. Data is passed on without being decoded.
#[derive(Clone, Debug)]
pub struct Logged {
    pub offset: Offset,
    pub stamp: Stamp,
    pub time: Timestamp,
    pub author: Option<Author>,
    pub entry: Bytes,
    /// Every kind of record but data is decoded, since the engine acts on it.
    pub(super) structure: Option<Box<Structure>>,
}

#[derive(Clone, Debug)]
pub(super) struct Structure {
    body: Body,
    target: Option<StreamId>,
}

impl Logged {
    /// The record's body, unless it is data.
    #[inline]
    pub fn structure(&self) -> Option<&Body> {
        self.structure.as_ref().map(|structure| &structure.body)
    }

    /// The stream that an OPEN or a job record points at.
    pub fn target(&self) -> Option<StreamId> {
        self.structure.as_ref()?.target
    }

    /// Gives `None` unless the record is an OPEN or that of a linked job.
    #[inline]
    pub fn link(&self) -> Option<Link> {
        let (name, stream, from, patience) = match self.structure()? {
            Body::Open(link) => (&link.name, link.stream.clone(), link.from?, link.patience),
            Body::Job(job) => {
                (job.link.as_ref()?, StreamRef::of_job(job.id), 0, Some(Duration::ZERO))
            }
            _ => return None,
        };
        let terms = LinkTerms { name: name.clone(), from, patience, stamp: self.stamp };
        Some(Link { stream, id: self.target()?, terms })
    }

    /// About what it takes in memory or in a reply.
    #[inline]
    pub fn size(&self) -> usize {
        let producer = self.author.as_ref().map_or(0, |author| author.producer.len());
        size_of::<Logged>() + self.entry.len() + producer
    }

    #[inline]
    pub fn as_record_ref(&self) -> RecordRef<'_> {
        let resolved = match self.structure() {
            Some(Body::Open(link)) => link.from.unwrap_or_default(),
            Some(Body::Job(job)) => job.id.0,
            _ => 0,
        };
        let Logged { offset, time, ref author, ref entry, .. } = *self;
        RecordRef { offset, time, author: author.as_ref(), resolved, entry }
    }

    pub fn decode(&self) -> Result<Record> {
        self.as_record_ref().decode(&self.entry)
    }

    /// `next_target` gives the frame's next target: its stream, and the offset to start at.
    pub(super) fn decode_structure(
        &mut self,
        next_target: impl FnOnce() -> Option<(StreamId, Offset)>,
    ) -> Result<()> {
        let mut body = self.as_record_ref().body(&self.entry)?;
        let lacks_target =
            || Error::corrupt(format!("the record at offset {} has no target", self.offset));
        let target = match &mut body {
            Body::Open(link) => {
                let (id, from) = next_target().ok_or_else(lacks_target)?;
                link.from = Some(from);
                Some(id)
            }
            Body::Job(job) => {
                let (id, _) = next_target().ok_or_else(lacks_target)?;
                job.id = JobId(id.0);
                Some(id)
            }
            _ => None,
        };
        self.structure = Some(Box::new(Structure { body, target }));
        Ok(())
    }
}
