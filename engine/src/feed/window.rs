//! The next frames of a feed, in order. However many streams there are, a window has a bounded size.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use anabranch_types::{FeedScope, Name, Offset, Place, Result, StreamId, StreamRef};
use bytes::Bytes;
use foldhash::HashMap;

use super::walk::{Sink, Walk};
use crate::clock::Stamp;
use crate::schema::{FeedPoint, Frame};
use crate::state::View;

/// A window holds no more than this, or else one frame. Where many streams were written side by
/// side, each window reads the same chunks again, so a smaller one would be slower.
const WINDOW_BYTES: usize = 2 << 20;
/// One window looks no further in the index, however little of that its reader covers.
const MOST_CHUNKS: usize = 64 << 10;

pub struct Window {
    pub frames: VecDeque<Unread>,
    /// The window has all that its reader covers up to this point.
    pub end: FeedPoint,
    /// The position after the window, if that is not the one after its last frame. It is told by the
    /// namespace's last record before `end`, so it is in every backup that has that record.
    pub after_last_record: Option<FeedPoint>,
}

pub struct Unread {
    pub place: Arc<Place>,
    pub frame: Frame,
    pub offsets: Range<Offset>,
}

impl Window {
    pub fn empty(end: FeedPoint) -> Window {
        Window { frames: VecDeque::new(), end, after_last_record: None }
    }

    /// Reads what comes next after `from`, and nothing with a stamp beyond `horizon`.
    pub fn read(
        view: View,
        namespace: &Name,
        scope: &FeedScope,
        from: FeedPoint,
        horizon: Stamp,
    ) -> Result<Window> {
        let mut sink = Earliest::default();
        let stretch =
            Walk { view, namespace, scope, from, sink: &mut sink }.stretch(MOST_CHUNKS)?;
        let through = stretch.through.min(horizon);
        let mut frames = sink.frames.into_sorted_vec();
        frames.truncate(frames.partition_point(|unread| unread.frame.stamp <= through));
        frames.shrink_to_fit();
        let (end, after_last_record) = match sink.cut.filter(|(stamp, _)| *stamp <= through) {
            Some((stamp, offset)) => (FeedPoint::before(stamp, offset), None),
            None => {
                let latest = stretch.latest.filter(|latest| *latest >= from.stamp);
                (FeedPoint::after(through), latest.map(|it| FeedPoint::after(it.min(through))))
            }
        };
        Ok(Window { frames: frames.into(), end, after_last_record })
    }
}

/// Keeps the earliest of the frames that it is given.
#[derive(Default)]
struct Earliest {
    frames: BinaryHeap<Unread>,
    bytes: usize,
    /// The first record for which there was no room.
    cut: Option<(Stamp, Offset)>,
    places: HashMap<StreamId, Arc<Place>>,
}

impl Sink for Earliest {
    fn is_beyond(&self, order: (Stamp, Offset)) -> bool {
        self.cut.is_some_and(|cut| order >= cut)
    }

    fn take_count(&mut self, _: u64) -> bool {
        false
    }

    fn take(&mut self, stream: &StreamRef, id: StreamId, mut frame: Frame, offsets: Range<Offset>) {
        // The frame shares the buffer of a whole chunk or request, which must not be kept alive.
        frame.entries = Bytes::copy_from_slice(&frame.entries);
        let place = || Arc::new(Place { stream: stream.clone(), path: Vec::new() });
        let place = self.places.entry(id).or_insert_with(place).clone();
        let unread = Unread { place, frame, offsets };
        self.bytes += unread.size();
        self.frames.push(unread);
        while self.bytes > WINDOW_BYTES
            && self.frames.len() > 1
            && let Some(latest) = self.frames.pop()
        {
            (self.bytes, self.cut) = (self.bytes - latest.size(), Some(latest.order()));
        }
    }
}

impl Unread {
    fn order(&self) -> (Stamp, Offset) {
        (self.frame.stamp, self.offsets.start)
    }

    fn size(&self) -> usize {
        let names = self.frame.origin.as_ref().map_or(0, |origin| origin.producer.len())
            + self.place.stream.as_str().len();
        let targets = size_of_val(&self.frame.targets[..]);
        size_of::<(Unread, Place)>() + self.frame.entries.len() + names + targets
    }
}

impl Ord for Unread {
    fn cmp(&self, other: &Unread) -> Ordering {
        self.order().cmp(&other.order())
    }
}

impl PartialOrd for Unread {
    fn partial_cmp(&self, other: &Unread) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Unread {
    fn eq(&self, other: &Unread) -> bool {
        self.order() == other.order()
    }
}

impl Eq for Unread {}
