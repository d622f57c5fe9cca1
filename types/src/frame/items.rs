//! The items of a page of a view: its records, and a list that puts them in order with its reports.

use std::iter::Enumerate;
use std::sync::Arc;
use std::vec;

use bytes::Bytes;
use foldhash::HashMap;

use super::records::{RecordDecoder, RecordRef, Records};
use crate::{Error, Event, Item, Place, Report, Result};

/// An [`Item`] whose record has not been decoded.
#[derive(Clone, Copy, Debug)]
pub struct ItemRef<'a> {
    pub place: &'a Arc<Place>,
    pub event: EventRef<'a>,
    pub mark: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum EventRef<'a> {
    Record(RecordRef<'a>),
    Report(&'a Report),
}

/// One item's entry in the order of its page.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    /// An index into [`Items::places`].
    pub place: u32,
    pub mark: u64,
    /// Without a report, the item is the next of [`Items::records`].
    pub report: Option<Box<Report>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Items<Buffer = Bytes> {
    pub places: Vec<Arc<Place>>,
    pub order: Vec<Slot>,
    pub records: Records<Buffer>,
}

impl<Buffer: AsRef<[u8]>> Items<Buffer> {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Fails at a slot that names a place or a record that is not there.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Result<ItemRef<'_>>> {
        let mut records = self.records.iter();
        self.order.iter().enumerate().map(move |(index, Slot { place, mark, report })| {
            let place = self.places.get(*place as usize).ok_or_else(|| lacks(index, "place"))?;
            let event = match report {
                Some(report) => EventRef::Report(report),
                None => EventRef::Record(records.next().ok_or_else(|| lacks(index, "record"))??),
            };
            Ok(ItemRef { place, event, mark: *mark })
        })
    }
}

impl Items {
    pub fn decode(&self) -> Result<Vec<Item>> {
        let mut items = Vec::with_capacity(self.len());
        for item in self.iter() {
            let ItemRef { place, event, mark } = item?;
            let event = match event {
                EventRef::Record(record) => Event::Record(record.decode(&self.records.entries)?),
                EventRef::Report(report) => Event::Report(report.clone()),
            };
            items.push(Item { place: place.clone(), event, mark });
        }
        Ok(items)
    }

    pub fn into_decoder(self) -> ItemDecoder {
        let Items { places, order, records } = self;
        ItemDecoder {
            places,
            order: order.into_iter().enumerate(),
            records: records.into_decoder(),
        }
    }
}

#[cold]
fn lacks(index: usize, what: &str) -> Error {
    Error::corrupt(format!("item {index} of a page lacks its {what}"))
}

/// Decodes each item only when it is taken.
#[derive(Default)]
pub struct ItemDecoder {
    places: Vec<Arc<Place>>,
    order: Enumerate<vec::IntoIter<Slot>>,
    records: RecordDecoder,
}

impl ItemDecoder {
    #[inline]
    fn decode(&mut self, index: usize, Slot { place, mark, report }: Slot) -> Result<Item> {
        let event = match report {
            Some(report) => Event::Report(*report),
            None => Event::Record(self.records.next().ok_or_else(|| lacks(index, "record"))??),
        };
        let place = self.places.get(place as usize).ok_or_else(|| lacks(index, "place"))?;
        Ok(Item { place: place.clone(), event, mark })
    }
}

impl Iterator for ItemDecoder {
    type Item = Result<Item>;

    #[inline]
    fn next(&mut self) -> Option<Result<Item>> {
        let (index, slot) = self.order.next()?;
        Some(self.decode(index, slot))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.order.size_hint()
    }
}

impl ExactSizeIterator for ItemDecoder {}

/// Gathers [`Items`], and lists each place and author once.
#[derive(Default)]
pub struct ItemsBuilder {
    items: Items<Vec<u8>>,
    /// The index of each place, and the author of its last record. The key is the place's address,
    /// which the items of one stream share, and which stays taken while `items` holds the place.
    known: HashMap<usize, (u32, u32)>,
}

impl ItemsBuilder {
    pub fn items(&self) -> &Items<Vec<u8>> {
        &self.items
    }

    /// Makes room for a page like `last`, so that a replay does not grow each page step by step.
    pub fn reserve_like(&mut self, last: &Items) {
        self.items.order.reserve(last.len());
        self.items.places.reserve(last.places.len());
        self.known.reserve(last.places.len());
        self.items.records.envelopes.reserve(last.records.len());
        self.items.records.entries.reserve(last.records.entries.len());
    }

    #[inline]
    pub fn push(&mut self, ItemRef { place, event, mark }: ItemRef) {
        let Items { places, order, records } = &mut self.items;
        let (index, last_author) =
            self.known.entry(Arc::as_ptr(place).addr()).or_insert_with(|| {
                places.push(place.clone());
                (places.len() as u32 - 1, 0)
            });
        let report = match event {
            EventRef::Record(record) => {
                *last_author = records.push_after(*last_author, record);
                None
            }
            EventRef::Report(report) => Some(Box::new(report.clone())),
        };
        order.push(Slot { place: *index, mark, report });
    }

    pub fn finish(self) -> Items {
        let Items { places, order, records } = self.items;
        Items { places, order, records: records.freeze() }
    }
}
