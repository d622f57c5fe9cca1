//! Sends a signal to a job.

use anabranch_types::{
    Entry, Error, ErrorKind, Name, Result, SIGNAL_HEADER, Signal, Signalled, job_event,
};

use super::{entries, waits};
use crate::jobs::index;
use crate::schema::{Batch, Digest, Job, KeptSignal, keys};
use crate::state::Transaction;

/// What a repeat of the signal is compared by. It is made off the writer.
pub fn digest(signal: &Signal) -> Digest {
    let named = signal.data.clone().with_header(SIGNAL_HEADER, signal.name.as_str());
    Digest::of(&Batch::of_one(&Entry::Data(named)).bytes)
}

pub fn send(
    transaction: &mut Transaction,
    namespace: &Name,
    Signal { job, name, data, idempotency_key }: Signal,
    digest: Digest,
) -> Result<Signalled> {
    let view = transaction.view();
    let before = Job::find_even_if_retried(view, namespace, job)?.latest(view)?;
    let mut job = before.clone();
    let receipt = idempotency_key.map(|key| keys::signal_receipt(job.journal_mut().home, &key));
    match receipt.as_ref().map(|key| transaction.get(key)).transpose()?.flatten() {
        Some(sent) if sent == digest => return Ok(Signalled { duplicate: true }),
        Some(_) => {
            let message = "the signal's idempotency key was used for another name or value";
            return Err(Error::new(ErrorKind::Divergent, message));
        }
        None => {}
    }
    if job.state().is_final() {
        let message = format!("a finished job takes no signal: {}", job.describe());
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    entries::check_room(job.journal.as_deref())?;

    if let Some(key) = receipt {
        transaction.insert(key, &digest)?;
        let journal = job.journal_mut();
        journal.signal_receipts = journal.signal_receipts.saturating_add(1);
    }
    let headers = [(SIGNAL_HEADER, name.as_str())];
    let record = entries::write(transaction, &job, job_event::SIGNAL, &headers, data)?;
    let journal = job.journal_mut();
    let number = journal.signals;
    journal.signals = number.saturating_add(1);
    waits::receive(transaction, &mut job, &KeptSignal { name, number, record })?;
    index::update(transaction, Some(&before), Some(&job))?;
    Ok(Signalled { duplicate: false })
}
