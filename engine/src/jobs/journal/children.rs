//! The streams `job:ID/TOPIC` that a job writes beside its own. Each belongs to the step or the attempt
//! that opened it, and is closed as cancelled if that ends first, so a crash leaves no open orphan.

use anabranch_types::{Entry, MAX_OPEN_IN_JOB, Name, Outcome, Result, StreamRef, check_limit};

use crate::log;
use crate::schema::{Address, Child, Job, keys};
use crate::state::Transaction;

pub fn check_room(job: &Job, more: usize) -> Result<()> {
    let open = job.journal.as_ref().map_or(0, |journal| journal.open_children as usize);
    check_limit("the number of a job's open child streams", open + more, "fixed", MAX_OPEN_IN_JOB)
}

/// Takes note of a child stream that is about to be created, by a link or by its first batch.
pub fn adopt(
    transaction: &mut Transaction,
    job: &mut Job,
    step: Option<&Name>,
    stream: StreamRef,
) -> Result<()> {
    let (key, journal) = (keys::child(job.id, step, &stream), job.journal_mut());
    // A stream that was deleted by force still has its row when the next batch creates it again.
    let is_new = transaction.get(&key)?.is_none();
    journal.open_children = journal.open_children.saturating_add(is_new.into());
    journal.has_children = true;
    transaction.put(key, &Child { stream, step: step.cloned() })
}

/// Forgets a child stream that `step` closes. It may have been opened there or in any scope around it.
/// One that a step beside it opened is forgotten when that step ends.
pub fn forget(
    transaction: &mut Transaction,
    job: &mut Job,
    step: Option<&Name>,
    stream: &StreamRef,
) -> Result<()> {
    let mut opener = step.cloned();
    while transaction.get(&keys::child(job.id, opener.as_ref(), stream))?.is_none() {
        let Some(inner) = opener else { return Ok(()) };
        opener = inner.rsplit_once('/').map(|(outer, _)| Name::new(outer)).transpose()?;
    }
    transaction.delete(keys::child(job.id, opener.as_ref(), stream));
    let journal = job.journal_mut();
    journal.open_children = journal.open_children.saturating_sub(1);
    Ok(())
}

/// Cancels the open child streams of a step and of those within it, or else all of the job's.
pub fn cancel(transaction: &mut Transaction, job: &mut Job, step: Option<&Name>) -> Result<()> {
    if job.journal.as_ref().is_none_or(|journal| journal.open_children == 0) {
        return Ok(());
    }
    for child in transaction.view().all(keys::children(job.id, step).all())? {
        forget(transaction, job, child.step.as_ref(), &child.stream)?;
        let address = Address::new(&job.namespace, child.stream);
        let Some(mut head) = transaction.head(&address)?.filter(|head| !head.is_closed()) else {
            continue;
        };
        log::record(transaction, &mut head, &Entry::Close(Outcome::Cancelled));
        transaction.put_head(address, head);
    }
    Ok(())
}
