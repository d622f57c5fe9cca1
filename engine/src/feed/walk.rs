//! Goes over the frames of a namespace that lie ahead of a point, in no particular order.

use std::ops::Range;

use anabranch_types::{FeedScope, Name, Offset, Result, StreamId, StreamRef};
use bytes::Bytes;

use super::scope::covers;
use crate::clock::Stamp;
use crate::schema::chunk::{CHUNK_BYTES, Frames};
use crate::schema::{Address, CHUNKS_PER_ROW, FeedPoint, Frame, Head, IndexedChunk, keys};
use crate::state::{RecentFrames, Unpacked, View};

/// Chunks are fetched in one call until they hold about this much.
const FETCH_BYTES: usize = 1 << 20;
/// Scans of the index begin small, and double up to this many rows.
const MAX_ROWS_PER_SCAN: usize = 64;

/// Takes what a walk finds.
pub trait Sink {
    /// Whether all records from this one on, in the feed's order, are of no use.
    fn is_beyond(&self, order: (Stamp, Offset)) -> bool;

    /// Offers just the number of some records, which spares reading them. Gives true if that will do.
    fn take_count(&mut self, records: u64) -> bool;

    /// `unread` is those of the frame's offsets that are retained and ahead of the point.
    fn take(&mut self, stream: &StreamRef, id: StreamId, frame: Frame, unread: Range<Offset>);
}

pub struct Walk<'a, S> {
    pub view: View<'a>,
    pub namespace: &'a Name,
    pub scope: &'a FeedScope,
    pub from: FeedPoint,
    pub sink: &'a mut S,
}

/// How far a walk came.
pub struct Stretch {
    /// The sink has been offered all that it had a use for, through this stamp.
    pub through: Stamp,
    /// The latest stamp that the namespace was seen to have, in any stream.
    pub latest: Option<Stamp>,
    /// Whether the walk ended for having looked at as many chunks as it may.
    is_cut_short: bool,
}

