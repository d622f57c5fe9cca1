//! Makes a merge from a stored state or from nothing, and a stored state from a merge.

use anabranch_types::{Offset, StreamId, StreamRef};

use super::ahead::Then;
use super::merge::Merge;
use super::open::{Open, OpenSegments, SilentLosses};
use crate::format1::ForgetfulOrder;
use crate::schema::{
    Bookmark, Cursor, Delivered, HistoryId, Link, MergeState, Segment, Tally, Task, ViewLimits,
};

impl Merge {
    /// A merge that has delivered the root up to `next`, and has come to no link.
    pub fn unlinked(root: StreamRef, id: StreamId, next: Offset, limits: ViewLimits) -> Merge {
        let tally = Tally { count: next, checksum: 0 };
        let (history, stamp) = (HistoryId::UNLINKED, Default::default());
        Merge::at_unlinked(root, Bookmark { root: id, limits, history, tally, stamp })
    }

    /// Does the same from a bookmark in the unlinked history.
    pub fn at_unlinked(root: StreamRef, bookmark: Bookmark) -> Merge {
        let mut segment = Segment::root(root.clone(), bookmark.root, bookmark.tally.count);
        // Followers who began at different offsets go on in one history, whose checkpoints must agree.
        segment.delivered.start = 0;
        Merge::from(MergeState {
            segments: vec![segment],
            root,
            bookmark,
            generation: 0,
            is_from_start: true,
            now: bookmark.stamp,
            delivered: Vec::new(),
            tasks: Vec::new(),
        })
    }

    /// Has a new merge begin with the root's links that outlived their records. It must then fork.
    pub fn adopt(&mut self, kept: Vec<Link>) {
        let Some(root) = self.open.get(self.bookmark.root) else { return };
        self.tasks.extend(kept.into_iter().rev().map(|link| Task::Link(root.segment.child(link))));
    }

    pub fn state(&self) -> MergeState {
        let mut delivered = Vec::from_iter(self.delivered.iter().map(|(id, range)| (*id, *range)));
        delivered.sort_unstable_by_key(|(id, _)| *id);
        MergeState {
            root: self.root.clone(),
            bookmark: self.bookmark,
            generation: self.generation,
            is_from_start: self.is_from_start,
            now: self.now,
            segments: self.open.iter().map(|open| open.segment.clone()).collect(),
            delivered,
            tasks: self.tasks.clone(),
        }
    }

    /// Begins a new history at this place, which takes in the losses that have been found. Its id
    /// follows from where it began, so all followers who fork alike stay together.
    pub fn fork(&mut self, generation: u64) {
        let lost = self.open.iter().filter_map(|open| match &open.ahead.then {
            Then::Lost(loss) => Some((open.segment.id, loss.generation)),
            _ => None,
        });
        self.generation = self.generation.max(generation);
        for (id, found_in) in lost.collect::<Vec<_>>() {
            self.generation = self.generation.max(found_in);
            if let Some(segment) = self.open.segment_mut(id) {
                segment.is_unread = true;
            }
        }
        let Bookmark { history, tally, limits: ViewLimits { max_depth, max_open }, .. } =
            self.bookmark;
        let limits = u64::from(max_depth) << 32 | u64::from(max_open);
        let origin = [history.0, tally.count, tally.checksum.into(), limits, self.generation];
        let hash = twox_hash::XxHash3_128::oneshot(origin.map(u64::to_le_bytes).as_flattened());
        self.bookmark.history = HistoryId((hash as u64).max(HistoryId::FORMAT_1.0 + 1));
    }

    /// Gives true if the merge must now fork, since its history was made under other limits.
    pub fn set_limits(&mut self, limits: ViewLimits) -> bool {
        let before = std::mem::replace(&mut self.bookmark.limits, limits);
        let forks = before != limits && !self.is_unlinked();
        self.is_from_start &= !forks;
        forks
    }

    /// While it retraces, a merge takes a stream that has been removed since as silent, which is what
    /// the followers before it saw.
    pub fn set_retracing(&mut self, is_retracing: bool) {
        self.is_retracing = is_retracing;
        self.open.set_silent_losses(if is_retracing {
            SilentLosses::OfStreamsRead
        } else {
            SilentLosses::None
        });
    }

    /// Has a retracing merge take a stream as silent even if that is gone when the merge first opens it.
    pub fn silence_all_losses(&mut self) {
        self.open.set_silent_losses(SilentLosses::All);
    }

