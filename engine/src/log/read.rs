//! Reads one stream, without following its links.

use anabranch_types::{
    Awaited, Body, Error, ErrorKind, Name, Offset, Outcome, Page, RecordPage, Records, Result,
    StreamId, StreamInfo, Timestamp,
};

use super::seek;
use crate::schema::{Address, Head, Logged, keys};
use crate::state::View;
use crate::state::paging::{PAGE_BYTES, Paging};

/// Where a page begins.
#[derive(Clone, Copy)]
pub enum PageStart {
    /// By default the oldest retained record.
    At(Option<Offset>),
    Last(u32),
    Since(Timestamp),
}

pub fn head(view: View, address: &Address) -> Result<Head> {
    address.expect(view.head(address)?, None)
}

/// A stream's head, and about `bytes` of its records, at most `limit`.
pub fn fetch(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    from: Option<Offset>,
    (limit, bytes): (usize, usize),
) -> Result<(Head, Vec<Logged>)> {
    let head = retaining(view, address, pinned, from)?;
    let from = from.unwrap_or(head.floor);
    match view.records_of(&head, from..head.next.min(from.saturating_add(limit as u64)), bytes) {
        Ok(records) => Ok((head, records)),
        // Records that vanish between the two reads were trimmed or deleted, not damaged.
        Err(error) => retaining(view, address, Some(head.id), Some(from)).and(Err(error)),
    }
}

fn retaining(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    from: Option<Offset>,
) -> Result<Head> {
    let head = address.expect(view.head(address)?, pinned)?;
    let floor = head.floor;
    if let Some(from) = from.filter(|from| *from < floor) {
        let message = format!(
            "offset {from} of stream {} was trimmed: its floor is {floor}, so read from there",
            address.stream
        );
        return Err(Error::new(ErrorKind::Trimmed { floor }, message));
    }
    Ok(head)
}

/// One page of at most `limit` records.
pub fn page(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    start: PageStart,
    limit: usize,
) -> Result<RecordPage> {
    if let PageStart::At(from) = start {
        return page_at(view, address, pinned, from, limit);
    }
    let mut head = retaining(view, address, pinned, None)?;
    loop {
        let from = match start {
            PageStart::At(from) => Ok(from.unwrap_or(head.floor)),
            PageStart::Last(count) => seek::first_of_last(view, &head, count),
            PageStart::Since(since) => {
                seek::first_young(view, &head, |time| time < since).map(|(offset, _)| offset)
            }
        };
        let found = from.and_then(|from| page_at(view, address, Some(head.id), Some(from), limit));
        let Err(error) = found else { return found };
        // The reader named no offset, so a trim during the search is a reason to search again.
        let newer = retaining(view, address, Some(head.id), None)?;
        if newer.floor == head.floor {
            return Err(error);
        }
        head = newer;
    }
}

fn page_at(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    from: Option<Offset>,
    limit: usize,
) -> Result<RecordPage> {
    let (head, records) = fetch(view, address, pinned, from, (limit, PAGE_BYTES))?;
    let mut page = Records::<Vec<u8>>::default();
    page.envelopes.reserve(records.len());
    page.entries.reserve(records.iter().map(|logged| logged.entry.len()).sum());
    records.iter().for_each(|logged| page.push(logged.as_record_ref()));
    let next = from.unwrap_or(head.floor) + records.len() as u64;
    Ok(RecordPage { records: page.freeze(), next, info: head.info(address.stream.clone()) })
}

/// The close record, which no trim removes.
pub fn close_record(view: View, head: &Head) -> Result<Option<Logged>> {
    head.is_closed().then(|| view.record(head.id, head.next.saturating_sub(1))).transpose()
}

pub fn outcome(view: View, head: &Head) -> Result<Option<Outcome>> {
    Ok(match close_record(view, head)?.as_ref().and_then(Logged::structure) {
        Some(Body::Close(outcome)) => Some(outcome.clone()),
        _ => None,
    })
}

pub fn awaited(view: View, address: &Address, pinned: Option<StreamId>) -> Result<Awaited> {
    let head = retaining(view, address, pinned, None)?;
    let outcome = outcome(view, &head)
        .or_else(|error| retaining(view, address, Some(head.id), None).and(Err(error)))?;
    Ok(Awaited { stream_id: head.id, outcome })
}

pub fn list(
    view: View,
    namespace: &Name,
    prefix: &str,
    paging: &Paging,
) -> Result<Page<StreamInfo>> {
    let heads =
        view.scan_heads(keys::heads(namespace, prefix).all().after(&paging.after), paging.limit)?;
    paging.page(heads, |(address, head)| Ok(head.info(address.stream)))
}
