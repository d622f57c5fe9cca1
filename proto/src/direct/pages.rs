//! `FollowPage`.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Author, Body, Data, Event, FollowPage, Item, Name, Place, Record, Result, Timestamp,
};
use bytes::Bytes;
use foldhash::HashMap;

use super::Encoded;
use super::fields::{Reader, SMALL_BYTES, Writer, generated, split};
use crate::convert::chosen;
use crate::{Wire, v1};

const ITEMS: u8 = 2;
const FRAMING_BYTES: usize = 96;

pub fn encode_page(FollowPage { items, position, end }: FollowPage) -> Result<Encoded> {
    let items = items.decode()?;
    let size = |item: &Item| as_plain(&item.event).map_or(0, |(_, data)| data.size());
    let mut message = Writer::with_capacity(items.iter().map(|it| size(it) + FRAMING_BYTES).sum());
    let (mut places, mut indexes) = (Vec::new(), HashMap::default());
    for Item { place, event, mark } in &items {
        // The items of one segment share their place, so its address will do as a key.
        let place = *indexes.entry(Arc::as_ptr(place)).or_insert_with(|| {
            places.push(Place::clone(place).encode());
            places.len() as u32 - 1
        });
        match as_plain(event) {
            Some((record, data)) => message.message(ITEMS, |item| {
                item.number(1, place.into());
                item.number(2, *mark);
                item.message(3, |fields| write_plain(fields, record, data));
            }),
            None => {
                let event = Some(event.clone().encode());
                message.generated(ITEMS, &v1::Item { place, mark: *mark, event });
            }
        }
    }
    let (position, end) = (position.encode(), end.encode());
    message.generated_fields(&v1::FollowPage { places, items: Vec::new(), position, end });
    Ok(message.finish())
}

/// One small value.
fn as_plain(event: &Event) -> Option<(&Record, &Data)> {
    let Event::Record(record @ Record { offset: _, time: _, author, body: Body::Data(data) }) =
        event
    else {
        return None;
    };
    let is_small = data.size() + author.as_ref().map_or(0, |it| it.producer.len()) <= SMALL_BYTES;
    (is_small && data.headers.is_empty()).then_some((record, data))
}

fn write_plain(fields: &mut Writer, record: &Record, data: &Data) {
    let time = record.time.since(Timestamp(0));
    fields.number(1, record.offset);
    fields.message(2, |timestamp| {
        timestamp.number(1, time.as_secs());
        timestamp.number(2, time.subsec_nanos().into());
    });
    if let Some(Author { producer, attempt }) = &record.author {
        fields.message(3, |author| {
            author.bytes(1, producer.as_bytes());
            author.number(2, (*attempt).into());
        });
    }
    fields.data(4, data);
}

pub fn decode_page(Encoded(message): Encoded) -> Result<FollowPage> {
    let (elements, others) = split(&message, ITEMS, usize::MAX)?;
    let v1::FollowPage { places, items: _, position, end } = generated(others)?;
    let places: Vec<_> = Vec::<Place>::decode(places)?.into_iter().map(Arc::new).collect();
    let (mut items, mut authors) = (Vec::with_capacity(elements.len()), vec![None; places.len()]);
    for element in elements {
        let read = |item: &mut _| read_item(item, &places, &mut authors, &message);
        if let Some(item) = Reader(element).whole(read) {
            items.push(item);
            continue;
        }
        let v1::Item { place, mark, event } = generated(message.slice_ref(element))?;
        let place = chosen(places.get(place as usize), "an item's place")?.clone();
        items.push(Item { place, mark, event: Event::decode(chosen(event, "an item")?)? });
    }
    let items = super::reframe::items(&items);
    Ok(FollowPage { items, position: Wire::decode(position)?, end: Wire::decode(end)? })
}

/// The author of a place's last record, with its bytes. The next nearly always has the same.
type LastAuthor<'a> = Option<(&'a [u8], Author)>;

fn read_item<'a>(
    item: &mut Reader<'a>,
    places: &[Arc<Place>],
    authors: &mut [LastAuthor<'a>],
    owner: &Bytes,
) -> Option<Item> {
    let (index, mark) = (item.number::<usize>(1)?, item.number(2)?);
    let (place, last) = (places.get(index)?.clone(), authors.get_mut(index)?);
    let record = item.message(3, |fields| {
        let (offset, time) = (fields.number(1)?, fields.message(2, read_time)?);
        let author = if fields.has(3) { Some(read_author(fields.bytes(3)?, last)?) } else { None };
        Some(Record { offset, time, author, body: Body::Data(fields.data(4, owner)?) })
    })?;
    Some(Item { place, event: Event::Record(record), mark })
}

fn read_time(time: &mut Reader) -> Option<Timestamp> {
    let (seconds, nanos) = (time.number::<i64>(1)?, time.number::<i32>(2)?);
    Some(Timestamp(0).after(Duration::new(seconds.cast_unsigned(), nanos.cast_unsigned())))
}

#[inline]
fn read_author<'a>(bytes: &'a [u8], last: &mut LastAuthor<'a>) -> Option<Author> {
    if last.as_ref().is_none_or(|(known, _)| *known != bytes) {
        let author = Reader(bytes).whole(|author| {
            Some(Author { producer: Name::new(author.text(1)?).ok()?, attempt: author.number(2)? })
        });
        *last = Some((bytes, author?));
    }
    last.as_ref().map(|(_, author)| author.clone())
}
