//! The items that a merge has produced, and the marks that make each of them a position.

use anabranch_types::{EventRef, ItemRef, ItemsBuilder, Report};
use serde::{Deserialize, Serialize};

use super::segment::Segment;
use crate::schema::Logged;

#[derive(Default)]
pub struct Output {
    pub items: ItemsBuilder,
    pub bytes: usize,
}

/// A count of the items delivered and a checksum over which they were. As an item's mark, it lets
/// a resume replay up to that item, and notice if the items are no longer the same.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    count: u32,
    checksum: u32,
}

impl Tally {
    pub fn mark(self) -> u64 {
        u64::from(self.count) << 32 | u64::from(self.checksum)
    }

    /// How many more items it takes to reach `mark`.
    pub fn distance_to(self, mark: u64) -> u32 {
        ((mark >> 32) as u32).wrapping_sub(self.count)
    }

    /// Saved positions depend on this, so it is part of their format.
    fn add(&mut self, identity: [u64; 3]) -> u64 {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = identity
            .iter()
            .fold(self.mark(), |sum, word| (sum ^ word).wrapping_mul(ODD).rotate_left(29));
        *self = Tally {
            count: self.count.wrapping_add(1),
            checksum: (mixed.wrapping_mul(ODD) >> 32) as u32,
        };
        self.mark()
    }
}

impl Output {
    pub fn clear(&mut self) {
        self.items.clear();
        self.bytes = 0;
    }

    pub fn len(&self) -> usize {
        self.items.items().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Drops the items up to the one with this mark. Gives false if none has it.
    pub fn drop_through(&mut self, mark: u64) -> bool {
        let items = std::mem::take(&mut self.items).finish();
        let mut rest = items.iter().flatten();
        let is_found = rest.any(|item| item.mark == mark);
        rest.for_each(|item| self.items.push(item));
        is_found
    }

    #[inline]
    pub fn record(&mut self, tally: &mut Tally, segment: &Segment, logged: &Logged) {
        let mark = tally.add([segment.id.0, logged.offset, logged.stamp.0]);
        self.bytes += logged.size();
        let event = EventRef::Record(logged.as_record_ref());
        self.items.push(ItemRef { place: &segment.place, event, mark });
    }

    pub fn report(&mut self, tally: &mut Tally, segment: &Segment, report: Report) {
        let kind = crc32fast::hash(report.reason().unwrap_or(report.word()).as_bytes());
        let mark = tally.add([segment.id.0, segment.next, kind.into()]);
        self.bytes += segment.place.path.iter().map(|name| name.len()).sum::<usize>();
        if let Report::Done { outcome: Some(outcome), .. } = &report {
            self.bytes += outcome.data().map_or(0, |data| data.size());
        }
        self.items.push(ItemRef { place: &segment.place, event: EventRef::Report(&report), mark });
    }
}
