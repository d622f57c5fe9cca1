//! All the work on an append that needs no state: checks and hashing. It is done on the caller's
//! thread, to spare the writer.

use anabranch_types::{
    Append, Entry, EntryRef, Error, Limits, Name, Offset, Result, StepBatch, StreamLink, StreamRef,
    StreamState, check_limit,
};

use super::consumers::Save;
use super::feed_consumers::FeedSave;
use crate::commit::REQUEST_OVERHEAD_BYTES;
use crate::jobs::enqueue::JobDraft;
use crate::log::{Identity, StreamBatch};
use crate::schema::{Address, Batch, Digests};
use crate::state::Transaction;

pub struct Prepared {
    pub batch: StreamBatch,
    /// The entries that the writer must resolve, each with its index.
    pub unresolved: Vec<(u32, Unresolved)>,
    /// An error here refuses a new batch, but not the resend of one that landed.
    pub save: Option<Result<PreparedSave>>,
    pub step: Option<Box<StepBatch>>,
}

pub enum PreparedSave {
    View(Box<Save>),
    Feed(Box<FeedSave>),
}

impl PreparedSave {
    pub fn apply(&self, transaction: &mut Transaction) -> Result<()> {
        match self {
            PreparedSave::View(save) => save.apply(transaction),
            PreparedSave::Feed(save) => save.apply(transaction),
        }
    }

    pub fn apply_unless_repeated(&self, transaction: &mut Transaction) -> Result<()> {
        match self {
            PreparedSave::View(save) => save.apply_unless_repeated(transaction),
            PreparedSave::Feed(save) => save.apply_unless_repeated(transaction),
        }
    }
}

pub enum Unresolved {
    Link { stream: StreamRef, from: Option<Offset> },
    Job { draft: Box<JobDraft>, linked: bool },
}

impl Prepared {
    pub fn new(limits: &Limits, namespace: &Name, append: Append) -> Result<Prepared> {
        check_sizes(limits, &append)?;
        let (unresolved, closes, has_traces) = structure_of(&append)?;
        let is_reserved = append.stream.is_reserved();
        let step = if is_reserved { step_of(limits, &append, closes.is_some())? } else { None };
        if let Some(producer) = append.producer.as_ref().filter(|_| !is_reserved) {
            limits.check_name(&producer.id)?;
        }
        let identity = append.producer.map(|producer| Identity {
            digests: match &producer.digest {
                Some(given) => Digests::of(given),
                None => Digests::of_entries(&append.entries, has_traces),
            },
            is_digest_of_entries: producer.digest.is_none() && !has_traces,
            producer: if is_reserved { Name::WORKER } else { producer.id },
            author: is_reserved.then_some(Name::WORKER),
            attempt: producer.attempt,
            sequence: producer.sequence,
        });
        let batch = StreamBatch {
            address: Address::new(namespace, append.stream),
            pinned: append.stream_id,
            identity,
            expected_offset: append.expected_offset,
            options: append.options,
            entries: Batch::new(append.entries),
            closes,
        };
        Ok(Prepared { batch, unresolved, save: None, step })
    }

    /// What it counts for against the bytes that may be waiting.
    pub fn bytes(&self) -> usize {
        let rows = self.unresolved.iter().map(|(_, entry)| match entry {
            Unresolved::Link { .. } => 1,
            Unresolved::Job { draft, .. } => 1 + draft.after.len(),
        });
        let wait = self.step.as_ref().and_then(|step| step.wait.as_ref());
        let rows = 1 + rows.sum::<usize>() + wait.map_or(0, |wait| wait.streams.len());
        self.batch.entries.bytes.len() + REQUEST_OVERHEAD_BYTES * rows
    }
}

/// Refuses a batch to a job's stream that is not a worker's, and gives the step that it is from.
fn step_of(limits: &Limits, append: &Append, closes: bool) -> Result<Option<Box<StepBatch>>> {
    let Append { stream, producer, entries, .. } = append;
    let id = producer.as_ref().map(|producer| &producer.id);
    let step = id.map(|id| StepBatch::read(id, entries)).transpose()?.flatten();
    if step.is_none() && id != Some(&Name::WORKER) || closes && stream.job().is_some() {
        return Err(Error::invalid(format!(
            "{stream} is kept for a job: only its lease holder writes to it, as producer `{}`, and only \
             the engine closes it",
            Name::WORKER
        )));
    }
    if let Some(wait) = step.as_ref().and_then(|step| step.wait.as_ref()) {
        wait.streams.iter().try_for_each(|stream| limits.check_stream(stream))?;
        wait.signal.iter().try_for_each(|name| limits.check_name(name))?;
    }
    Ok(step.map(Box::new))
}

fn check_sizes(limits: &Limits, append: &Append) -> Result<()> {
    limits.check_stream(&append.stream)?;
    limits.check_entries(&append.entries)?;
    if let Some(key) = append.options.as_ref().and_then(|options| options.order_key.as_ref()) {
        check_limit(
            "an order key's size in bytes",
            key.len(),
            "max-name-bytes",
            limits.name_bytes,
        )?;
    }
    if append.entries.is_empty() {
        return Err(Error::invalid("a batch needs at least one entry"));
    }
    Ok(())
}

type Structure = (Vec<(u32, Unresolved)>, Option<StreamState>, bool);

/// Finds a batch's links and jobs, how it closes its stream if it does, and whether a job has trace headers.
fn structure_of(Append { entries, .. }: &Append) -> Result<Structure> {
    let (mut unresolved, mut closes, mut has_traces) = (Vec::new(), None, false);
    if entries.len() == 1 && EntryRef::is_data(entries.bytes()) {
        return Ok((unresolved, closes, has_traces));
    }
    for (index, entry) in (0..).zip(entries.iter()) {
        if closes.is_some() {
            return Err(Error::invalid("a close must be the last entry of its batch"));
        }
        if matches!(entry, EntryRef::Data(_)) {
            continue;
        }
        match entry.to_entry(entries.bytes())? {
            Entry::Open(StreamLink { name, stream, .. }) if stream.activity_id().is_some() => {
                return Err(Error::invalid(format!(
                    "link {name} names {stream}, an activity's stream; only a workflow's stream can be \
                     linked"
                )));
            }
            Entry::Open(StreamLink { stream, from, .. }) => {
                unresolved.push((index, Unresolved::Link { stream, from }));
            }
            Entry::Job(job) => {
                has_traces |= job.payload.has_trace_headers();
                let (linked, draft) = (job.link.is_some(), Box::new(JobDraft::new(*job)?));
                unresolved.push((index, Unresolved::Job { draft, linked }));
            }
            Entry::Close(outcome) => closes = Some((&outcome).into()),
            Entry::Data(_) | Entry::Join(_) => {}
        }
    }
    Ok((unresolved, closes, has_traces))
}
