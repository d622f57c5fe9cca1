//! Stores of format 1, each with what its actors had been told when the run was stopped.
//! `tests/fixtures/format-1-runs/README.md` says how they were made.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anabranch_engine::store::Rows;
use anabranch_types::*;
use bytes::Bytes;
use serde::Deserialize;

pub static DUMPS: LazyLock<[Dump; 4]> = LazyLock::new(|| {
    let files: [&[u8]; 4] = [
        include_bytes!("../../fixtures/format-1-runs/packed.bin"),
        include_bytes!("../../fixtures/format-1-runs/small-packs.bin"),
        include_bytes!("../../fixtures/format-1-runs/large-packs.bin"),
        include_bytes!("../../fixtures/format-1-runs/journal.bin"),
    ];
    files.map(|file| postcard::from_bytes(file).unwrap())
});

/// The files are this struct in postcard, so its fields and their order are fixed for good.
#[derive(Deserialize)]
pub struct Dump {
    pub wall: Timestamp,
    /// The journal's rows, and then the packed ones.
    pub rows: [Rows; 2],
    batches: Vec<Batch>,
    pub followers: Vec<Follower>,
    /// Every attempt that a worker was given.
    leases: Vec<(u64, u32)>,
    /// The attempts on which no verdict had been sent, with their payloads.
    held: Vec<(u64, u32, String)>,
    endings: Vec<Ending>,
    pub inbox_floor: Offset,
    pub has_consumer: bool,
}

#[derive(Deserialize)]
struct Batch {
    stream: StreamRef,
    producer: Name,
    attempt: u32,
    sequence: u64,
    entries: Bytes,
    /// The stream's id, the batch's first and next offsets, and the ids of its jobs.
    ack: Option<(StreamId, Offset, Offset, Vec<u64>)>,
}

#[derive(Deserialize)]
pub struct Follower {
    pub seen: Vec<Seen>,
    pub position: String,
}

/// An item of a view: its stream, and its offset unless it is a report.
pub type Seen = (StreamRef, Option<Offset>);

#[derive(Deserialize)]
struct Ending {
    job: u64,
    is_completion: bool,
    text: String,
    is_accepted: bool,
}

impl Dump {
    /// Every batch that was sent, with its answer if one had come.
    pub fn batches(&self) -> impl Iterator<Item = (Append, Option<Ack>)> {
        self.batches.iter().map(|Batch { stream, producer, attempt, sequence, entries, ack }| {
            let (id, attempt, sequence) = (producer.clone(), *attempt, *sequence);
            let producer = Some(BatchIdentity { id, attempt, sequence, digest: None });
            let append = Append::new(stream.clone(), Entries::parse(entries.clone()).unwrap());
            let ack = ack.clone().map(|(stream_id, first, next, jobs)| {
                let jobs = jobs.into_iter().map(JobId).collect();
                Ack { stream_id, first, next, duplicate: false, jobs }
            });
            (Append { producer, lane: 1, ..append }, ack)
        })
    }

    pub fn leases(&self) -> impl Iterator<Item = (JobId, u32)> {
        self.leases.iter().map(|(job, attempt)| (JobId(*job), *attempt))
    }

    pub fn held(&self) -> impl Iterator<Item = (Lease, Data)> {
        self.held.iter().map(|(job, attempt, payload)| {
            (Lease { job: JobId(*job), attempt: *attempt }, Data::text(payload.clone()))
        })
    }

    pub fn endings(&self) -> BTreeMap<JobId, Vec<(Outcome, bool)>> {
        let mut endings = BTreeMap::<_, Vec<_>>::new();
        for Ending { job, is_completion, text, is_accepted } in &self.endings {
            let data = Data::text(text.clone());
            let outcome =
                if *is_completion { Outcome::Completed(Some(data)) } else { Outcome::Failed(data) };
            endings.entry(JobId(*job)).or_default().push((outcome, *is_accepted));
        }
        endings
    }
}
