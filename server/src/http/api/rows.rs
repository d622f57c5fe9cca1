//! The short form of data records in a follow, for a reader that asks for rows.
//!
//! Most of an item's JSON says where it is from, who wrote it and what type it has. So one record
//! goes out whole, as the model of a numbered slot, and those like it only name that slot.

use std::{io, vec};

use anabranch_types::{Author, Body, Data, Event, FollowPosition, Item, Items, Record, Timestamp};

use crate::http::live::{self, Framing};
use crate::json::{Followed, Json, Payload};

/// A reader has none of an event's rows before it has them all.
const ROWS_PER_EVENT: usize = 32;
/// A record that is larger gains nothing from being a row.
const MAX_PAYLOAD_BYTES: usize = 2 << 10;

/// The rows of one page. A slot is the index of a place in the page.
pub struct Rows {
    /// The slot of each item that is still to be written.
    slots: vec::IntoIter<u32>,
    models: Vec<Option<Model>>,
    /// The rows that are in no event yet, as a list that lacks its closing bracket.
    unsent: Vec<u8>,
    count: usize,
}

struct Model {
    author: Option<Author>,
    /// Without its bytes.
    data: Data,
    field: &'static str,
    time: Timestamp,
}

impl Rows {
    pub fn of(items: &Items) -> Rows {
        let slots: Vec<_> = items.order.iter().map(|slot| slot.place).collect();
        let models = items.places.iter().map(|_| None).collect();
        Rows { slots: slots.into_iter(), models, unsent: Vec::new(), count: 0 }
    }

    /// Takes each item of the page in turn, and gives whether it has dealt with it. It never does
    /// with the last, whose position is of another kind.
    pub fn take(
        &mut self,
        piece: &mut Vec<u8>,
        item: &Item,
        before: &FollowPosition,
    ) -> io::Result<bool> {
        let slot = self.slots.next().ok_or(io::ErrorKind::NotFound)?;
        let (Record { offset, time, author, .. }, data) = match &item.event {
            Event::Record(record @ Record { body: Body::Data(data), .. })
                if data.bytes.len() <= MAX_PAYLOAD_BYTES && self.slots.len() > 0 =>
            {
                (record, data)
            }
            _ => return self.send(piece).map(|()| false),
        };
        let payload = Payload::of(data);
        let model = self.models.get_mut(slot as usize).ok_or(io::ErrorKind::NotFound)?;
        let Some(like) = model.as_ref().filter(|model| model.fits(author, data, &payload)) else {
            let data = Data { bytes: Default::default(), ..data.clone() };
            *model =
                Some(Model { author: author.clone(), data, field: field(&payload), time: *time });
            self.send(piece)?;
            let (id, whole) = (before.at(item.mark), Followed(item, None));
            Framing::Events.write(piece, Some("model"), Some(id), &(slot, Json(&whole)))?;
            return Ok(true);
        };
        let later_ms = (time.0 / 1_000) as i64 - (like.time.0 / 1_000) as i64;
        let start = self.unsent.len();
        let row = (slot, offset, later_ms, format_args!(".{:x}", item.mark), payload);
        serde_json::to_writer(&mut self.unsent, &row)?;
        // All rows of an event are one flat list, which is the quickest to parse.
        self.unsent.pop();
        if start > 0 {
            self.unsent[start] = b',';
        }
        self.count += 1;
        if self.count == ROWS_PER_EVENT {
            self.send(piece)?;
        }
        Ok(true)
    }

    /// Writes the rows that are in no event yet.
    pub fn send(&mut self, piece: &mut Vec<u8>) -> io::Result<()> {
        if std::mem::take(&mut self.count) == 0 {
            return Ok(());
        }
        self.unsent.push(b']');
        let mut event = live::Event::begin(piece, Some("rows"));
        event.written_json(&self.unsent)?;
        event.end();
        self.unsent.clear();
        Ok(())
    }
}

impl Model {
    fn fits(&self, author: &Option<Author>, data: &Data, payload: &Payload) -> bool {
        self.author == *author
            && self.field == field(payload)
            && self.data.content_type == data.content_type
            && self.data.headers == data.headers
    }
}

fn field(payload: &Payload) -> &'static str {
    match payload {
        Payload::Json(_) => "data",
        Payload::Text(_) => "text",
        Payload::Binary(_) => "base64",
    }
}
