//! Adds entries to a journal, and reads them back in order.

use anabranch_types::{
    Data, Entry, EntryRef, Error, JOB_EVENT_HEADER, JobId, JournalEntry, JournalEvent, JournalPage,
    MAX_JOURNAL_ENTRIES, MAX_LIST_LENGTH, Name, Offset, Outcome, ReadJournal, Result,
    SEALED_HEADER, StreamId, WAIT_HEADER, check_limit,
};
use bytes::Bytes;

use crate::jobs::history;
use crate::schema::{Batch, Job, Journal, JournalRow, RecordCopy, keys};
use crate::state::paging::{PAGE_BYTES, ROWS_PER_READ};
use crate::state::{Transaction, View};

/// A record up to this size is copied into its row. A larger one fills most of a chunk anyway.
const MAX_COPIED_BYTES: usize = 8 * 1024;
const MAX_PAGE_ROWS: u64 = 16 * ROWS_PER_READ as u64;

/// The engine's own headers begin so. A value is handed back without them.
const HEADER_PREFIX: &str = "anabranch-";
const STREAM_HEADER: &str = "anabranch-stream";
const OUTCOME_HEADER: &str = "anabranch-outcome";
/// Stands in that header for a stream that completed with no result.
const NO_RESULT: &str = "completed without a result";

impl RecordCopy {
    pub fn of(entry: &[u8], job: JobId, offset: Offset) -> RecordCopy {
        match entry.len() <= MAX_COPIED_BYTES {
            true => RecordCopy::Here(Bytes::copy_from_slice(entry)),
            false => RecordCopy::At(job, offset),
        }
    }

    pub fn read(&self, view: View) -> Result<Data> {
        let data = match self {
            RecordCopy::Here(bytes) => data_of(bytes),
            RecordCopy::At(job, offset) => {
                let entry = view.record(StreamId(job.0), *offset)?.entry;
                // A small record here is the empty one that a repair has put in place of the real one.
                data_of(&entry).filter(|_| entry.len() > MAX_COPIED_BYTES)
            }
        };
        data.ok_or_else(|| {
            Error::corrupt("the store is damaged: a journal's record cannot be read")
        })
    }
}

/// Decodes an entry that should be data.
pub fn data_of(entry: &Bytes) -> Option<Data> {
    match EntryRef::take(&mut &entry[..]).ok()?.to_entry(entry).ok()? {
        Entry::Data(data) => Some(data),
        _ => None,
    }
}

/// Refuses to add to a journal that is full. The engine's own entries are never refused.
pub fn check_room(journal: Option<&Journal>) -> Result<()> {
    let entries = journal.map_or(0, |it| it.entries.saturating_add(it.signals));
    let what = "the number of a job's journal entries and signals";
    check_limit(what, (entries as usize).saturating_add(1), "fixed", MAX_JOURNAL_ENTRIES)
}

pub fn add(transaction: &mut Transaction, job: &mut Job, row: &JournalRow) -> Result<()> {
    if let Some(meters) = transaction.meters() {
        meters.journal_entries[row.event as usize].inc();
    }
    let journal = job.journal_mut();
    transaction.insert(keys::journal_entries(journal.home).number(journal.entries), row)?;
    journal.entries = journal.entries.saturating_add(1);
    Ok(())
}

/// Adds an entry whose record has been written.
pub fn add_for(
    transaction: &mut Transaction,
    job: &mut Job,
    (key, event): (&Name, JournalEvent),
    record: RecordCopy,
) -> Result<()> {
    add(transaction, job, &JournalRow { key: key.clone(), event, record, index: 0, spawned: None })
}

/// Records what became of a wait.
pub fn note(
    transaction: &mut Transaction,
    job: &mut Job,
    key: &Name,
    event: JournalEvent,
) -> Result<()> {
    let record = write(transaction, job, event.word(), &[(WAIT_HEADER, key)], Data::default())?;
    add_for(transaction, job, (key, event), record)
}

/// Copies an awaited stream's outcome, so that nothing changes when that stream expires.
pub fn note_closed(
    transaction: &mut Transaction,
    job: &mut Job,
    key: &Name,
    (index, stream): (u32, &str),
    outcome: &Outcome,
) -> Result<()> {
    let word = if *outcome == Outcome::Completed(None) { NO_RESULT } else { outcome.word() };
    let headers = [(WAIT_HEADER, key.as_str()), (STREAM_HEADER, stream), (OUTCOME_HEADER, word)];
    let (event, data) = (JournalEvent::Closed, outcome.data().cloned().unwrap_or_default());
    transaction.view().count_decoded(data.size());
    let record = write(transaction, job, event.word(), &headers, data)?;
    add(transaction, job, &JournalRow { key: key.clone(), event, record, index, spawned: None })
}

