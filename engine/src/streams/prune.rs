//! Forgets the producers whose batches have all been trimmed for long enough. Without this, a
//! stream that takes one-off idempotency keys would keep a row for each of them for ever.

use std::time::Duration;

use anabranch_types::{Offset, Result, StreamId};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::state::keys::{self, Key};
use crate::state::{Address, Head, Transaction};
use crate::timers::{STEP_PAUSE, Timer};

/// How long, at least, a producer's newest batch is known after it has been trimmed.
const MEMORY: Duration = Duration::from_hours(7 * 24);
const ROWS_PER_STEP: usize = 1_000;

#[derive(Serialize, Deserialize)]
pub struct Prune {
    pub address: Address,
    id: StreamId,
    /// The stream's floor when this was scheduled.
    floor: Offset,
    after: Bytes,
}

/// Drops the spans below `floor` of the attempt that wrote last, or a busy stream would keep a week
/// of them. No answer changes: a later span always remains, and a resend that is not in it is too old.
pub fn drop_trimmed_spans(transaction: &mut Transaction, head: &Head, floor: Offset) {
    let Some(producer) = head.producer.as_ref().filter(|it| it.span.sequence > 0) else { return };
    let spans = keys::spans(head.id, &producer.id, producer.attempt).all();
    let most = ROWS_PER_STEP.min((floor - head.floor) as usize);
    // What this misses, or cannot read, is left to the prune.
    let spans = transaction.view().scan(spans, most).unwrap_or_default();
    let trimmed = spans.into_iter().take_while(|(_, span)| span.end <= floor);
    trimmed.for_each(|(key, _)| transaction.delete(key));
}

/// A stream has one prune pending at a time, however often it is trimmed. The caller puts the head.
pub fn schedule(
    transaction: &mut Transaction,
    address: &Address,
    head: &mut Head,
    floor: Offset,
) -> Result<()> {
    if head.producer.is_none() || std::mem::replace(&mut head.prune_pending, true) {
        return Ok(());
    }
    Timer::Prune(Prune { address: address.clone(), id: head.id, floor, after: Bytes::new() })
        .set(transaction, MEMORY)
}

pub fn on_timer(transaction: &mut Transaction, prune: Prune) -> Result<()> {
    let Some(mut head) = transaction.head(&prune.address)?.filter(|head| head.id == prune.id)
    else {
        return Ok(());
    };
    let resume =
        match prune.step(transaction, keys::producers(head.id), |producer| producer.newest.next)? {
            None => prune.step(transaction, keys::all_spans(head.id), |span| span.end)?,
            resume => resume,
        };
    if let Some(after) = resume {
        return Timer::Prune(Prune { after, ..prune }).set(transaction, STEP_PAUSE);
    }
    head.prune_pending = false;
    let floor = head.floor;
    if floor > prune.floor {
        schedule(transaction, &prune.address, &mut head, floor)?;
    }
    transaction.put_head(prune.address, head);
    Ok(())
}

impl Prune {
    /// Deletes some of the rows that end at or below the floor, and gives the key to go on after.
    fn step<V: DeserializeOwned>(
        &self,
        transaction: &mut Transaction,
        rows: Key<V>,
        end: fn(&V) -> Offset,
    ) -> Result<Option<Bytes>> {
        let rows = transaction.view().scan(rows.all().after(&self.after), ROWS_PER_STEP)?;
        let resume = rows.get(ROWS_PER_STEP - 1).map(|(key, _)| key.clone());
        rows.into_iter()
            .filter(|(_, row)| end(row) <= self.floor)
            .for_each(|(key, _)| transaction.delete(key));
        Ok(resume)
    }
}