    pub fn is_retracing(&self) -> bool {
        self.is_retracing
    }

    /// Has the merge go on as format 1 would have, which reported a loss as soon as it found one.
    pub fn enter_format1_order(&mut self, order: ForgetfulOrder) {
        (self.format1, self.open.ignores_endless_below) = (Some(Box::new(order)), true);
        self.open.set_silent_losses(SilentLosses::None);
    }

    /// Gives true if the merge must now fork, since no history of this format leads to its state.
    pub fn leave_format1_order(&mut self) -> bool {
        (self.format1, self.open.ignores_endless_below) = (None, false);
        self.set_retracing(false);
        let root = self.open.get(self.bookmark.root).map(|root| root.segment.next());
        let Some(next) = root.filter(|_| self.streams() == 1 && self.tasks.is_empty()) else {
            return true;
        };
        (self.bookmark.history, self.bookmark.tally) =
            (HistoryId::UNLINKED, Tally { count: next, checksum: 0 });
        self.is_from_start = true;
        false
    }

    /// How many items the view has had so far.
    #[inline]
    pub fn count(&self) -> u64 {
        self.bookmark.tally.count
    }

    /// Whether a segment's next record, or its end, has yet to be read.
    pub fn lacks_next_of(&self, id: StreamId) -> bool {
        self.open.get(id).is_some_and(|Open { ahead, .. }| {
            ahead.records().is_empty() && matches!(ahead.then, Then::Unread(_) | Then::Large(_))
        })
    }

    /// A segment whose first read is still to come. Until then a checkpoint could not tell a loss
    /// that is part of its history from a later one.
    pub fn unsettled(&self) -> Option<StreamId> {
        let is_waiting = |then: &Then| matches!(then, Then::Unread(_));
        let unread = self.open.iter().find(|it| it.segment.is_unread && is_waiting(&it.ahead.then));
        unread.map(|open| open.segment.id)
    }

    /// What the view has delivered of a stream, whether or not that is open.
    pub fn delivered_of(&self, id: StreamId) -> Option<Delivered> {
        self.open.get(id).map(|open| open.segment.delivered).or(self.delivered.get(&id).copied())
    }

    #[inline]
    pub fn open_streams(&self) -> usize {
        self.open.len()
    }

    /// How many streams its state has to name.
    pub fn streams(&self) -> usize {
        self.open.len() + self.delivered.len()
    }

    /// About how much memory its state takes.
    pub fn weight(&self) -> usize {
        const SEGMENT_BYTES: usize = 600;
        const DELIVERED_BYTES: usize = 64;
        self.open.len() * SEGMENT_BYTES + self.delivered.len() * DELIVERED_BYTES
    }
}

impl From<MergeState> for Merge {
    fn from(state: MergeState) -> Merge {
        let mut open = OpenSegments::default();
        for segment in state.segments {
            // Only damage could name a stream twice.
            if open.get(segment.id).is_none() {
                open.insert(segment);
            }
        }
        Merge {
            root: state.root,
            bookmark: state.bookmark,
            generation: state.generation,
            is_from_start: state.is_from_start,
            now: state.now,
            open,
            delivered: state.delivered.into_iter().collect(),
            tasks: state.tasks,
            left: Vec::new(),
            is_retracing: false,
            format1: None,
        }
    }
}

impl MergeState {
    /// What had been delivered of a stream that is not open.
    pub fn delivered_of(&self, id: StreamId) -> Option<&Delivered> {
        let index = self.delivered.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        self.delivered.get(index).map(|(_, delivered)| delivered)
    }

    /// How far the view has come in each stream that it has open, or is about to open.
    pub fn cursors(&self) -> Vec<Cursor> {
        let linked = self.tasks.iter().filter_map(|task| match task {
            // A link to a stream that led here is about to be skipped.
            Task::Link(link) if link.trail.contains(&link.id) => None,
            Task::Link(link) | Task::Open(link) => Some(&**link),
            Task::Deliver(_) | Task::EndAtUntil(_) => None,
        });
        let mut seen = foldhash::HashSet::default();
        let segments = self.segments.iter().chain(linked).filter(|segment| seen.insert(segment.id));
        let cursor = |segment: &Segment| Cursor {
            stream: segment.place.stream.clone(),
            id: segment.id,
            next: Delivered::continued_from(self.delivered_of(segment.id), segment.next()).end,
        };
        segments.map(cursor).collect()
    }
}
