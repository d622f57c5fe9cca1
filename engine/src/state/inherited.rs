//! Reads a stream that may be a fork, whose first records are stored under the ids of its ancestors.

use std::ops::Range;

use anabranch_types::{Error, Offset, Result, StreamId};

use super::view::View;
use crate::schema::chunk::CHUNK_BYTES;
use crate::schema::{Head, Logged, keys};

impl View<'_> {
    /// Cuts `offsets` into parts, each with the id under which its records and their link rows are stored.
    /// What lies below the floor counts as the stream's own, since only its own rows outlive a trim.
    pub fn stored_parts(
        &self,
        head: &Head,
        offsets: Range<Offset>,
    ) -> Result<Vec<(StreamId, Range<Offset>)>> {
        let inherited = offsets.start.max(head.floor)..offsets.end.min(head.own_floor());
        if inherited.is_empty() {
            return Ok(vec![(head.id, offsets)]);
        }
        let (mut parts, mut start) =
            (vec![(head.id, offsets.start..inherited.start)], inherited.start);
        for ancestor in self.get(&keys::ancestors(head.id))?.unwrap_or_default() {
            let end = ancestor.before.min(inherited.end);
            if start < end {
                parts.push((ancestor.stream_id, start..end));
                start = end;
            }
        }
        if start < inherited.end {
            let id = head.id.0;
            let message =
                format!("the store is damaged: the fork with id {id} lacks its ancestors");
            return Err(Error::corrupt(message));
        }
        parts.push((head.id, start..offsets.end));
        parts.retain(|(_, offsets)| !offsets.is_empty());
        Ok(parts)
    }

    /// Does what [`View::records`] does, for a stream's inherited records as well as its own.
    #[inline]
    pub fn records_of(
        &self,
        head: &Head,
        offsets: Range<Offset>,
        bytes: usize,
    ) -> Result<Vec<Logged>> {
        match &head.forked_from {
            Some(origin) if offsets.start < origin.before => {
                self.read_parts(self.stored_parts(head, offsets)?, bytes)
            }
            _ => self.records(head.id, offsets, bytes),
        }
    }

    pub fn record_of(&self, head: &Head, offset: Offset) -> Result<Logged> {
        let parts = self.stored_parts(head, offset..offset.saturating_add(1))?;
        self.record(parts.first().map_or(head.id, |(id, _)| *id), offset)
    }

    /// One read goes through many ancestors, so that a long chain of short ones does not make pages short.
    fn read_parts(
        &self,
        parts: Vec<(StreamId, Range<Offset>)>,
        mut bytes: usize,
    ) -> Result<Vec<Logged>> {
        let mut found = Vec::new();
        for (owner, mut offsets) in parts {
            while !offsets.is_empty() {
                // The owner may have gone on far past the fork. To ask for no more than the part is sure
                // to hold leaves those chunks unread.
                let count = usize::try_from(offsets.end - offsets.start).unwrap_or(usize::MAX);
                let wanted = bytes.min(count.saturating_mul(size_of::<Logged>()).max(CHUNK_BYTES));
                let records = match self.records(owner, offsets.clone(), wanted) {
                    Ok(records) => records,
                    // A failure further on must not hide the records before it.
                    Err(_) if !found.is_empty() => return Ok(found),
                    Err(error) => return Err(error),
                };
                offsets.start += records.len() as u64;
                bytes = bytes.saturating_sub(records.iter().map(Logged::size).sum());
                found.extend(records);
                if bytes == 0 {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }
}
