//! A job's journal: its finished steps, its waits and how they ended.
//!
//! A worker writes the journal as records of the job's stream, in the one sequence of batches that
//! also carries its output. So a step's result lands behind that step's output, under the same fence.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Data, Entries, EntryRef, Error, JOB_EVENT_HEADER, JobId, Name, Outcome, Result, StreamRef,
    check_duration, check_limit,
};

/// On a worker's journal record, this header says how much output came before it. The engine gives
/// it back as [`JournalEntry::sealed`], so that a replay can mute that much.
pub const SEALED_HEADER: &str = "anabranch-sealed";
/// On the engine's record of what became of a wait, this header has the wait's key.
pub const WAIT_HEADER: &str = "anabranch-wait";
/// On the record of a signal, this header has its name.
pub const SIGNAL_HEADER: &str = "anabranch-signal";

/// A step takes one entry, a spawn one, and a wait three and one more for each stream that it sees close.
pub const MAX_JOURNAL_ENTRIES: usize = 1_000_000;
/// The limit on each of these at one time: a job's waits, the streams that they name, its steps that
/// have unsealed output, and its open child streams.
pub const MAX_OPEN_IN_JOB: usize = 10_000;
const MAX_KEY_BYTES: usize = 4_000;
const MAX_STEP_DEPTH: usize = 32;

/// What a journal entry says has happened to its step, spawn or wait. The worker writes the events
/// from `finished` to `sealed`, and the engine writes the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum JournalEvent {
    /// The step or spawn has its result, or the handler has been told how the wait ended.
    Finished,
    /// The step raised an error. It runs again unless `caught` follows.
    Raised,
    /// The handler went on after the step's error, so a replay raises that error again.
    Caught,
    /// The step's error no longer counts, so a replay runs the step again. For a wait, this means
    /// that it is withdrawn.
    Forgotten,
    /// A wait begins. Its data is a [`Wait`].
    Waiting,
    /// The output so far is final, so a later attempt does not supersede it. A worker writes this
    /// just before the job leaves it in order to wait.
    Sealed,
    /// One of the wait's streams has closed.
    Closed,
    /// Enough of the wait's streams have closed to end it.
    Woken,
    /// The wait's signal has come.
    Signalled,
    /// The wait's time has passed. This is also how a sleep ends.
    TimedOut,
}

impl JournalEvent {
    /// Every event, with the worker's first.
    pub const ALL: [JournalEvent; 10] = [
        JournalEvent::Finished,
        JournalEvent::Raised,
        JournalEvent::Caught,
        JournalEvent::Forgotten,
        JournalEvent::Waiting,
        JournalEvent::Sealed,
        JournalEvent::Closed,
        JournalEvent::Woken,
        JournalEvent::Signalled,
        JournalEvent::TimedOut,
    ];

    /// Gives the value of [`JOB_EVENT_HEADER`] on the event's record.
    pub fn word(self) -> &'static str {
        match self {
            JournalEvent::Finished => "finished",
            JournalEvent::Raised => "raised",
            JournalEvent::Caught => "caught",
            JournalEvent::Forgotten => "forgotten",
            JournalEvent::Waiting => "waiting",
            JournalEvent::Sealed => "sealed",
            JournalEvent::Closed => "closed",
            JournalEvent::Woken => "woken",
            JournalEvent::Signalled => "signalled",
            JournalEvent::TimedOut => "timed_out",
        }
    }

    /// Gives the event with this word, if it is one that a worker may write.
    pub fn of_worker(word: &str) -> Option<JournalEvent> {
        JournalEvent::ALL.into_iter().find(|event| event.is_by_worker() && event.word() == word)
    }

    /// Says whether the worker writes this event, and not the engine.
    pub fn is_by_worker(self) -> bool {
        self <= JournalEvent::Sealed
    }
}

/// The JSON of a `waiting` record. The wait ends with whichever of its conditions is met first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    /// A job that no longer exists counts as cancelled. Any other stream is created, as by a link.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<StreamRef>,
    /// The first of the streams to close ends the wait. Otherwise all of them must.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub any: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

impl Wait {
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_ms.map(Duration::from_millis)
    }

    fn parse(json: &[u8]) -> Result<Wait> {
        let wait: Wait = serde_json::from_slice(json)
            .map_err(|error| Error::invalid(format!("the wait cannot be read: {error}")))?;
        if wait.streams.is_empty() && wait.signal.is_none() && wait.timeout_ms.is_none() {
            return Err(Error::invalid("a wait needs streams, a signal or a time-out"));
        }
        check_duration("a wait", wait.timeout().unwrap_or_default())?;
        Ok(wait)
    }
}

