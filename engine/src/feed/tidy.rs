//! Keeps a feed's rows from growing without bound. A pass drops from the index the chunks that have
//! been trimmed or deleted, and then folds the removals that are a day old into one row.

use std::time::Duration;

use anabranch_types::{Name, Offset, Result, StreamRef};
use bytes::Bytes;

use super::walk::first_retained;
use crate::clock::Stamp;
use crate::schema::{Address, Chore, IndexedChunk, Key, Removed, TidyFeed, keys, successor};
use crate::state::Transaction;

/// For how long a removal is reported with the name of its stream.
const REMEMBERED_FOR: Duration = Duration::from_hours(24);
const SHORTEST_REST: Duration = Duration::from_mins(10);
/// A pass reads the whole index, so the rest between two passes grows with that.
const REST_PER_CHUNK: Duration = Duration::from_millis(5);
const INDEX_ROWS_PER_STEP: usize = 8;
const REMOVALS_PER_STEP: usize = 2_000;

/// Makes sure that a pass will come. Passes follow each other while any removal is remembered, and
/// take their id from the stamp of the `removal` that began them.
pub fn schedule(transaction: &mut Transaction, namespace: &Name, removal: Stamp) -> Result<()> {
    if transaction.get(&keys::feed_tidying(namespace))?.is_some() {
        return Ok(());
    }
    transaction.put(keys::feed_tidying(namespace), &removal.0)?;
    let chore = Chore::TidyFeed(TidyFeed::new(namespace.clone(), removal.0));
    let due = transaction.now.steady.after(SHORTEST_REST);
    transaction.insert(keys::chore(chore.lane(), due, removal.0), &chore)
}

pub fn step(transaction: &mut Transaction, mut pass: TidyFeed) -> Result<()> {
    if transaction.get(&keys::feed_tidying(&pass.namespace))? != Some(pass.id) {
        return Ok(());
    }
    let log = keys::removals(&pass.namespace);
    if pass.from.is_empty() {
        let view = transaction.view();
        if view.first(log.numbers(pass.tidied.next().0..u64::MAX))?.is_some() {
            // The rows of a pack that is still being written are left to the next pass.
            (pass.tidied, pass.kept) = (view.pack_under_way()?.unwrap_or(view.watermark()), 0);
        } else {
            pass.from = log.clone().into_bytes();
        }
    }
    // The index sorts before the log.
    let is_done = (pass.from[..] >= *log.as_bytes() || tidy_index(transaction, &mut pass)?)
        && fold_removals(transaction, &mut pass)?;
    if !is_done {
        return transaction.schedule(&Chore::TidyFeed(pass), Duration::ZERO);
    }
    let left = transaction.view().scan(log.all().from(&pass.from), 2)?;
    if left.iter().all(|(_, removed)| removed.stream.is_feed()) {
        return end(transaction, &pass.namespace, left);
    }
    let rest = REST_PER_CHUNK.saturating_mul(pass.kept.try_into().unwrap_or(u32::MAX));
    let rest = rest.clamp(SHORTEST_REST, REMEMBERED_FOR);
    transaction.schedule(&Chore::TidyFeed(TidyFeed { from: Bytes::new(), ..pass }), rest)
}

/// Goes over some rows of the index, and gives true if they were the last.
fn tidy_index(transaction: &mut Transaction, pass: &mut TidyFeed) -> Result<bool> {
    let rest = keys::feed_index(&pass.namespace).all().from(&pass.from);
    let rows = transaction.view().scan(rest, INDEX_ROWS_PER_STEP)?;
    let is_last = rows.len() < INDEX_ROWS_PER_STEP;
    let address = |chunk: &IndexedChunk| Address::new(&pass.namespace, chunk.stream.clone());
    for (key, mut row) in rows {
        let listed = std::mem::take(&mut row.chunks);
        transaction.prefetch_heads(listed.iter().map(address));
        transaction.count_examined(listed.len());
        for chunk in &listed {
            if first_retained(chunk, transaction.head(&address(chunk))?.as_ref()).is_some() {
                row.chunks.push(chunk.clone());
            }
        }
        if row.chunks.is_empty() {
            transaction.delete(&key);
        } else if row.chunks.len() < listed.len() {
            transaction.put(Key::from_scan(&key), &row)?;
        }
        pass.kept = pass.kept.saturating_add(row.chunks.len() as u64);
        pass.from = successor(&key);
    }
    Ok(is_last)
}

/// Replaces the first removals, if they are old, with one row at the key of the last. Gives true if
/// no old one is left.
fn fold_removals(transaction: &mut Transaction, pass: &mut TidyFeed) -> Result<bool> {
    let rest = keys::removals(&pass.namespace).all().from(&pass.from);
    let mut old = transaction.view().scan(rest, REMOVALS_PER_STEP)?;
    let now = transaction.now.steady;
    // A removal whose chunks may still be in the index must stay, since it keeps the passes going.
    let is_settled = |(key, removed): &(Bytes, Removed)| {
        removed.at.after(REMEMBERED_FOR) <= now && Stamp(keys::last_number(key)) <= pass.tidied
    };
    old.truncate(old.partition_point(is_settled));
    let Some((key, last)) = old.last().filter(|(_, last)| !last.stream.is_feed()) else {
        return Ok(true);
    };
    let newest = old.iter().map(|(_, removed)| removed.newest.0).max().unwrap_or_default();
    let (stream, newest) = (StreamRef::FEED, (newest, Offset::MAX - 1));
    let folded = Removed {
        stream,
        is_delete: false,
        newest,
        at: last.at,
        job: None,
        has_descendants: false,
    };
    let ancestors = old.iter().filter(|(_, removed)| removed.has_descendants);
    for job in ancestors.filter_map(|(_, removed)| removed.stream.job()) {
        transaction.delete(keys::removed_job(&pass.namespace, job));
    }
    old[..old.len() - 1].iter().for_each(|(key, _)| transaction.delete(key));
    transaction.put(Key::from_scan(key), &folded)?;
    pass.from = key.clone();
    Ok(old.len() < REMOVALS_PER_STEP)
}

/// Ends the passes. A namespace that has no records left keeps no row at all.
fn end(transaction: &mut Transaction, namespace: &Name, left: Vec<(Bytes, Removed)>) -> Result<()> {
    transaction.delete(keys::feed_tidying(namespace));
    if transaction.view().first(keys::feed_index(namespace).all())?.is_some() {
        return Ok(());
    }
    let generations = keys::wide_generation(namespace).all();
    let generations = transaction.view().scan(generations, REMOVALS_PER_STEP)?;
    generations.iter().for_each(|(key, _)| transaction.delete(key));
    if generations.len() == REMOVALS_PER_STEP {
        let now = transaction.take_stamp();
        return schedule(transaction, namespace, now);
    }
    for (key, mut folded) in left {
        let mut stamp = Stamp(keys::last_number(&key));
        if let Some((other_stamp, other)) = transaction.get(&keys::forgotten_removals())? {
            (stamp, folded.newest) = (stamp.max(other_stamp), folded.newest.max(other.newest));
        }
        transaction.delete(key);
        transaction.put(keys::forgotten_removals(), &(stamp, folded))?;
    }
    Ok(())
}
