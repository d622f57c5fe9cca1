//! The items that a merge has produced, and the marks that make each of them a position.

use anabranch_types::{EventRef, ItemRef, Items, ItemsBuilder, Offset, Place, Report, StreamId};

use crate::clock::Stamp;
use crate::schema::{Bookmark, HistoryId, Logged, Segment, Tally};

/// What a page holds for each of its streams, beyond the names.
const PLACE_BYTES: usize = 256;

#[derive(Default)]
pub struct Output {
    items: ItemsBuilder,
    bytes: usize,
    /// The items are only counted.
    discards: bool,
}

impl Output {
    pub fn discarding() -> Output {
        Output { discards: true, ..Output::default() }
    }

    pub fn len(&self) -> usize {
        self.items.items().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn reserve_like(&mut self, last: &Items) {
        self.items.reserve_like(last);
    }

    pub fn take(&mut self) -> Items {
        self.bytes = 0;
        std::mem::take(&mut self.items).finish()
    }

    #[inline]
    pub fn record(&mut self, bookmark: &mut Bookmark, segment: &mut Segment, logged: &Logged) {
        let mark = if bookmark.history == HistoryId::UNLINKED {
            bookmark.tally.count = logged.offset.saturating_add(1);
            unlinked_mark(segment.id, logged.offset, logged.stamp)
        } else {
            bookmark.add([segment.id.0, logged.offset, logged.stamp.0])
        };
        segment.delivered.last_item = bookmark.tally.count;
        if !self.discards {
            self.bytes += logged.size();
            let event = EventRef::Record(logged.as_record_ref());
            self.push(ItemRef { place: &segment.place, event, mark });
        }
    }

    pub fn report(&mut self, bookmark: &mut Bookmark, segment: &mut Segment, report: Report) {
        let kind = crc32fast::hash(report.reason().unwrap_or(report.word()).as_bytes());
        let mark = bookmark.add([segment.id.0, segment.next(), kind.into()]);
        segment.delivered.last_item = bookmark.tally.count;
        if self.discards {
            return;
        }
        self.bytes += size_of::<Report>();
        if let Report::Done { outcome: Some(outcome), .. } = &report {
            self.bytes += outcome.data().map_or(0, |data| data.size());
        }
        self.push(ItemRef { place: &segment.place, event: EventRef::Report(&report), mark });
    }

    #[inline]
    fn push(&mut self, item: ItemRef) {
        let places = self.items.items().places.len();
        self.items.push(item);
        if self.items.items().places.len() > places {
            let Place { stream, path } = &**item.place;
            self.bytes += PLACE_BYTES
                + stream.as_str().len()
                + path.iter().map(|name| name.len()).sum::<usize>();
        }
    }
}

/// Saved positions depend on all of this, so it is part of their format.
impl Tally {
    fn mark(self) -> u64 {
        self.count << 32 | u64::from(self.checksum)
    }

    /// The tally that a later item's mark stands for. A mark has only the low half of its count.
    pub fn at(self, mark: u64) -> Tally {
        let distance = ((mark >> 32) as u32).wrapping_sub(self.count as u32);
        Tally { count: self.count.saturating_add(distance.into()), checksum: mark as u32 }
    }

    /// The tally that the items between `from` and this one would come to if they followed `to`.
    pub fn rebased(self, from: Tally, to: Tally) -> Tally {
        let items = self.count.saturating_sub(from.count);
        // The powers of an odd number repeat after 2^30, so the low half of the exponent is enough.
        let weight = CHECKSUM_BASE.wrapping_pow(items as u32);
        let change = to.checksum.wrapping_sub(from.checksum).wrapping_mul(weight);
        Tally {
            count: to.count.saturating_add(items),
            checksum: self.checksum.wrapping_add(change),
        }
    }
}

/// A checksum is a polynomial in this, so that it can be [carried](Tally::rebased) to another history.
const CHECKSUM_BASE: u32 = 0x9e37_79b5;

impl Bookmark {
    /// Counts an item, and gives its mark.
    #[inline]
    fn add(&mut self, identity: [u64; 3]) -> u64 {
        let Tally { count, checksum } = self.tally;
        let checksum = match self.history {
            HistoryId::FORMAT_1 => mix(self.tally.mark(), identity),
            _ => checksum.wrapping_mul(CHECKSUM_BASE).wrapping_add(mix(0, identity)),
        };
        self.tally = Tally { count: count.saturating_add(1), checksum };
        self.tally.mark()
    }
}

/// The part of an [`unlinked_mark`] that does not depend on the record's stamp. It can still be
/// checked when the record has been trimmed.
pub const UNSTAMPED_BITS: u64 = !0xffff_0000;

/// The mark of a record that comes before the view's first link. It depends on no earlier item, so
/// a resume from it needs no replay.
#[inline]
pub fn unlinked_mark(root: StreamId, offset: Offset, stamp: Stamp) -> u64 {
    let checksum = mix(root.0, [offset]) ^ mix(0, [stamp.0]) << 16;
    Tally { count: offset.saturating_add(1), checksum }.mark()
}

#[inline]
fn mix<const N: usize>(start: u64, words: [u64; N]) -> u32 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed =
        words.iter().fold(start, |sum, word| (sum ^ word).wrapping_mul(ODD).rotate_left(29));
    (mixed.wrapping_mul(ODD) >> 32) as u32
}
