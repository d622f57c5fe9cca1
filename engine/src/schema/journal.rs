//! The rows of a job's steps, waits and signals.

use std::ops::Range;

use anabranch_types::{JobId, JournalEvent, Name, Offset, StreamId, StreamRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::address::Address;
use crate::clock::SteadyTime;

/// The part of a job's row that says which of the other rows here it has. Most jobs have none, and
/// each count saves a search of the store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    /// The entries and the signals are kept with this job's stream. A retried job shares them with
    /// the dead one, so a retry copies nothing.
    pub home: JobId,
    pub entries: u64,
    /// How many entries there were when a wait last ended.
    pub woken_at: u64,
    pub signals: u64,
    pub has_spawned: bool,
    /// How often output has been sealed. A section of output is named after this count.
    pub seals: u64,
    /// No output has been written outside steps since the last seal.
    pub is_sealed: bool,
    pub open_sections: u32,
    pub open_children: u32,
    pub has_children: bool,
    pub waits: u32,
    pub awaited_streams: u32,
    /// These two kinds of rows are also kept with the stream of `home`.
    pub signal_receipts: u64,
    pub sections_set_aside: u64,
    pub retried_children: u32,
}

impl Journal {
    pub fn new(home: JobId) -> Journal {
        Journal {
            home,
            entries: 0,
            woken_at: 0,
            signals: 0,
            has_spawned: false,
            seals: 0,
            is_sealed: false,
            open_sections: 0,
            open_children: 0,
            has_children: false,
            waits: 0,
            awaited_streams: 0,
            signal_receipts: 0,
            sections_set_aside: 0,
            retried_children: 0,
        }
    }

    /// What the successor of a dead job has of its journal.
    pub fn inherited(&self) -> Journal {
        let Journal { home, entries, woken_at, signals, has_spawned, .. } = *self;
        let Journal { signal_receipts, sections_set_aside, .. } = *self;
        let shared = Journal { signal_receipts, sections_set_aside, ..Journal::new(home) };
        Journal { entries, woken_at, signals, has_spawned, ..shared }
    }
}

/// One entry of a journal. Its record is in the job's stream, and this row finds it without a pass
/// over the output in between.
#[derive(Serialize, Deserialize)]
pub struct JournalRow {
    pub key: Name,
    pub event: JournalEvent,
    pub record: RecordCopy,
    /// For a stream that closed, its place in the wait's list.
    pub index: u32,
    pub spawned: Option<Spawned>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spawned {
    pub job: JobId,
    /// The job whose stream has the spawn's record. A unique key can make the spawn give a job that
    /// someone else enqueued.
    pub by: JobId,
}

/// Some entries of a journal, whose spawned jobs are yet to be cancelled.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spawns {
    pub home: JobId,
    pub entries: Range<u64>,
    pub namespace: Name,
    /// The job and the dead ones that it took the place of. Their streams hold the journal and the
    /// records of what it spawned, so each head counts this as a cascade until it is done.
    pub jobs: Vec<JobId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum RecordCopy {
    /// The record's encoded entry, if that is small. Reading it back then takes no chunk.
    Here(Bytes),
    At(JobId, Offset),
}

/// Output of one step that has not been sealed. It has an author of its own, so that it alone can
/// be superseded.
#[derive(Serialize, Deserialize)]
pub struct Section {
    pub step: Name,
    /// The journal's count of seals when the section began.
    pub seals: u64,
    /// Who wrote it. A section that is set aside passes on to the successors of that job.
    pub job: JobId,
    pub attempt: u32,
}

/// An open stream that a job writes beside its own.
#[derive(Serialize, Deserialize)]
pub struct Child {
    pub stream: StreamRef,
    /// The step that opened it, if any.
    pub step: Option<Name>,
}

/// The successor of a child that was retried while its parent was dead. The parent's successor links it.
#[derive(Serialize, Deserialize)]
pub struct RetriedChild {
    pub job: JobId,
    pub link: Name,
}

/// A wait that has not ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingWait {
    pub id: WaitId,
    pub key: Name,
    /// How many of its streams it has yet to see close.
    pub open: u32,
    pub any: bool,
    pub signal: Option<Name>,
    pub deadline: Option<SteadyTime>,
}

/// Waits for one signal are served in the order of their ids.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct WaitId(pub u64);

/// Leads from a wait to a stream that it has yet to see close.
#[derive(Serialize, Deserialize)]
pub struct AwaitedStream {
    pub stream: StreamRef,
    pub id: StreamId,
    pub index: u32,
}

/// Leads back from that stream to the wait.
#[derive(Serialize, Deserialize)]
pub struct Watch {
    pub job: JobId,
    pub key: Name,
    pub index: u32,
}

/// A signal that waits to be taken, or that has been offered to a wait.
#[derive(Serialize, Deserialize)]
pub struct KeptSignal {
    pub name: Name,
    /// Its place among the job's signals.
    pub number: u64,
    pub record: RecordCopy,
}

/// A pass that tells the jobs which wait for a stream that it has ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct WakePass {
    pub address: Address,
    pub id: StreamId,
    /// The encoded close, once the stream has been deleted and no longer holds it.
    pub close: Option<Bytes>,
    /// The last key that the pass has been over.
    pub after: Bytes,
}

impl WakePass {
    pub fn new(address: Address, id: StreamId) -> WakePass {
        WakePass { address, id, close: None, after: Bytes::new() }
    }
}