impl<S: Sink> Walk<'_, S> {
    /// Goes over a part of a layer, or over about `most_chunks` of the index.
    pub fn stretch(&mut self, most_chunks: usize) -> Result<Stretch> {
        match self.view.unpacked_frames(self.namespace, self.from.first_ahead()) {
            Unpacked::BeginsAfter(packed) => self.walk_index(packed, most_chunks),
            Unpacked::Frames(found, through) => {
                let latest = found.iter().flat_map(|it| it.frames.last()).map(|it| it.stamp).max();
                for RecentFrames { stream, id, floor, frames } in found {
                    if covers(self.view, self.namespace, self.scope, &stream)? {
                        frames.into_iter().for_each(|frame| self.offer(&stream, id, floor, frame));
                    }
                }
                Ok(Stretch { through, latest, is_cut_short: false })
            }
        }
    }

    fn walk_index(&mut self, packed: Stamp, mut most_chunks: usize) -> Result<Stretch> {
        let mut stretch = Stretch { through: packed, latest: None, is_cut_short: false };
        let (from, index) = (self.from.first_ahead(), keys::feed_index(self.namespace));
        let (mut after, mut limit) = (Bytes::new(), 1);
        let (mut wanted, mut wanted_bytes) = (Vec::new(), 0);
        'rows: loop {
            let rows = self.view.scan(index.numbers(from.0..u64::MAX).after(&after), limit)?;
            let next = rows.get(limit - 1).map(|(key, _)| key.clone());
            for chunk in rows.into_iter().flat_map(|(_, row)| row.chunks) {
                if chunk.first_stamp > packed || self.sink.is_beyond(chunk.order()) {
                    break 'rows;
                }
                if chunk.first_stamp > from {
                    if most_chunks == 0 {
                        stretch.through = Stamp(chunk.first_stamp.0 - 1);
                        stretch.is_cut_short = true;
                        break 'rows;
                    }
                    most_chunks -= 1;
                }
                stretch.latest = stretch.latest.max(Some(chunk.last_stamp()));
                if self.from.has_passed(chunk.last_stamp(), chunk.next().saturating_sub(1))
                    || !covers(self.view, self.namespace, self.scope, &chunk.stream)?
                {
                    continue;
                }
                wanted_bytes += chunk.bytes as usize;
                wanted.push(chunk);
                if wanted.len() >= CHUNKS_PER_ROW || wanted_bytes >= FETCH_BYTES {
                    self.read_chunks(std::mem::take(&mut wanted))?;
                    wanted_bytes = 0;
                }
            }
            let Some(next) = next else { break };
            (after, limit) = (next, (2 * limit).min(MAX_ROWS_PER_SCAN));
        }
        self.read_chunks(wanted).map(|()| stretch)
    }

    /// The index still lists chunks that have been trimmed or deleted, so their heads are read first.
    fn read_chunks(&mut self, chunks: Vec<IndexedChunk>) -> Result<()> {
        let addresses: Vec<_> = chunks.iter().map(|chunk| self.address(chunk)).collect();
        let mut retained = Vec::with_capacity(chunks.len());
        for (chunk, head) in chunks.iter().zip(self.view.heads(addresses.iter())?) {
            let Some(floor) = first_retained(chunk, head.as_ref()) else { continue };
            let is_all_ahead = !self.from.has_passed(chunk.first_stamp, chunk.first);
            if !(is_all_ahead && self.sink.take_count(chunk.next() - floor)) {
                retained.push((chunk, floor));
            }
        }
        let key = |chunk: &IndexedChunk| keys::chunks(chunk.id).number(chunk.next() - 1);
        let keys: Vec<_> = retained.iter().map(|(chunk, _)| key(chunk).into_bytes()).collect();
        let stored = self.view.get_all_packed(&keys)?;
        for (((chunk, floor), key), stored) in retained.into_iter().zip(&keys).zip(stored) {
            let frames = stored.map(|stored| Frames::of(key, &stored)).transpose()?;
            match frames.filter(|frames| frames.next_offset() <= floor) {
                Some(frames) => self.offer_chunk(chunk, floor, frames)?,
                None => self.read_by_offsets(chunk, floor)?,
            }
        }
        Ok(())
    }

    /// For a chunk that is not as the index has it. It was removed just now, or a repair has
    /// replaced it, or else the store is damaged.
    fn read_by_offsets(&mut self, chunk: &IndexedChunk, mut next: Offset) -> Result<()> {
        while next < chunk.next() {
            match self.view.frames(chunk.id, next..chunk.next(), CHUNK_BYTES) {
                Ok(frames) => {
                    let end = frames.last().map_or(chunk.next(), Frame::next);
                    self.offer_chunk(chunk, next, frames.into_iter().map(Ok))?;
                    next = end;
                }
                Err(error) => {
                    let head = self.view.head(&self.address(chunk))?;
                    let floor = first_retained(chunk, head.as_ref()).unwrap_or(chunk.next());
                    if floor <= next {
                        return Err(error);
                    }
                    next = floor;
                }
            }
        }
        Ok(())
    }

    fn offer_chunk(
        &mut self,
        chunk: &IndexedChunk,
        floor: Offset,
        frames: impl Iterator<Item = Result<Frame>>,
    ) -> Result<()> {
        for frame in frames {
            let mut frame = frame?;
            // The stand-ins for lost records have the stamp of the record before them.
            frame.stamp = frame.stamp.clamp(chunk.first_stamp, chunk.last_stamp());
            if self.sink.is_beyond((frame.stamp, frame.first)) {
                break;
            }
            let unread = frame.first.max(floor)..frame.next().min(chunk.next());
            self.offer_part(&chunk.stream, chunk.id, frame, unread);
        }
        Ok(())
    }

    fn offer(&mut self, stream: &StreamRef, id: StreamId, floor: Offset, frame: Frame) {
        let retained = frame.first.max(floor)..frame.next();
        self.offer_part(stream, id, frame, retained);
    }

    fn offer_part(&mut self, stream: &StreamRef, id: StreamId, frame: Frame, part: Range<Offset>) {
        let unread = self.from.ahead(frame.stamp, part);
        if !unread.is_empty() && !self.sink.is_beyond((frame.stamp, unread.start)) {
            self.sink.take(stream, id, frame, unread);
        }
    }

    fn address(&self, chunk: &IndexedChunk) -> Address {
        Address::new(self.namespace, chunk.stream.clone())
    }
}

/// The first of a chunk's offsets that its stream still has, if it has any.
pub fn first_retained(chunk: &IndexedChunk, head: Option<&Head>) -> Option<Offset> {
    let floor = head.filter(|head| head.id == chunk.id)?.floor;
    Some(floor.max(chunk.first)).filter(|first| *first < chunk.next())
}

struct Count(u64);

impl Sink for Count {
    fn is_beyond(&self, _: (Stamp, Offset)) -> bool {
        false
    }

    fn take_count(&mut self, records: u64) -> bool {
        self.0 = self.0.saturating_add(records);
        true
    }

    fn take(&mut self, _: &StreamRef, _: StreamId, _: Frame, unread: Range<Offset>) {
        self.take_count(unread.end - unread.start);
    }
}

/// Counts the records that lie ahead of a point, in the first `most_chunks` that do.
pub fn count_ahead(
    view: View,
    namespace: &Name,
    scope: &FeedScope,
    from: FeedPoint,
    most_chunks: usize,
) -> Result<u64> {
    let (end, mut count) = (view.watermark(), Count(0));
    let mut walk = Walk { view, namespace, scope, from, sink: &mut count };
    while walk.from.first_ahead() <= end {
        let stretch = walk.stretch(most_chunks)?;
        if stretch.is_cut_short {
            break;
        }
        walk.from = FeedPoint::after(stretch.through);
    }
    Ok(count.0)
}
