//! Reads a stream's records: from the layers if they have the first, and else from chunks.

use std::ops::Range;

use anabranch_types::{Error, ErrorKind, Offset, Result, StreamId};

use super::view::View;
use crate::schema::chunk::{CHUNK_BYTES, Frames};
use crate::schema::{Frame, Logged, keys};
use crate::store::{Budget, Rows};

/// What is still to be read of a stream.
struct Wanted {
    offsets: Range<Offset>,
    bytes: usize,
}

impl Wanted {
    /// Whether a frame leaves no gap before the offsets that are wanted.
    fn is_reached_by(&self, frame: &Frame) -> bool {
        !self.offsets.is_empty() && frame.first <= self.offsets.start
    }

    fn note_taken(&mut self, frame: &Frame) {
        self.offsets.start = frame.next();
        self.bytes = self.bytes.saturating_sub(frame.size());
    }
}

impl View<'_> {
    /// The first records of `offsets`, which must be retained and not inherited: at least one, and about `bytes`.
    pub fn records(
        &self,
        stream: StreamId,
        offsets: Range<Offset>,
        bytes: usize,
    ) -> Result<Vec<Logged>> {
        self.read(stream, offsets.clone(), bytes, |frame, records| {
            frame.split_into(&offsets, records).map_err(|error| damaged(stream, error))
        })
    }

    pub fn record(&self, stream: StreamId, offset: Offset) -> Result<Logged> {
        let mut records = self.records(stream, offset..offset.saturating_add(1), 1)?;
        records.pop().ok_or_else(|| missing(stream, offset))
    }

    /// The frames that hold the first records of `offsets`: at least one, and about `bytes`.
    pub fn frames(
        &self,
        stream: StreamId,
        offsets: Range<Offset>,
        bytes: usize,
    ) -> Result<Vec<Frame>> {
        self.read(stream, offsets, bytes, |frame, frames| {
            frames.push(frame);
            Ok(())
        })
    }

    /// An offset that the chunk which holds this record does not reach, or will not once it is packed.
    /// That is at most one chunk too far, or the stream's present end.
    pub fn end_of_chunk(&self, stream: StreamId, offset: Offset) -> Result<Offset> {
        // Wherever the chunk begins, it ends no later than one that began with this record's frame.
        let mut wanted = Wanted { offsets: offset..Offset::MAX, bytes: CHUNK_BYTES };
        if let Some(last) = self.recent_frames(stream, &mut wanted).last() {
            return Ok(last.next());
        }
        let chunk = self.chunks(stream, offset, Budget::rows(1))?.pop();
        Ok(chunk.map_or(offset, |(key, _)| keys::last_number(&key)).saturating_add(1))
    }

    /// Hands `take` an unbroken run of frames, and gives what it made of them.
    fn read<T>(
        &self,
        stream: StreamId,
        offsets: Range<Offset>,
        bytes: usize,
        take: impl Fn(Frame, &mut Vec<T>) -> Result<()>,
    ) -> Result<Vec<T>> {
        if offsets.is_empty() {
            return Ok(Vec::new());
        }
        let (first, mut wanted) = (offsets.start, Wanted { offsets, bytes });
        let recent = self.recent_frames(stream, &mut wanted);
        let mut found = Vec::with_capacity(recent.len());
        let read = if recent.is_empty() {
            self.read_chunks(stream, &mut wanted, &mut found, take)
        } else {
            recent.into_iter().try_for_each(|frame| take(frame, &mut found))
        };
        // Damage further on must not hide the records before it.
        if found.is_empty() { read.and(Err(missing(stream, first))) } else { Ok(found) }
    }

    fn recent_frames(&self, stream: StreamId, wanted: &mut Wanted) -> Vec<Frame> {
        let mut found = Vec::new();
        self.with_layers(|layers| {
            for frames in layers.rev().filter_map(|layer| layer.frames.get(&stream)) {
                let passed = frames.partition_point(|frame| frame.next() <= wanted.offsets.start);
                for frame in &frames[passed..] {
                    if !wanted.is_reached_by(frame) || wanted.bytes == 0 && !found.is_empty() {
                        return;
                    }
                    wanted.note_taken(frame);
                    found.push(frame.clone());
                }
            }
        });
        found
    }

    /// A chunk's size in the store says little of its size once it is decompressed. So this asks for
    /// as many chunks as would do if they were full, and for more if they turn out small.
    fn read_chunks<T>(
        &self,
        stream: StreamId,
        wanted: &mut Wanted,
        found: &mut Vec<T>,
        take: impl Fn(Frame, &mut Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let (bytes, mut rows) = (wanted.bytes, wanted.bytes.div_ceil(CHUNK_BYTES).max(1));
        loop {
            let chunks = self.chunks(stream, wanted.offsets.start, Budget { rows, bytes })?;
            for (key, stored) in &chunks {
                self.count_decoded(CHUNK_BYTES.min(stored.len() * 8));
                let frames = Frames::of(key, stored)?;
                let offsets = wanted.offsets.end.saturating_sub(wanted.offsets.start);
                // No true chunk has more frames than bytes, but a damaged one may claim millions.
                let most = frames.size_hint().1.unwrap_or(0).min(CHUNK_BYTES);
                found.reserve(most.min(offsets as usize));
                let start = wanted.offsets.start;
                // A chunk is used to its end, or the next read would decompress it again.
                for frame in frames {
                    let frame = frame?;
                    if !wanted.is_reached_by(&frame) {
                        return Ok(());
                    }
                    if frame.next() > wanted.offsets.start {
                        wanted.note_taken(&frame);
                        take(frame, found)?;
                    }
                }
                if wanted.bytes == 0 || wanted.offsets.is_empty() || wanted.offsets.start == start {
                    return Ok(());
                }
            }
            if chunks.len() < rows || wanted.bytes <= bytes / 2 {
                return Ok(());
            }
            rows = rows.saturating_mul(8);
        }
    }

    fn chunks(&self, stream: StreamId, from: Offset, budget: Budget) -> Result<Rows> {
        let range = keys::chunks(stream).numbers(from..Offset::MAX).range;
        match self.scan_packed(&range, budget) {
            // The damage may lie in a later chunk than the first.
            Err(error) if *error.kind() == ErrorKind::Corrupt => {
                self.scan_packed(&range, Budget::rows(1))
            }
            chunks => chunks,
        }
    }
}

fn missing(StreamId(id): StreamId, offset: Offset) -> Error {
    Error::corrupt(format!("the store is damaged: record {offset} of stream id {id} is missing"))
}

#[cold]
fn damaged(StreamId(id): StreamId, cause: Error) -> Error {
    Error::corrupt(format!("the store is damaged: in stream id {id}, {cause}"))
}