/// What a worker's batch means for the journal, if it was sent as the producer `worker/KEY`.
#[derive(Debug)]
pub struct StepBatch {
    /// Names a step, a spawn or a wait. Slashes part it from the keys of the steps that enclose it.
    pub key: Name,
    /// The event of the batch's last entry. A batch without one is the step's output.
    pub event: Option<JournalEvent>,
    pub wait: Option<Wait>,
}

impl StepBatch {
    /// Gives `None` for any other producer.
    pub fn read(producer: &Name, entries: &Entries) -> Result<Option<StepBatch>> {
        let key = producer.strip_prefix(Name::WORKER.as_str()).and_then(|it| it.strip_prefix('/'));
        let Some(key) = key.map(parse_key).transpose()? else { return Ok(None) };
        let (mut batch, mut has_data) = (StepBatch { key, event: None, wait: None }, false);
        for (index, entry) in entries.iter().enumerate() {
            let EntryRef::Data(data) = entry else { continue };
            let word = data.headers.iter().find(|(name, _)| *name == JOB_EVENT_HEADER);
            batch.event = word.and_then(|(_, word)| JournalEvent::of_worker(word));
            if batch.event.is_some() && (has_data || index + 1 < entries.len()) {
                let message = "a journal record must come last in its batch, and be its only data";
                return Err(Error::invalid(message));
            }
            if batch.event == Some(JournalEvent::Waiting) {
                batch.wait = Some(Wait::parse(data.bytes)?);
            }
            has_data = true;
        }
        if batch.wait.is_some() && batch.key.contains('/') {
            return Err(Error::invalid(format!("a job cannot wait inside a step: {}", batch.key)));
        }
        Ok(Some(batch))
    }
}

fn parse_key(key: &str) -> Result<Name> {
    check_limit("the size in bytes of a step's key", key.len(), "fixed", MAX_KEY_BYTES)?;
    check_limit("the depth of a step", key.split('/').count(), "fixed", MAX_STEP_DEPTH)?;
    if key.split('/').any(str::is_empty) {
        return Err(Error::invalid(format!("the key of a step has an empty part: {key:?}")));
    }
    Name::new(key)
}

/// Reads a page of a job's journal. A job that is a retry of a dead one also has the dead job's
/// entries.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadJournal {
    pub job: JobId,
    /// How many entries to skip: 0 at first, and then the `next` of the page before.
    pub from: u64,
    /// If this is set, the call watches for the end of one of the job's waits. It answers once a
    /// wait has ended or this time has passed, and gives only the entries that the engine wrote.
    pub wait: Option<Duration>,
}

/// One page of a job's journal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalPage {
    /// The entries, in the order in which they were recorded.
    pub entries: Vec<JournalEntry>,
    /// The `from` with which to read the next page.
    pub next: u64,
    /// Whether more entries are there to be read now.
    pub more: bool,
}

/// One thing that happened to a step, a spawn or a wait of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct JournalEntry {
    /// Names the step, spawn or wait, as in `step:plan#1`. The key of a call inside a step begins
    /// with that step's key and a slash.
    pub key: Name,
    pub event: JournalEvent,
    /// A step's result or error, or a signal's value.
    pub data: Option<Data>,
    /// The worker's note of how much output came before this entry, from the record's header
    /// `anabranch-sealed`. A replay uses it to avoid sending that output again.
    pub sealed: Option<String>,
    /// The job that a spawn enqueued.
    pub job: Option<JobId>,
    /// For the event `closed`, the stream's index in the wait's list of streams.
    pub index: u32,
    /// For the event `closed`, how the stream ended.
    pub outcome: Option<Outcome>,
}

/// Sends a value to a job. Signals of one name are kept in order until the job's waits take them.
#[derive(Clone, Debug, PartialEq)]
pub struct Signal {
    /// The job to signal. If it died and was retried, the signal goes to the job that took its
    /// place.
    pub job: JobId,
    pub name: Name,
    pub data: Data,
    /// A repeat with the same key sends nothing. If the repeat has another name or value, it is
    /// refused as divergent.
    pub idempotency_key: Option<Name>,
}

/// The answer to a signal.
#[derive(Clone, Debug, PartialEq)]
pub struct Signalled {
    /// Whether the idempotency key had been used before, so that nothing was sent now.
    pub duplicate: bool,
}
