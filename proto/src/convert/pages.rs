//! The replies that carry records in bulk, plain and framed: the pages of a read and of a follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use anabranch_types::{
    Envelope, FollowPage, Item, Items, Place, Read, ReadPage, RecordPage, Records, Rendered,
    Report, Slot, Timestamp,
};

use super::columns::{check_indexes, check_parts, count_rows, malformed};
use super::*;
use crate::to_status;
use crate::v1;

impl Wire<v1::RecordFrame> for Records {
    fn encode(self) -> v1::RecordFrame {
        let Records { envelopes, authors, entries } = self;
        v1::RecordFrame {
            offsets: envelopes.iter().map(|envelope| envelope.offset).collect(),
            times: envelopes.iter().map(|envelope| envelope.time.0).collect(),
            author_numbers: envelopes.iter().map(|envelope| envelope.author).collect(),
            resolved: envelopes.iter().map(|envelope| envelope.resolved).collect(),
            entry_lengths: envelopes.iter().map(|envelope| envelope.length).collect(),
            authors: authors.encode(),
            entries,
        }
    }

    fn decode(frame: v1::RecordFrame) -> Result<Records> {
        let v1::RecordFrame {
            offsets,
            times,
            author_numbers,
            resolved,
            entry_lengths,
            authors,
            entries,
        } = frame;
        let count = count_rows([
            offsets.len(),
            times.len(),
            author_numbers.len(),
            resolved.len(),
            entry_lengths.len(),
        ])?;
        check_parts("entries", &entries, &entry_lengths)?;
        let envelopes = (0..count).map(|row| Envelope {
            offset: offsets[row],
            time: Timestamp(times[row]),
            author: author_numbers[row],
            resolved: resolved[row],
            length: entry_lengths[row],
        });
        Ok(Records { envelopes: envelopes.collect(), authors: field("authors", authors)?, entries })
    }
}

/// A server from before frames ignores the request for them. Its page must not pass for an empty one.
fn asked_for<W>(frame: Option<W>) -> Result<W> {
    frame.ok_or_else(|| Error::invalid("the server is older than this client: upgrade the server"))
}

impl Request for Read {
    type Message = v1::ReadRequest;

    fn into_message(self, namespace: &Name) -> v1::ReadRequest {
        let Read { stream, stream_id, from, last, since, limit, wait } = self;
        v1::ReadRequest {
            namespace: namespace.to_string(),
            stream: stream.encode(),
            stream_id: stream_id.encode(),
            from_offset: from,
            last,
            since: since.map(Wire::encode),
            limit,
            wait: wait.encode(),
            framed: true,
        }
    }

    fn from_message(message: v1::ReadRequest) -> Result<(Name, Read)> {
        let v1::ReadRequest {
            namespace,
            stream,
            stream_id,
            from_offset,
            last,
            since,
            limit,
            wait,
            framed: _,
        } = message;
        let (stream, stream_id) = (field("stream", stream)?, Wire::decode(stream_id)?);
        let (since, wait) = (field("since", since)?, field("wait", wait)?);
        let read = Read { stream, stream_id, from: from_offset, last, since, limit, wait };
        Ok((decode_namespace(&namespace)?, read))
    }

    fn asks_for_frames(message: &v1::ReadRequest) -> bool {
        message.framed
    }
}

impl Reply for RecordPage {
    type Message = v1::ReadPage;

    fn into_message(result: Result<Self>) -> Result<v1::ReadPage, Status> {
        let ReadPage { records, next, info } = result.and_then(Self::decode).map_err(to_status)?;
        Ok(v1::ReadPage { records: records.encode(), next, info: info.encode(), frame: None })
    }

    fn into_framed(result: Result<Self>) -> Result<v1::ReadPage, Status> {
        let RecordPage { records, next, info } = result.map_err(to_status)?;
        let frame = Some(records.encode());
        Ok(v1::ReadPage { records: Vec::new(), next, info: info.encode(), frame })
    }

    fn from_message(message: v1::ReadPage) -> Result<Self> {
        let v1::ReadPage { records: _, next, info, frame } = message;
        let records = Wire::decode(asked_for(frame)?)?;
        Ok(RecordPage { records, next, info: field("info", info)? })
    }
}

/// The message of a follow's page, but for its items.
fn page_without_items(page: &FollowPage) -> v1::FollowPage {
    v1::FollowPage {
        places: page.items.places.iter().map(|place| Place::clone(place).encode()).collect(),
        items: Vec::new(),
        position: page.position.to_string(),
        end: page.end.encode(),
        frame: None,
    }
}

pub fn plain_page(page: FollowPage) -> Result<v1::FollowPage> {
    let encode = |(Item { event, mark, .. }, slot): (Item, &Slot)| v1::Item {
        place: slot.place,
        mark,
        event: Some(event.encode()),
    };
    let items = page.items.decode()?.into_iter().zip(&page.items.order).map(encode).collect();
    Ok(v1::FollowPage { items, ..page_without_items(&page) })
}

pub fn framed_page(page: FollowPage) -> v1::FollowPage {
    let message = page_without_items(&page);
    let Items { places: _, order, records } = page.items;
    let places = order.iter().map(|slot| slot.place).collect();
    let marks = order.iter().map(|slot| slot.mark).collect();
    let reports: BTreeMap<_, _> = (0..)
        .zip(order)
        .filter_map(|(index, slot)| Some((index, (*slot.report?).encode())))
        .collect();
    let frame = v1::ItemFrame { places, marks, reports, records: Some(records.encode()) };
    v1::FollowPage { frame: Some(frame), ..message }
}

pub fn decode_page(message: v1::FollowPage) -> Result<FollowPage> {
    let v1::FollowPage { places, items: _, position, end, frame } = message;
    let v1::ItemFrame { places: place_indexes, marks, reports, records } = asked_for(frame)?;
    let count = count_rows([place_indexes.len(), marks.len()])?;
    let records: Records = Wire::decode(records.unwrap_or_default())?;
    if records.len() + reports.len() != count {
        return Err(malformed("it does not have one record or report for each item"));
    }
    check_indexes(&reports, count)?;

    let slot = |(place, mark)| Slot { place, mark, report: None };
    let mut order: Vec<_> = place_indexes.into_iter().zip(marks).map(slot).collect();
    for (index, report) in reports {
        order[index as usize].report = Some(Box::new(Report::decode(report)?));
    }
    let places = Vec::<Place>::decode(places)?.into_iter().map(Arc::new).collect();
    let items = Items { places, order, records };
    let (position, end) = (Wire::decode(position)?, Wire::decode(end)?);
    Ok(FollowPage { items, position, end, rendered: Rendered::default() })
}