/// Writes `data` to the job's stream as one of its events.
pub fn write(
    transaction: &mut Transaction,
    job: &Job,
    event: &str,
    headers: &[(&str, &str)],
    mut data: Data,
) -> Result<RecordCopy> {
    let own = [&[(JOB_EVENT_HEADER, event)], headers].concat();
    data.headers.splice(..0, own.into_iter().map(|(name, value)| (name.into(), value.into())));
    data.headers.truncate(MAX_LIST_LENGTH);
    let batch = Batch::of_one(&Entry::Data(data));
    let entry = batch.bytes.clone();
    let offsets = history::write(transaction, job, |it, head| it.append(head, None, batch, &[]))?;
    Ok(RecordCopy::of(&entry, job.id, offsets.start))
}

pub fn read(view: View, namespace: &Name, request: &ReadJournal) -> Result<JournalPage> {
    let find = || Job::find_even_if_retried(view, namespace, request.job);
    page(view, find()?, request).or_else(|error| {
        // Rows that vanish between the two reads went with their job, and are not damaged.
        let job = find()?;
        if error.is_retryable() || job.origin.is_none() || job.is_needed() {
            return Err(error);
        }
        Err(Error::not_found(format!(
            "the journal of job {} has gone with the dead job that it took the place of",
            job.id
        )))
    })
}

fn page(view: View, job: Job, request: &ReadJournal) -> Result<JournalPage> {
    let mut page = JournalPage { next: request.from, ..JournalPage::default() };
    let is_watch = request.wait.is_some();
    let Some(journal) = job.journal.filter(|it| !is_watch || it.woken_at > request.from) else {
        return Ok(page);
    };
    let (end, mut bytes) = (journal.entries.min(request.from.saturating_add(MAX_PAGE_ROWS)), 0);
    while page.next < end && bytes < PAGE_BYTES {
        let rest = keys::journal_entries(journal.home).numbers(page.next..end);
        let rows = view.scan(rest, 2 * ROWS_PER_READ)?;
        // A step whose entry was passed over would run again.
        let last = rows.last().map(|(key, _)| keys::last_number(key).saturating_add(1));
        if last != Some(page.next.saturating_add(rows.len() as u64)) {
            let message = format!("the store is damaged: job {} lacks journal entries", job.id);
            return Err(Error::corrupt(message));
        }
        for (_, row) in rows {
            page.next += 1;
            if !(is_watch && row.event.is_by_worker()) {
                page.entries.push(entry_of(view, row, &mut bytes)?);
            }
            if bytes >= PAGE_BYTES {
                break;
            }
        }
    }
    Ok(JournalPage { more: page.next < journal.entries, ..page })
}

/// Adds the entry's size to `bytes`.
fn entry_of(view: View, row: JournalRow, bytes: &mut usize) -> Result<JournalEntry> {
    let JournalRow { key, event, record, index, spawned } = row;
    let mut data = record.read(view)?;
    *bytes += key.len() + data.size();
    let header = |name| data.header(name).map(String::from);
    let (sealed, ending) = (header(SEALED_HEADER), header(OUTCOME_HEADER));
    data.headers.retain(|(name, _)| !name.starts_with(HEADER_PREFIX));
    let (data, outcome) = match (event, ending.as_deref()) {
        (JournalEvent::Closed, Some(NO_RESULT)) => (None, Some(Outcome::Completed(None))),
        (JournalEvent::Closed, Some("completed")) => (None, Some(Outcome::Completed(Some(data)))),
        (JournalEvent::Closed, Some("failed")) => (None, Some(Outcome::Failed(data))),
        (JournalEvent::Closed, _) => (None, Some(Outcome::Cancelled)),
        (JournalEvent::Finished | JournalEvent::Raised | JournalEvent::Signalled, _) => {
            (Some(data), None)
        }
        _ => (None, None),
    };
    let sealed = sealed.filter(|_| event.is_by_worker());
    Ok(JournalEntry { key, event, data, sealed, job: spawned.map(|it| it.job), index, outcome })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_journal_is_refused_by_name_and_signals_count_towards_it() {
        let entries = MAX_JOURNAL_ENTRIES as u64 - 1;
        let journal = Journal { entries, ..Journal::new(JobId(1)) };
        assert_eq!(check_room(Some(&journal)), Ok(()));
        let error = check_room(Some(&Journal { signals: 1, ..journal })).unwrap_err();
        assert!(error.message().contains("journal entries and signals is 1000001"), "{error}");
    }
}
