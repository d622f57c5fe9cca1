//! Every limit on what a client may send, and the refusals that name them.

use crate::{Data, Entry, Error, ErrorKind, JobOptions, Name, Result, StreamRef, Verdict};

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// One record's payload, content type and headers.
    pub record_bytes: usize,
    /// All of a batch's records, with the names in them.
    pub batch_bytes: usize,
    pub batch_records: usize,
    /// One name, or one part of a stream's name.
    pub name_bytes: usize,
    /// The highest `max_depth` that a follow may ask for.
    pub follow_depth: u32,
    /// The highest `max_open` that a follow may ask for.
    pub follow_open: u32,
    /// Bytes waiting to commit. Past it, writers wait.
    pub pending_bytes: usize,
    /// Follows that are open at once.
    pub follows: usize,
    /// Reads, claims and awaited results that are waiting at once.
    pub waiting_calls: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            record_bytes: 4 * MIB,
            batch_bytes: 16 * MIB,
            batch_records: 10_000,
            name_bytes: 1_000,
            follow_depth: 32,
            follow_open: 1_024,
            pending_bytes: 64 * MIB,
            follows: 30_000,
            waiting_calls: 30_000,
        }
    }
}

/// Refuses `amount` if it is past the limit whose setting is called `setting`.
pub fn check_limit(what: &str, amount: usize, setting: &str, limit: usize) -> Result<()> {
    if amount <= limit {
        return Ok(());
    }
    let message = format!("{what} is {amount}, and the limit ({setting}) is {limit}");
    Err(Error::new(ErrorKind::TooLarge, message))
}

impl Limits {
    pub fn check_name(&self, name: &str) -> Result<()> {
        check_limit("a name's size in bytes", name.len(), "max-name-bytes", self.name_bytes)
    }

    pub fn check_stream(&self, stream: &StreamRef) -> Result<()> {
        if stream.as_str().len() <= self.name_bytes {
            return Ok(());
        }
        stream.parts().try_for_each(|part| self.check_name(&part))
    }

    pub fn check_record(&self, bytes: usize) -> Result<()> {
        check_limit("a record's size in bytes", bytes, "max-record-bytes", self.record_bytes)
    }

    pub fn check_batch_records(&self, records: usize) -> Result<()> {
        check_limit(
            "the number of records in a batch",
            records,
            "max-batch-records",
            self.batch_records,
        )
    }

    pub fn check_entries(&self, entries: &[Entry]) -> Result<()> {
        self.check_batch_records(entries.len())?;
        entries.iter().try_for_each(|entry| self.check_entry(entry))?;
        let bytes = entries.iter().map(Entry::size).sum();
        check_limit("a batch's size in bytes", bytes, "max-batch-bytes", self.batch_bytes)
    }

    fn check_entry(&self, entry: &Entry) -> Result<()> {
        match entry {
            Entry::Data(data) => self.check_record(data.size()),
            Entry::Open(link) => self.check_name(&link.name).and(self.check_stream(&link.stream)),
            Entry::Join(join) => self.check_name(&join.name),
            Entry::Job(job) => {
                let mut names =
                    [&job.queue].into_iter().chain(&job.link).chain(job.options.names());
                names.try_for_each(|name| self.check_name(name))?;
                self.check_record(job.payload.size())
            }
            Entry::Close(outcome) => self.check_record(outcome.data().map_or(0, Data::size)),
        }
    }
}

impl Data {
    /// What it counts for against the limits. A header costs its framing too, or a record could
    /// hold any number of empty ones.
    pub fn size(&self) -> usize {
        const HEADER_FRAMING_BYTES: usize = 16;
        let header =
            |(name, value): &(String, String)| name.len() + value.len() + HEADER_FRAMING_BYTES;
        self.bytes.len() + self.content_type.len() + self.headers.iter().map(header).sum::<usize>()
    }
}

impl Entry {
    /// What it counts for against the limits.
    pub fn size(&self) -> usize {
        match self {
            Entry::Data(data) => data.size(),
            Entry::Open(link) => link.name.len() + link.stream.as_str().len(),
            Entry::Join(join) => join.name.len(),
            Entry::Job(job) => {
                let names = [&job.queue].into_iter().chain(&job.link).chain(job.options.names());
                job.payload.size() + names.map(|name| name.len()).sum::<usize>()
            }
            Entry::Close(outcome) => outcome.data().map_or(0, Data::size),
        }
    }
}

impl Verdict {
    /// The size of its result or error.
    pub fn size(&self) -> usize {
        match self {
            Verdict::Complete(result) => result.as_ref().map_or(0, Data::size),
            Verdict::Retry { error, .. } | Verdict::Fail { error } => error.len(),
            Verdict::Release => 0,
        }
    }
}

impl JobOptions {
    fn names(&self) -> impl Iterator<Item = &Name> {
        self.key.iter().chain(&self.unique)
    }
}
