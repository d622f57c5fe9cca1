//! Reads one stream, without following its links.

use anabranch_types::{
    Awaited, Body, Error, ErrorKind, Name, Offset, Outcome, Page, ReadPage, Result, StreamId,
    StreamInfo,
};

use crate::paging::{PAGE_BYTES, Paging};
use crate::state::{Address, Head, Logged, View, keys};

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
    match view.records(head.id, from..head.next.min(from.saturating_add(limit as u64)), bytes) {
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
        let message =
            format!("offset {from} of stream {} was trimmed: its floor is {floor}", address.stream);
        return Err(Error::new(ErrorKind::Trimmed { floor }, message));
    }
    Ok(head)
}

pub fn page(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    from: Option<Offset>,
    limit: usize,
) -> Result<ReadPage> {
    let (head, records) = fetch(view, address, pinned, from, (limit, PAGE_BYTES))?;
    Ok(ReadPage {
        next: from.unwrap_or(head.floor) + records.len() as u64,
        records: records.into_iter().map(|logged| logged.record).collect(),
        info: head.info(address.stream.clone()),
    })
}

/// The close record, which no trim removes.
pub fn close_record(view: View, head: &Head) -> Result<Option<Logged>> {
    head.is_closed().then(|| view.record(head.id, head.next - 1)).transpose()
}

pub fn outcome(view: View, head: &Head) -> Result<Option<Outcome>> {
    Ok(match close_record(view, head)?.map(|logged| logged.record.body) {
        Some(Body::Close(outcome)) => Some(outcome),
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
