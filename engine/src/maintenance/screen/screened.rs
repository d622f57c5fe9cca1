//! What the screen hands to the audit.

use anabranch_types::{Error, JobCounts};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::journals::JournalFaults;
use crate::maintenance::agenda::Agenda;
use crate::schema::{Address, Head};

/// The jobs that were counted, by the id of their queue.
pub type QueueCounts = HashMap<u64, JobCounts>;

#[derive(Default)]
pub struct Screened {
    /// These four counts are true if there is no suspect.
    pub streams: u64,
    pub records: u64,
    pub jobs: u64,
    pub counts: QueueCounts,
    /// How many streams have records that the feed's index lacks.
    pub unindexed: usize,
    /// The head of each run adds a hash, and its entry in the index of runs takes that off.
    pub run_balance: u64,
    pub suspects: Suspects,
    /// The streams that are forks or have been forked. Their audit looks at them all.
    pub fork_heads: Vec<(Address, Head)>,
    pub agenda: Agenda,
    pub journals: JournalFaults,
    /// The keys of the rows that pass their checksum and cannot be decoded. They count as missing.
    pub undecodable: Vec<(Bytes, Error)>,
}

impl Screened {
    pub fn feed_problem(&self) -> Option<String> {
        let streams = self.unindexed;
        (streams > 0).then(|| format!("the feed's index lacks records of {streams} of the streams"))
    }

    pub fn run_problem(&self) -> Option<String> {
        (self.run_balance != 0).then(|| "the index of runs does not agree with the streams".into())
    }
}

/// Streams, jobs and queues take their ids from one sequence, and a job shares its id with its
/// stream. The id of a queue stands for all of its jobs.
#[derive(Default)]
pub struct Suspects {
    ids: HashSet<u64>,
    has_everything: bool,
}

impl Suspects {
    pub fn add(&mut self, id: u64) {
        self.ids.insert(id);
    }

    pub fn add_everything(&mut self) {
        self.has_everything = true;
    }

    pub fn contains(&self, id: u64) -> bool {
        self.has_everything || self.ids.contains(&id)
    }

    pub fn is_empty(&self) -> bool {
        !self.has_everything && self.ids.is_empty()
    }
}
