//! Reads a stream's records: from the layers if they have the first, and else from chunks.

use std::ops::Range;

use anabranch_types::{Error, ErrorKind, Offset, Result, StreamId};
use bytes::Bytes;

use super::{Frame, Logged, PackedFrame, View, keys};
use crate::store::{Budget, Rows, Space};

impl View<'_> {
    /// The first records of `offsets`, which must be retained: at least one, and about `bytes`.
    pub fn records(
        &self,
        stream: StreamId,
        offsets: Range<Offset>,
        bytes: usize,
    ) -> Result<Vec<Logged>> {
        let recent = self.recent_frames(stream, offsets.clone(), bytes);
        if recent.is_empty() {
            return self.packed(stream, offsets.clone(), bytes, |frame, chunk, records| {
                frame.decode_into(chunk, &offsets, records)
            });
        }
        let mut records = Vec::with_capacity(recent.len());
        for frame in recent {
            frame.decode_into(&frame.entries, &offsets, &mut records)?;
        }
        Ok(records)
    }

    pub fn record(&self, stream: StreamId, offset: Offset) -> Result<Logged> {
        self.records(stream, offset..offset + 1, 1)?.pop().ok_or_else(|| missing(stream, offset))
    }

    /// The frames that hold the first records of `offsets`: at least one, and about `bytes`.
    pub fn frames(
        &self,
        stream: StreamId,
        offsets: Range<Offset>,
        bytes: usize,
    ) -> Result<Vec<Frame>> {
        let recent = self.recent_frames(stream, offsets.clone(), bytes);
        if !recent.is_empty() {
            return Ok(recent);
        }
        self.packed(stream, offsets, bytes, |frame, chunk, frames| {
            frame.into_shared(chunk).map(|frame| frames.push(frame))
        })
    }

    fn recent_frames(
        &self,
        stream: StreamId,
        mut wanted: Range<Offset>,
        bytes: usize,
    ) -> Vec<Frame> {
        let (mut found, mut budget) = (Vec::new(), Budget::bytes(bytes));
        self.with_layers(|layers| {
            for frames in layers.rev().filter_map(|layer| layer.frames.get(&stream)) {
                for frame in &frames[frames.partition_point(|it| it.next() <= wanted.start)..] {
                    if !continues(&wanted, frame.first) {
                        return;
                    }
                    let has_room = budget.spend(frame.size());
                    wanted.start = if has_room { frame.next() } else { wanted.end };
                    found.push(frame.clone());
                }
            }
        });
        found
    }

    /// Hands `take` an unbroken run of frames, each with its chunk. All that has been read is used,
    /// or the next call would read it again.
    fn packed<T>(
        &self,
        stream: StreamId,
        mut wanted: Range<Offset>,
        bytes: usize,
        take: impl Fn(PackedFrame, &Bytes, &mut Vec<T>) -> Result<()>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        if wanted.is_empty() {
            return Ok(found);
        }
        let chunks = self.chunks(stream, wanted.start, bytes)?;
        let read = chunks.iter().try_for_each(|(key, chunk)| {
            let frames = PackedFrame::of_chunk(key, chunk)?;
            found.reserve(frames.len().min(wanted.end.saturating_sub(wanted.start) as usize));
            for frame in frames {
                let frame = frame?;
                if !continues(&wanted, frame.first) {
                    break;
                }
                if frame.next() > wanted.start {
                    wanted.start = frame.next();
                    take(frame, chunk, &mut found)?;
                }
            }
            Ok(())
        });
        // Damage further on must not hide the records before it.
        if found.is_empty() { read.and(Err(missing(stream, wanted.start))) } else { Ok(found) }
    }

    fn chunks(&self, stream: StreamId, from: Offset, bytes: usize) -> Result<Rows> {
        let (store, range) = (self.store()?, keys::chunks(stream).numbers(from..Offset::MAX).range);
        match store.scan(Space::Packed, &range, Budget::bytes(bytes)) {
            Err(error) if *error.kind() == ErrorKind::Corrupt => {
                store.scan(Space::Packed, &range, Budget::rows(1))
            }
            chunks => chunks,
        }
    }
}

/// Whether a frame from `first` on leaves no gap before what is still `wanted`.
fn continues(wanted: &Range<Offset>, first: Offset) -> bool {
    !wanted.is_empty() && first <= wanted.start
}

fn missing(stream: StreamId, offset: Offset) -> Error {
    Error::corrupt(format!(
        "the store is damaged: record {offset} of stream id {} is missing",
        stream.0
    ))
}
