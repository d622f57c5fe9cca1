//! The signals that a job has been sent and has yet to take.
//!
//! A signal that ends a wait is only offered to it. If the handler withdraws that wait, as it does the
//! loser of a race, the signal goes back to its place.

use anabranch_types::{Name, Result};

use crate::schema::{Job, KeptSignal, keys};
use crate::state::{Transaction, View};

pub fn keep(transaction: &mut Transaction, job: &mut Job, signal: &KeptSignal) -> Result<()> {
    let key = keys::kept_signals(job.journal_mut().home, &signal.name).number(signal.number);
    transaction.put(key, signal)
}

/// Offers the oldest signal of a name to the wait `key`.
pub fn offer(
    transaction: &mut Transaction,
    job: &Job,
    name: &Name,
    key: &Name,
) -> Result<Option<KeptSignal>> {
    let Some(journal) = job.journal.as_ref().filter(|journal| journal.signals > 0) else {
        return Ok(None);
    };
    let oldest = transaction.view().scan(keys::kept_signals(journal.home, name).all(), 1)?.pop();
    let Some((row, signal)) = oldest else { return Ok(None) };
    transaction.delete(row);
    transaction.put(keys::offered_signal(journal.home, key), &signal)?;
    Ok(Some(signal))
}

/// The signal that the wait `key` was offered, if there is one.
pub fn offered(view: View, job: &Job, key: &Name) -> Result<Option<KeptSignal>> {
    match job.journal.as_ref().filter(|journal| journal.signals > 0) {
        Some(journal) => view.get(&keys::offered_signal(journal.home, key)),
        None => Ok(None),
    }
}

/// Takes back the signal that the wait `key` was offered, if there is one.
pub fn take_back(
    transaction: &mut Transaction,
    job: &mut Job,
    key: &Name,
) -> Result<Option<KeptSignal>> {
    let signal = offered(transaction.view(), job, key)?;
    Ok(signal.inspect(|_| transaction.delete(keys::offered_signal(job.journal_mut().home, key))))
}
