//! The chores that end waits: a stream has closed, or a deadline has passed.
//!
//! A close only schedules a pass over the stream's watches, in its own commit. So closing costs the
//! same however many jobs wait, and a pass takes as many steps as it needs.

use anabranch_types::{Data, Entry, EntryRef, Error, JobId, JournalEvent, Name, Outcome, Result};
use bytes::Bytes;

use super::{entries, waits};
use crate::jobs::{attempts, index};
use crate::log::read;
use crate::schema::{
    Address, Batch, Chore, Head, Job, PendingWait, Waiters, WakePass, Watch, keys,
};
use crate::state::paging::ROWS_PER_READ;
use crate::state::{Transaction, unless_damaged};

/// Hands the outcome of a stream that is being deleted to a pass of its own. A stream that is still
/// open counts as cancelled.
pub fn note_deleted(transaction: &mut Transaction, address: &Address, head: &Head) -> Result<()> {
    if head.waiters == Waiters::None {
        return Ok(());
    }
    // A damaged stream must still be removable.
    let outcome = unless_damaged(read::outcome(transaction.view(), head))?;
    let outcome = outcome.unwrap_or(Outcome::Cancelled);
    transaction.view().count_decoded(outcome.data().map_or(0, Data::size));
    let close = Some(Batch::of_one(&Entry::Close(outcome)).bytes);
    transaction
        .schedule_now(&Chore::Wake(WakePass { close, ..WakePass::new(address.clone(), head.id) }))
}

/// Takes one step of a pass.
pub fn step(transaction: &mut Transaction, mut pass: WakePass) -> Result<()> {
    let head = transaction.head(&pass.address)?.filter(|head| head.id == pass.id);
    let outcome = match (&pass.close, &head) {
        (Some(close), _) => Some(decode(close)?),
        (None, Some(head)) => read::outcome(transaction.view(), head)?,
        // The delete has started another pass.
        (None, None) => None,
    };
    let Some(outcome) = outcome else { return Ok(()) };
    let watches = keys::watches(pass.id).all().after(&pass.after);
    let watches = transaction.view().scan(watches, ROWS_PER_READ)?;
    Job::prefetch(transaction, watches.iter().map(|(_, watch)| watch.job));
    transaction.prefetch(watches.iter().map(|(_, watch)| keys::wait(watch.job, &watch.key)));
    let count = watches.len();
    for (done, (key, watch)) in (1..).zip(watches) {
        tell(transaction, &pass, (&key, watch), &outcome)?;
        pass.after = key;
        if done == ROWS_PER_READ || done < count && transaction.is_step_full() {
            return transaction.schedule_now(&Chore::Wake(pass));
        }
    }
    // A watch that came behind this pass has a pass of its own, which a delete must not cut short.
    if let Some(head) = transaction.head(&pass.address)?.filter(|head| head.id == pass.id)
        && transaction.view().first(keys::watches(pass.id).all())?.is_none()
    {
        transaction.put_head(pass.address, Head { waiters: Waiters::None, ..head });
    }
    Ok(())
}

/// Reads the outcome that the pass for a deleted stream carries.
pub fn decode(close: &Bytes) -> Result<Outcome> {
    match EntryRef::take(&mut &close[..]).map(|entry| entry.to_entry(close)) {
        Ok(Ok(Entry::Close(outcome))) => Ok(outcome),
        _ => Err(Error::corrupt("the store is damaged: a deleted stream's outcome cannot be read")),
    }
}

fn tell(
    transaction: &mut Transaction,
    pass: &WakePass,
    (row, Watch { job, key, index }): (&Bytes, Watch),
    outcome: &Outcome,
) -> Result<()> {
    let (view, before) = (transaction.view(), transaction.get(&keys::job(job))?);
    let wait = before.as_ref().map(|job| waits::find(view, job, &key)).transpose()?.flatten();
    // A wait that names the stream twice may have ended at the first, and a repair can drop one.
    let wait = wait.filter(|wait| keys::watch(pass.id, wait.id, index).as_bytes() == row);
    let Some((before, mut wait)) = before.zip(wait) else {
        transaction.delete(row);
        return Ok(());
    };
    let (mut job, stream) = (before.clone(), &pass.address.stream);
    let is_after = key.as_str() == waits::AFTER;
    if is_after && !matches!(outcome, Outcome::Completed(_)) {
        let how = if *outcome == Outcome::Cancelled { "was cancelled" } else { "is dead" };
        let error = format!("job {}, which this job was to run after, {how}", JobId(pass.id.0));
        return attempts::end(transaction, &before, Outcome::Failed(Data::text(error)));
    }
    waits::unwatch(transaction, &mut job, &mut wait, (index, pass.id));
    if !is_after {
        entries::note_closed(transaction, &mut job, &key, (index, stream.as_str()), outcome)?;
    }
    match wait.any || wait.open == 0 {
        true if is_after => waits::remove_and_wake(transaction, &mut job, &wait)?,
        true => waits::end(transaction, &mut job, &wait, JournalEvent::Woken)?,
        false => transaction.put(keys::wait(job.id, &key), &wait)?,
    }
    index::update(transaction, Some(&before), Some(&job))
}

pub fn time_out(transaction: &mut Transaction, job: JobId, key: &Name) -> Result<()> {
    let Some(before) = transaction.get(&keys::job(job))? else { return Ok(()) };
    // A chore that was set aside for a while may find a later wait under its key.
    let is_due = |wait: &PendingWait| wait.deadline.is_some_and(|it| it <= transaction.now.steady);
    let Some(wait) = waits::find(transaction.view(), &before, key)?.filter(is_due) else {
        return Ok(());
    };
    let mut job = before.clone();
    waits::end(transaction, &mut job, &wait, JournalEvent::TimedOut)?;
    index::update(transaction, Some(&before), Some(&job))
}
