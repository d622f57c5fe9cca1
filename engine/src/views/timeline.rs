//! A heap of the segments' next events, which is corrected only at its top.
//!
//! Nearly every change makes an event later: a record is delivered, or a silence ends. So an entry is
//! a lower bound that is left as it is, and only a change that makes an event earlier adds an entry.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use anabranch_types::StreamId;

use crate::clock::Stamp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Event {
    pub stamp: Stamp,
    /// Decides between events with one stamp, and tells two segments of one stream apart.
    pub rank: u64,
    pub stream: StreamId,
}

/// One comparison of wide numbers has no branch, and those of a heap cannot be predicted.
impl Ord for Event {
    #[inline]
    fn cmp(&self, other: &Event) -> Ordering {
        let order = |event: &Event| u128::from(event.stamp.0) << 64 | u128::from(event.rank);
        order(self).cmp(&order(other))
    }
}

impl PartialOrd for Event {
    #[inline]
    fn partial_cmp(&self, other: &Event) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Default)]
pub struct Timeline(BinaryHeap<Reverse<Event>>);

impl Timeline {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, stamp: Option<Stamp>, rank: u64, stream: StreamId) {
        self.0.extend(stamp.map(|stamp| Reverse(Event { stamp, rank, stream })));
    }

    /// The first event, if it may come before `limit`. `true_stamp` says when an entry's event is.
    #[inline]
    pub fn first_before(
        &mut self,
        limit: Option<Stamp>,
        true_stamp: impl Fn(&Event) -> Option<Stamp>,
    ) -> Option<Event> {
        loop {
            let mut top = self.0.peek_mut()?;
            if limit.is_some_and(|limit| top.0.stamp >= limit) {
                return None;
            }
            match true_stamp(&top.0) {
                Some(stamp) if stamp == top.0.stamp => return Some(top.0),
                Some(stamp) => top.0.stamp = stamp,
                None => drop(PeekMut::pop(top)),
            }
        }
    }
}
