//! The forms of a job's journal, its waits and its signals.

use std::time::Duration;

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::entries::PayloadForm;
use super::headers::HeaderBudget;
use super::reply::{Json, objects};
use super::request::{forms, requests};
use super::times::Wait as WaitTime;
use super::values::{Id, Time, time};

forms! {
    /// Reads a job's journal, which a retried job has from the dead one.
    struct ReadJournalForm {
        id: String,
        /// How many entries to pass over: 0, or the `next` of the page before.
        #[serde(default)]
        from: u64,
        /// Makes this a watch on the job's waits. It gives only the engine's entries, and gives none
        /// until a wait has ended or this long has passed.
        wait_ms: Option<WaitTime>,
    }

    /// Sends a value to a job, or to its successor if it was retried.
    struct SignalForm<'a> {
        id: String,
        name: Name,
        /// By default the JSON `null`.
        #[serde(borrow)]
        value: Option<PayloadForm<'a>>,
        /// A repeat with the same key sends nothing. With another name or value it is divergent.
        idempotency_key: Option<Name>,
    }
}

requests! {
    ReadJournal = |form: ReadJournalForm| ReadJournal {
        job: form.id.parse()?,
        from: form.from,
        wait: form.wait_ms.map(Duration::from),
    };
    Signal = |form: SignalForm<'a>, limits| Signal {
        job: form.id.parse()?,
        name: form.name,
        data: value_of(form.value, limits)?,
        idempotency_key: form.idempotency_key,
    };
}

fn value_of(value: Option<PayloadForm>, limits: &Limits) -> Result<Data> {
    let data = value.map(|mut value| value.take_payload(&HeaderBudget::new(limits))).transpose()?;
    Ok(data.flatten().unwrap_or_else(|| Data::raw_json("null")))
}

objects! {
    JournalPage as "JournalPage", |page| {
        /// In the order in which they were recorded.
        entries: Json<'a, Vec<JournalEntry>> = Json(&page.entries),
        next: u64 = page.next,
        /// Whether more entries are there to be read now.
        more: bool = page.more,
    }

    /// Its payload is a step's result or error, or a signal's value.
    JournalEntry as "JournalEntry", |entry| {
        key: &'a Name = &entry.key,
        event: JournalEvent = entry.event,
        #[serde(flatten)]
        data?: Json<'a, Data> = entry.data.as_ref().map(Json),
        /// The record's header `anabranch-sealed`.
        sealed?: &'a str = entry.sealed.as_deref(),
        /// The job that a spawn enqueued.
        job?: Id = entry.job.map(Id),
        /// For `closed`, the stream's place in its wait's list.
        index?: u32 = entry.outcome.is_some().then_some(entry.index),
        outcome?: Json<'a, Outcome> = entry.outcome.as_ref().map(Json),
    }

    Signalled as "Signalled", |signalled| {
        duplicate: bool = signalled.duplicate,
    }

    /// One thing that a job waits for.
    WaitInfo as "Wait", |wait| {
        key: &'a Name = &wait.key,
        /// The first few of the streams that have yet to close.
        streams: &'a [StreamRef] = &wait.streams,
        /// How many have yet to close.
        open: u32 = wait.open,
        any: bool = wait.any,
        signal?: &'a Name = wait.signal.as_ref(),
        until?: Time = wait.until.map(time),
    }
}
