//! Keeps the records that forks share past a trim or a delete, and gives their space back afterwards.
//!
//! The removal of a forked stream only moves or deletes its head. A chore then drops the chunks and the
//! link rows that neither the stream nor any share needs. The same chore narrows the stream's own share,
//! which sets it going on the ancestor in turn. So a step works on one stream, however long the chain.

use std::ops::Range;

use anabranch_types::{Offset, Result, StreamId};

use crate::clock::SteadyTime;
use crate::jobs::dismissal;
use crate::schema::{Address, Chore, ForkNode, Head, Lane, Reclaim, Records, Share, keys};
use crate::state::{Transaction, View, unless_damaged};

/// A pass goes over all the shares in a stream. So one that has many gets at most one pass in this time.
const PASS_INTERVAL_MICROS: u64 = 1_000_000;

/// Notes that a stream's records below `before` are being dropped, or else the whole stream.
pub fn note_removal(
    transaction: &mut Transaction,
    address: &Address,
    head: &Head,
    before: Option<Offset>,
) -> Result<()> {
    if !head.is_forked && head.forked_from.is_none() {
        return Ok(());
    }
    if head.is_forked && before.is_none() && first_share(transaction.view(), head.id, 0)?.is_some()
    {
        transaction.put(keys::deleted_source(address), head)?;
    }
    // A stream that was never forked has dropped its own records, and only its share is left to narrow.
    let end = if head.is_forked { before.unwrap_or(head.next) } else { 0 };
    schedule(transaction, head.id, head.first_link_offset().min(end)..end)
}

/// Takes one step of a pass.
pub fn reclaim(transaction: &mut Transaction, pass: Reclaim) -> Result<()> {
    let id = pass.stream;
    let Some(node) = transaction.get(&keys::fork_node(id))? else { return Ok(()) };
    let floor = transaction.head(&node.address)?.filter(|it| it.id == id).map(|head| head.floor);
    let first_shared = first_share(transaction.view(), id, 0)?.map(|share| share.offsets.start);
    let Some(first_needed) = floor.into_iter().chain(first_shared).min() else {
        return forget(transaction, id, &node);
    };
    narrow_own_shares(transaction, id, node, first_needed, floor.is_some())?;
    drop_gaps(transaction, pass, floor.unwrap_or(Offset::MAX))
}

fn schedule(transaction: &mut Transaction, stream: StreamId, offsets: Range<Offset>) -> Result<()> {
    // A stream that is damaged must still be removable.
    let node = unless_damaged(transaction.get(&keys::fork_node(stream)))?;
    if !node.is_some_and(|node| node.is_widely_shared()) {
        return transaction.schedule_now(&Chore::Reclaim(Reclaim::new(stream, offsets)));
    }
    // The key follows from the stream and the time, so a later call finds the chore and widens it.
    let due = transaction.now.steady.0.saturating_add(1).next_multiple_of(PASS_INTERVAL_MICROS);
    let key = keys::chore(Lane::Sweeps, SteadyTime(due), stream.0);
    let offsets = match transaction.get(&key)? {
        Some(Chore::Reclaim(Reclaim { offsets: earlier, .. })) if !earlier.is_empty() => {
            if offsets.is_empty() {
                return Ok(());
            }
            earlier.start.min(offsets.start)..earlier.end.max(offsets.end)
        }
        _ => offsets,
    };
    transaction.put(key, &Chore::Reclaim(Reclaim::new(stream, offsets)))
}

/// The longest of the shares that have the lowest start from `start` on.
fn first_share(view: View, owner: StreamId, start: Offset) -> Result<Option<Share>> {
    view.first(keys::shares(owner).all().from(keys::shares(owner).number(start).as_bytes()))
}

/// Drops all that is left of a deleted stream in which nothing has a share.
fn forget(transaction: &mut Transaction, id: StreamId, node: &ForkNode) -> Result<()> {
    let last_head = keys::deleted_source(&node.address);
    if transaction.get(&last_head)?.is_some_and(|head| head.id == id) {
        transaction.delete(last_head);
    }
    for share in &node.shares {
        transaction.delete(keys::share(share));
        schedule(transaction, share.owner, share.offsets.clone())?;
    }
    transaction.delete(keys::fork_node(id));
    transaction.drop_keys(keys::chunks(id).all().range);
    dismissal::release(transaction, id, 0..Offset::MAX, false, Records::Deleted)
}

/// Lets go of the inherited records below the first that the stream or one of its own forks needs.
fn narrow_own_shares(
    transaction: &mut Transaction,
    id: StreamId,
    node: ForkNode,
    first_needed: Offset,
    exists: bool,
) -> Result<()> {
    let mut shares = Vec::new();
    for share in &node.shares {
        let Range { start, end } = share.offsets;
        let is_whole = if start == end { exists } else { first_needed <= start };
        if is_whole {
            shares.push(share.clone());
            continue;
        }
        transaction.delete(keys::share(share));
        schedule(transaction, share.owner, start..first_needed.clamp(start, end.max(start)))?;
        if start < end && first_needed < end {
            let narrowed = Share { offsets: first_needed..end, ..*share };
            transaction.put(keys::share(&narrowed), &narrowed)?;
            shares.push(narrowed);
        }
    }
    if shares == node.shares {
        return Ok(());
    }
    transaction.put(keys::fork_node(id), &ForkNode { shares, ..node })
}

/// Drops what lies below the floor and between the shares, where the pass has found records let go of.
///
/// A share that is made or narrowed between two steps lies within what another share or the stream itself
/// still held, so the pass cannot miss it.
fn drop_gaps(transaction: &mut Transaction, mut pass: Reclaim, floor: Offset) -> Result<()> {
    while !pass.offsets.is_empty() && pass.shared_before < pass.offsets.end.min(floor) {
        let next = first_share(transaction.view(), pass.stream, pass.next_start)?;
        let next = next.map(|share| share.offsets).filter(|offsets| offsets.start < floor);
        let gap = pass.shared_before..next.as_ref().map_or(floor, |offsets| offsets.start);
        if !gap.is_empty() && gap.end > pass.offsets.start {
            drop_gap(transaction, &pass, gap)?;
        }
        let Some(shared) = next else { break };
        (pass.next_start, pass.shared_before) =
            (shared.start + 1, pass.shared_before.max(shared.end));
        if transaction.is_step_full() {
            return transaction.schedule_now(&Chore::Reclaim(pass));
        }
    }
    Ok(())
}

fn drop_gap(transaction: &mut Transaction, pass: &Reclaim, gap: Range<Offset>) -> Result<()> {
    // A chunk is keyed by its last record, so the one that holds the end of a share has a key in the gap.
    let first_key = match gap.start.checked_sub(1) {
        Some(last_shared) => transaction.view().end_of_chunk(pass.stream, last_shared)?,
        None => 0,
    };
    // The chunks before those that were let go of have been dropped by earlier passes.
    let first_key = first_key.max(pass.offsets.start);
    if first_key < gap.end {
        transaction.drop_keys(keys::chunks(pass.stream).numbers(first_key..gap.end).range);
    }
    // The backlinks stay, since a link that is still shared may have the same target.
    let links = gap.start.max(pass.offsets.start)..gap.end.min(pass.offsets.end);
    dismissal::release(transaction, pass.stream, links, false, Records::Trimmed)
}
