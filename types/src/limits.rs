//! Every limit on what a client may send, and the refusals that name them.

use crate::{
    Data, DataRef, Entries, Entry, EntryRef, Error, ErrorKind, ExtensionRef, MAX_LIST_LENGTH,
    Result, StreamRef, Verdict,
};

const MIB: usize = 1 << 20;
/// How many jobs one job may name to run after.
const MAX_AFTER: usize = 10_000;
/// Each of those counts for this much of its batch, since the engine writes rows for it.
const AFTER_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// One record's payload, content type and headers.
    pub record_bytes: usize,
    /// All of a batch's records, with the names in them.
    pub batch_bytes: usize,
    pub batch_records: usize,
    /// One name, or one part of a stream's name.
    pub name_bytes: usize,
    /// The `max_depth` of a follow that states none, and the highest that one may state.
    pub follow_depth: u32,
    /// The same for `max_open`.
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
            follow_open: 10_000,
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
        if stream.is_feed() {
            let message = format!("{stream} is not a stream: it can only be followed and consumed");
            return Err(Error::invalid(message));
        }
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

    pub fn check_entries(&self, entries: &Entries) -> Result<()> {
        self.check_batch_records(entries.len())?;
        let (mut bytes, mut readable) = (0, 0);
        for entry in entries.iter() {
            self.check_entry(&entry)?;
            bytes += entry.size();
            readable += 1;
        }
        // Any entry can be encoded, but one with too many headers could never be read back.
        if readable < entries.len() {
            let message = format!(
                "entry {readable} has more than {MAX_LIST_LENGTH} headers or jobs to run after"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        check_limit("a batch's size in bytes", bytes, "max-batch-bytes", self.batch_bytes)
    }

    fn check_entry(&self, entry: &EntryRef) -> Result<()> {
        entry.names().try_for_each(|name| self.check_name(name))?;
        if let EntryRef::Open { stream, .. } = entry {
            self.check_stream(&stream.parse()?)?;
        }
        if let Some(extension) = entry.extension() {
            extension.names().try_for_each(|name| self.check_name(name))?;
            check_limit(
                "the number of jobs to run after",
                extension.after.len(),
                "after",
                MAX_AFTER,
            )?;
        }
        self.check_record(entry.payload().map_or(0, DataRef::size))
    }
}

/// A header costs its framing too, or a record could hold any number of empty ones.
fn data_size(
    bytes: &[u8],
    content_type: &str,
    headers: &[(impl AsRef<str>, impl AsRef<str>)],
) -> usize {
    const HEADER_FRAMING_BYTES: usize = 16;
    let headers = headers.iter().map(|(name, value)| name.as_ref().len() + value.as_ref().len());
    bytes.len()
        + content_type.len()
        + headers.map(|size| size + HEADER_FRAMING_BYTES).sum::<usize>()
}

impl Data {
    /// Gives the number of bytes that the payload counts for against the size limits.
    pub fn size(&self) -> usize {
        data_size(&self.bytes, &self.content_type, &self.headers)
    }
}

impl DataRef<'_> {
    /// What it counts for against the limits.
    pub fn size(&self) -> usize {
        data_size(self.bytes, self.content_type, &self.headers)
    }
}

impl Entry {
    /// Gives the number of bytes that the entry counts for against the size limits.
    pub fn size(&self) -> usize {
        EntryRef::from(self).size()
    }
}

impl<'a> EntryRef<'a> {
    /// What it counts for against the limits.
    pub fn size(&self) -> usize {
        let rest = match self {
            EntryRef::Open { stream, .. } => stream.len(),
            EntryRef::ExtendedJob { extension, .. } => extension.size(),
            _ => 0,
        };
        self.payload().map_or(0, DataRef::size) + self.names().map(str::len).sum::<usize>() + rest
    }

    pub fn payload(&self) -> Option<&DataRef<'a>> {
        match self {
            EntryRef::Data(data) | EntryRef::Failed(data) => Some(data),
            EntryRef::Job { payload, .. } | EntryRef::ExtendedJob { payload, .. } => Some(payload),
            EntryRef::Completed(result) => result.as_ref(),
            _ => None,
        }
    }

    fn names(&self) -> impl Iterator<Item = &'a str> {
        let names = match *self {
            EntryRef::Open { name, .. } | EntryRef::Join { name, .. } => {
                [Some(name), None, None, None]
            }
            EntryRef::Job { queue, link, ref options, .. }
            | EntryRef::ExtendedJob { queue, link, ref options, .. } => {
                [Some(queue), link, options.key, options.unique]
            }
            _ => [None; 4],
        };
        names.into_iter().flatten()
    }
}

impl ExtensionRef<'_> {
    fn size(&self) -> usize {
        self.names().map(str::len).sum::<usize>() + self.after.len() * AFTER_BYTES
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.group.into_iter().chain(self.debounce.map(|(key, ..)| key))
    }
}

impl Verdict {
    /// Gives the size in bytes of the verdict's result or error.
    pub fn size(&self) -> usize {
        match self {
            Verdict::Complete(result) => result.as_ref().map_or(0, Data::size),
            Verdict::Retry { error, .. } | Verdict::Fail { error } => error.len(),
            Verdict::Release | Verdict::Wait { .. } => 0,
        }
    }
}
