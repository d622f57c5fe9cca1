//! The records that the engine writes in a job's stream.

use anabranch_types::{
    Body, DataRef, Entry, EntryRef, Error, Failure, FailureCause, JOB_EVENT_HEADER, JSON, Offset,
    Outcome, Record, Result, job_event,
};
use serde::{Deserialize, Serialize};

use super::journal::sections;
use crate::log;
use crate::schema::{Address, Batch, Head, Job};
use crate::state::Transaction;

#[derive(Serialize, Deserialize)]
struct FailedAttempt {
    attempt: u32,
    cause: FailureCause,
    error: String,
}

pub fn started(transaction: &mut Transaction, job: &mut Job) -> Result<()> {
    let (address, mut head) = head_of(transaction, job)?;
    // Unsealed output is superseded now, since the new worker may never write.
    let open = sections::take_open(transaction, &mut head, job)?;
    sections::supersede(transaction, &mut head, job, open)?;
    event(transaction, &mut head, job_event::STARTED, &attempt_json(job));
    transaction.put_head(address, head);
    Ok(())
}

/// Supersedes the unsealed output of a dead job, in the stream of the successor that will write it again.
pub fn hand_over(transaction: &mut Transaction, dead: &mut Job, successor: &Job) -> Result<()> {
    let (_, mut closed) = head_of(transaction, dead)?;
    let open = sections::take_open(transaction, &mut closed, dead)?;
    write(transaction, successor, |it, head| sections::supersede(it, head, successor, open))?
}

/// Records that an attempt has ended without failing. `how` is the record's event.
pub fn left(transaction: &mut Transaction, job: &Job, how: &str) -> Result<()> {
    write(transaction, job, |it, head| event(it, head, how, &attempt_json(job))).map(drop)
}

pub fn failed(
    transaction: &mut Transaction,
    job: &Job,
    cause: FailureCause,
    error: &str,
) -> Result<Offset> {
    let failure = FailedAttempt { attempt: job.attempt, cause, error: error.into() };
    let json =
        serde_json::to_string(&failure).map_err(|error| Error::invalid(error.to_string()))?;
    write(transaction, job, |it, head| event(it, head, job_event::FAILED, &json))
}

pub fn closed(transaction: &mut Transaction, job: &Job, outcome: Outcome) -> Result<()> {
    write(transaction, job, |it, head| log::record(it, head, &Entry::Close(outcome))).map(drop)
}

/// Reads back a record that [`failed`] wrote.
pub fn failure(record: Record) -> Result<Failure> {
    let failure = if let Body::Data(data) = &record.body {
        serde_json::from_slice(&data.bytes).ok()
    } else {
        None
    };
    let FailedAttempt { attempt, cause, error } =
        failure.ok_or_else(|| Error::corrupt("a job's failure is damaged"))?;
    Ok(Failure { attempt, cause, error, time: record.time })
}

/// Whether [`failed`] wrote this record, and [`failure`] can read it.
pub fn is_failure(data: &DataRef) -> bool {
    data.headers.contains(&(JOB_EVENT_HEADER, job_event::FAILED))
        && serde_json::from_slice::<FailedAttempt>(data.bytes).is_ok()
}

fn attempt_json(job: &Job) -> String {
    format!(r#"{{"attempt":{}}}"#, job.attempt)
}

/// Every job gets one of these, so it is encoded from borrowed parts.
fn event(transaction: &mut Transaction, head: &mut Head, kind: &str, json: &str) -> Offset {
    let headers = vec![(JOB_EVENT_HEADER, kind)];
    let entry = EntryRef::Data(DataRef { bytes: json.as_bytes(), content_type: JSON, headers });
    transaction.append(head, None, Batch::of_ref(&entry), &[]).start
}

/// Has `records` append to the job's stream.
pub fn write<T>(
    transaction: &mut Transaction,
    job: &Job,
    records: impl FnOnce(&mut Transaction, &mut Head) -> T,
) -> Result<T> {
    let (address, mut head) = head_of(transaction, job)?;
    let written = records(transaction, &mut head);
    transaction.put_head(address, head);
    Ok(written)
}

fn head_of(transaction: &Transaction, job: &Job) -> Result<(Address, Head)> {
    let address = job.address();
    let missing = || Error::corrupt(format!("the store is damaged: job {} has no stream", job.id));
    let head = transaction.head(&address)?.ok_or_else(missing)?;
    Ok((address, head))
}
