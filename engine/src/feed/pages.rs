//! Turns a reader's windows and reports into pages, and keeps its position.

use std::sync::Arc;

use anabranch_types::{
    EventRef, FollowEnd, FollowPage, ItemRef, ItemsBuilder, Name, Place, Report, Result,
    UnavailableReason,
};

use super::position::{MARKED_OFFSETS, Marker, Position};
use super::removals::Missed;
use super::window::{Unread, Window};
use crate::clock::Stamp;
use crate::schema::{FRAME_BYTES, FeedPoint, Logged, Sealer};

const PAGE_ITEMS: usize = 512;
/// A page ends with the record that takes it past this size.
const PAGE_BYTES: usize = 256 << 10;

pub struct Pages {
    namespace: Name,
    /// The place after all that has been put in a page or passed over.
    pub position: Position,
    /// It has the position that the last page ended at.
    marker: Marker,
    items: ItemsBuilder,
    /// The last batch that was seen to be too long for the low bits of its offsets to do.
    long_batch: Option<Stamp>,
}

impl Pages {
    /// Also gives the first page, which says where the reader starts.
    pub fn begin(sealer: &Sealer, namespace: &Name, at: Position) -> Result<(Pages, FollowPage)> {
        let position = at.seal(sealer, namespace)?;
        let pages = Pages {
            namespace: namespace.clone(),
            position: at,
            marker: Marker::new(at, &position),
            items: ItemsBuilder::default(),
            long_batch: None,
        };
        Ok((pages, FollowPage::at(position)))
    }

    pub fn has_items(&self) -> bool {
        !self.items.items().is_empty()
    }

    /// Whether records have been passed over since the last page.
    pub fn has_moved(&self) -> bool {
        self.position.records != self.marker.base.records
    }

    /// Adds the reports. Gives false if the page has to end before all are in it.
    pub fn add_reports(&mut self, sealer: &Sealer, missed: Missed) -> bool {
        for (stamp, removed) in missed.removals {
            let Some(mark) = self.marker.report(sealer, stamp) else {
                self.position.removals = FeedPoint::before(stamp, 0);
                return false;
            };
            let report = Report::Unavailable(match removed.is_delete {
                true => UnavailableReason::Deleted,
                false => UnavailableReason::Trimmed,
            });
            let place = Arc::new(Place { stream: removed.stream, path: Vec::new() });
            self.items.push(ItemRef { place: &place, event: EventRef::Report(&report), mark });
        }
        self.position.removals = FeedPoint::after(missed.through);
        true
    }

    /// Takes records from the window, and adds those that are wanted. Gives false if the page has to
    /// end before the window is empty.
    pub fn add_records(
        &mut self,
        sealer: &Sealer,
        window: &mut Window,
        is_wanted: impl Fn(&Logged) -> bool,
    ) -> Result<bool> {
        let mut records = Vec::new();
        while let Some(Unread { place, frame, offsets }) = window.frames.front_mut() {
            // A batch of several frames begins with a full one.
            if frame.entries.len() >= FRAME_BYTES || u64::from(frame.count) >= MARKED_OFFSETS / 2 {
                self.long_batch = Some(frame.stamp);
            }
            let some = offsets.start..offsets.end.min(offsets.start + 2 * MARKED_OFFSETS);
            frame.clone().split_into(&some, &mut records)?;
            for logged in records.drain(..) {
                self.position.since.take_if(|since| *since <= logged.time);
                let is_due = self.position.since.is_none() && is_wanted(&logged);
                if is_due && !self.add_record(sealer, place, &logged) {
                    // A page without items brings the position near enough to mark the record.
                    if !self.has_items() {
                        self.position.records = FeedPoint::before(logged.stamp, logged.offset);
                    }
                    offsets.start = logged.offset;
                    return Ok(false);
                }
                self.position.records = FeedPoint::before(logged.stamp, logged.offset + 1);
            }
            offsets.start = some.end;
            if offsets.is_empty() {
                window.frames.pop_front();
            }
        }
        window.frames.shrink_to_fit();
        self.position.records = window.after_last_record.take().unwrap_or(self.position.records);
        Ok(true)
    }

    fn add_record(&mut self, sealer: &Sealer, place: &Arc<Place>, logged: &Logged) -> bool {
        let items = self.items.items();
        let has_room = items.len() < PAGE_ITEMS && items.records.entries.len() < PAGE_BYTES;
        let is_long = self.long_batch == Some(logged.stamp);
        let mark = self.marker.record(sealer, (logged.stamp, logged.offset), is_long);
        let Some(mark) = mark.filter(|_| has_room) else { return false };
        self.items.push(ItemRef { place, event: EventRef::Record(logged.as_record_ref()), mark });
        true
    }

    pub fn end_page(&mut self, sealer: &Sealer, end: Option<FollowEnd>) -> Result<FollowPage> {
        let position = self.position.seal(sealer, &self.namespace)?;
        self.marker = Marker::new(self.position, &position);
        Ok(FollowPage {
            items: std::mem::take(&mut self.items).finish(),
            end,
            ..FollowPage::at(position)
        })
    }
}
