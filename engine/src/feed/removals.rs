//! The log of a namespace's trims and deletes, from which a reader learns what it has missed.

use anabranch_types::{ErrorKind, FeedScope, Name, Offset, Result};

use super::scope::{covers_by, origin_even_if_removed};
use super::tidy;
use crate::clock::Stamp;
use crate::schema::{Address, FeedPoint, Head, Removal, Removed, keys};
use crate::state::{Transaction, View};

const ROWS_PER_READ: usize = 512;

/// Logs that a stream's records are about to be dropped. The caller of a trim puts the head.
pub fn note(
    transaction: &mut Transaction,
    address: &Address,
    head: &mut Head,
    removal: &Removal,
) -> Result<()> {
    let before = removal.before;
    // The feed has a fork's inherited records only under the streams that wrote them.
    let Some(last) = (head.own_floor()..before.unwrap_or(head.next)).next_back() else {
        return Ok(());
    };
    let view = transaction.view();
    let ancestor = address.stream.job().filter(|_| before.is_none() && head.has_references);
    let removed = Removed {
        stream: address.stream.clone(),
        is_delete: before.is_none(),
        newest: (stamp_of(view, head, last)?.unwrap_or(view.watermark()), last),
        at: transaction.now.steady,
        job: removal.job.clone(),
        has_descendants: ancestor.is_some(),
    };
    if let Some((job, origin)) = ancestor.zip(removal.job.as_ref()) {
        transaction.insert(keys::removed_job(&address.namespace, job), origin)?;
    }
    // Whoever has yet to hear of the stream's last trim will hear of this instead. So a stream has
    // one row, however often it is trimmed.
    let log = keys::removals(&address.namespace);
    let last_trim = log.clone().number(head.last_trim.0);
    if head.last_trim != Stamp::default()
        && transaction.get(&last_trim)?.is_some_and(|row| !row.stream.is_feed())
    {
        transaction.delete(last_trim);
    }
    head.last_trim = transaction.take_stamp();
    tidy::schedule(transaction, &address.namespace, head.last_trim)?;
    transaction.insert(log.number(head.last_trim.0), &removed)
}

/// The stamp of a retained record. Damage gives `None`, since a damaged stream must still be removable.
pub fn stamp_of(view: View, head: &Head, offset: Offset) -> Result<Option<Stamp>> {
    if offset.saturating_add(1) == head.next && head.last_stamp != Stamp::default() {
        return Ok(Some(head.last_stamp));
    }
    match view.frames(head.id, offset..offset.saturating_add(1), 1) {
        Ok(frames) => Ok(frames.first().map(|frame| frame.stamp)),
        Err(error) if *error.kind() == ErrorKind::Corrupt => Ok(None),
        Err(error) => Err(error),
    }
}

/// The removals that a reader has to be told of.
pub struct Missed {
    pub removals: Vec<(Stamp, Removed)>,
    /// The log has been read through this stamp.
    pub through: Stamp,
    /// Whether the log went on beyond that.
    pub has_more: bool,
}

/// Reads some of the log from the stamp `from` on, for the removals of covered records that lay ahead
/// of the point `records`.
pub fn missed(
    view: View,
    namespace: &Name,
    scope: &FeedScope,
    records: FeedPoint,
    from: Stamp,
) -> Result<Missed> {
    let watermark = view.watermark();
    let log = keys::removals(namespace).numbers(from.0..u64::MAX);
    let rows = view.scan_written_since(from, log, ROWS_PER_READ)?;
    let mut rows: Vec<_> =
        rows.into_iter().map(|(key, row)| (Stamp(keys::last_number(&key)), row)).collect();
    let has_more = rows.len() == ROWS_PER_READ;
    let last = rows.last().map_or(watermark, |(last, _)| *last);
    let through = if has_more { last } else { last.max(watermark) };
    let forgotten = forgotten_with_namespace(view, namespace, records, from)?;
    if let Some((stamp, forgotten)) = forgotten.filter(|(stamp, _)| *stamp <= through) {
        rows.insert(rows.partition_point(|(other, _)| *other < stamp), (stamp, forgotten));
    }
    let mut removals = Vec::new();
    for (stamp, removed) in rows {
        if !records.has_passed(removed.newest.0, removed.newest.1)
            && concerns(view, namespace, scope, &removed)?
        {
            removals.push((stamp, removed));
        }
    }
    Ok(Missed { removals, through, has_more })
}

/// A namespace that has lost all its records loses its log too, and one row stands for all such logs.
fn forgotten_with_namespace(
    view: View,
    namespace: &Name,
    records: FeedPoint,
    from: Stamp,
) -> Result<Option<(Stamp, Removed)>> {
    let row = view.scan_written_since(from, keys::forgotten_removals().all(), 1)?.pop();
    let Some((_, forgotten)) = row.filter(|(_, (stamp, _))| *stamp >= from) else {
        return Ok(None);
    };
    // A namespace that still has a record from before the reader's point was never emptied since.
    let oldest = view.first(keys::feed_index(namespace).all())?;
    Ok(oldest.is_none_or(|row| row.began.0 > records.stamp).then_some(forgotten))
}

fn concerns(view: View, namespace: &Name, scope: &FeedScope, removed: &Removed) -> Result<bool> {
    // Where it is not known whose records they were, every reader is told.
    if removed.stream.is_feed() {
        return Ok(true);
    }
    covers_by(scope, &removed.stream, |job| match &removed.job {
        Some(origin) if removed.stream.owner() == Some(job) => Ok(Some(origin.clone())),
        _ => origin_even_if_removed(view, namespace, job),
    })
}
