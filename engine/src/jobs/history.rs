//! The records that the engine writes in a job's stream.

use anabranch_types::{
    Body, Data, Entry, Error, Failure, FailureCause, JOB_EVENT_HEADER, Offset, Outcome, Record,
    Result, job_event,
};
use serde::{Deserialize, Serialize};

use crate::log;
use crate::schema::{Head, Job};
use crate::state::Transaction;

#[derive(Serialize, Deserialize)]
struct FailedAttempt {
    attempt: u32,
    cause: FailureCause,
    error: String,
}

pub fn started(transaction: &mut Transaction, job: &Job) -> Result<()> {
    write(transaction, job, |transaction, head| {
        // The last attempt's output is superseded now, since the new worker may never write.
        if let Some(mut worker) = head.producer.take() {
            log::supersede(transaction, head, &mut worker, job.attempt);
            head.producer = Some(worker);
        }
        log::record(transaction, head, &attempt_event(job_event::STARTED, job));
    })
}

pub fn released(transaction: &mut Transaction, job: &Job) -> Result<()> {
    append(transaction, job, attempt_event(job_event::RELEASED, job)).map(drop)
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
    append(transaction, job, event(job_event::FAILED, json))
}

pub fn closed(transaction: &mut Transaction, job: &Job, outcome: Outcome) -> Result<()> {
    append(transaction, job, Entry::Close(outcome)).map(drop)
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

fn attempt_event(kind: &str, job: &Job) -> Entry {
    event(kind, format!(r#"{{"attempt":{}}}"#, job.attempt))
}

fn event(kind: &str, json: String) -> Entry {
    Entry::Data(Data::raw_json(json).with_header(JOB_EVENT_HEADER, kind))
}

fn append(transaction: &mut Transaction, job: &Job, entry: Entry) -> Result<Offset> {
    write(transaction, job, |transaction, head| log::record(transaction, head, &entry))
}

fn write<T>(
    transaction: &mut Transaction,
    job: &Job,
    records: impl FnOnce(&mut Transaction, &mut Head) -> T,
) -> Result<T> {
    let address = job.address();
    let head = transaction.head(&address)?;
    let mut head = head.ok_or_else(|| {
        Error::corrupt(format!("the store is damaged: job {} has no stream", job.id))
    })?;
    let written = records(transaction, &mut head);
    transaction.put_head(address, head);
    Ok(written)
}
