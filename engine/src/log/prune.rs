//! Trims a stream, and forgets what dedupe kept of the batches that are gone. Without that, a stream
//! that takes one-off idempotency keys would keep a row for each of them for ever.

use std::time::Duration;

use anabranch_types::{Offset, Result};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::schema::{Address, Chore, Head, Keys, Prune, keys};
use crate::state::Transaction;

/// How long, at least, a producer's newest batch is known after it has been trimmed.
const MEMORY: Duration = Duration::from_hours(7 * 24);
const ROWS_PER_STEP: usize = 1_000;

/// Drops the records below `floor`, which the caller has found that nothing needs.
pub fn trim(
    transaction: &mut Transaction,
    address: Address,
    mut head: Head,
    floor: Offset,
) -> Result<()> {
    // The spans of the attempt that wrote last go at once, or a busy stream would keep a week of
    // them. No answer changes, since a resend that is in no later span is too old to compare.
    if let Some(producer) = head.producer.as_ref().filter(|it| it.span.sequence > 0) {
        let spans = keys::spans(head.id, &producer.id, producer.attempt).all();
        let most = ROWS_PER_STEP.min((floor - head.floor) as usize);
        // The spans that cannot be read now are left to the pass.
        let _ = delete_trimmed(transaction, spans, most, |span| span.end <= floor);
    }
    schedule_pass(transaction, &address, &mut head, floor)?;
    transaction.raise_floor(address, head, floor);
    Ok(())
}

/// A stream has one pass pending at a time, however often it is trimmed. The caller puts the head.
fn schedule_pass(
    transaction: &mut Transaction,
    address: &Address,
    head: &mut Head,
    floor: Offset,
) -> Result<()> {
    if head.producer.is_none() || std::mem::replace(&mut head.prune_pending, true) {
        return Ok(());
    }
    let pass = Prune { address: address.clone(), id: head.id, floor, after: Bytes::new() };
    transaction.schedule(&Chore::Prune(pass), MEMORY)
}

/// Takes one step of a pass over a stream's producers, and then over their spans.
pub fn step(transaction: &mut Transaction, pass: Prune) -> Result<()> {
    let Some(mut head) = transaction.head(&pass.address)?.filter(|head| head.id == pass.id) else {
        return Ok(());
    };
    let producers = keys::producers(head.id).all().after(&pass.after);
    let spans = keys::all_spans(head.id).all().after(&pass.after);
    let resume = match delete_trimmed(transaction, producers, ROWS_PER_STEP, |it| {
        it.newest.next <= pass.floor
    })? {
        None => delete_trimmed(transaction, spans, ROWS_PER_STEP, |it| it.end <= pass.floor)?,
        resume => resume,
    };
    if let Some(after) = resume {
        return transaction.schedule(&Chore::Prune(Prune { after, ..pass }), Duration::ZERO);
    }
    head.prune_pending = false;
    let floor = head.floor;
    if floor > pass.floor {
        schedule_pass(transaction, &pass.address, &mut head, floor)?;
    }
    transaction.put_head(pass.address, head);
    Ok(())
}

/// Goes over the first `most` of these rows, and gives the key to go on after if there may be more.
fn delete_trimmed<V: DeserializeOwned>(
    transaction: &mut Transaction,
    rows: Keys<V>,
    most: usize,
    is_trimmed: impl Fn(&V) -> bool,
) -> Result<Option<Bytes>> {
    let rows = transaction.view().scan(rows, most)?;
    let resume = rows.last().filter(|_| rows.len() == most).map(|(key, _)| key.clone());
    for (key, _) in rows.into_iter().filter(|(_, row)| is_trimmed(row)) {
        transaction.delete(key);
    }
    Ok(resume)
}
