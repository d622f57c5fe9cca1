//! All the work on an append that needs no state: checks, encoding and hashing. It is done on the
//! caller's thread, to spare the writer.

use anabranch_types::{
    Append, AppendOptions, Entry, Error, Limits, Name, Offset, Result, StreamId, StreamLink,
    StreamRef, StreamState, check_limit,
};

use super::consumers::Save;
use super::dedupe::Identity;
use crate::engine::REQUEST_OVERHEAD_BYTES;
use crate::jobs::Order;
use crate::state::{Address, Digest, Encoded};

pub struct Prepared {
    pub address: Address,
    pub pinned: Option<StreamId>,
    pub identity: Option<Identity>,
    pub expected_offset: Option<Offset>,
    pub options: Option<Box<AppendOptions>>,
    pub entries: Encoded,
    /// The entries that the writer must resolve, each with its index.
    pub unresolved: Vec<(u32, Unresolved)>,
    pub closes: Option<StreamState>,
    /// An error here refuses a new batch, but not the resend of one that landed.
    pub save: Option<Result<Box<Save>>>,
}

pub enum Unresolved {
    Link { stream: StreamRef, from: Option<Offset> },
    Job { order: Box<Order>, linked: bool },
}

impl Prepared {
    pub fn new(limits: &Limits, namespace: &Name, append: Append) -> Result<Prepared> {
        limits.check_stream(&append.stream)?;
        limits.check_entries(&append.entries)?;
        let decoded: Vec<_> = append.entries.decode().collect();
        check(limits, &append, &decoded)?;
        let entries = Encoded::new(&decoded)?;
        let identity = append.producer.map(|producer| Identity {
            digest: Digest::of(producer.digest.as_ref().unwrap_or(&entries.bytes)),
            producer: producer.id,
            attempt: producer.attempt,
            sequence: producer.sequence,
        });
        let (mut unresolved, mut closes) = (Vec::new(), None);
        for (index, entry) in (0..).zip(decoded) {
            match entry {
                Entry::Open(StreamLink { stream, from, .. }) => {
                    unresolved.push((index, Unresolved::Link { stream, from }))
                }
                Entry::Job(job) => {
                    let linked = job.link.is_some();
                    unresolved.push((
                        index,
                        Unresolved::Job { order: Box::new(Order::new(*job)?), linked },
                    ));
                }
                Entry::Close(outcome) => closes = Some((&outcome).into()),
                Entry::Data(_) | Entry::Join(_) => {}
            }
        }
        Ok(Prepared {
            address: Address::new(namespace, append.stream),
            pinned: append.stream_id,
            identity,
            expected_offset: append.expected_offset,
            options: append.options,
            entries,
            unresolved,
            closes,
            save: None,
        })
    }

    /// What it counts for against the bytes that may be waiting.
    pub fn bytes(&self) -> usize {
        self.entries.bytes.len() + REQUEST_OVERHEAD_BYTES * (1 + self.unresolved.len())
    }
}

fn check(limits: &Limits, append: &Append, entries: &[Entry]) -> Result<()> {
    append.producer.iter().try_for_each(|producer| limits.check_name(&producer.id))?;
    if let Some(key) = append.options.as_ref().and_then(|options| options.order_key.as_ref()) {
        check_limit(
            "an order key's size in bytes",
            key.len(),
            "max-name-bytes",
            limits.name_bytes,
        )?;
    }
    let Some((last, others)) = entries.split_last() else {
        return Err(Error::invalid("a batch needs at least one entry"));
    };
    if others.iter().any(|entry| matches!(entry, Entry::Close(_))) {
        return Err(Error::invalid("a close must be the last entry of its batch"));
    }
    if append.stream.is_reserved() {
        let by_worker =
            append.producer.as_ref().is_some_and(|producer| producer.id == Name::WORKER);
        if !by_worker || matches!(last, Entry::Close(_)) {
            return Err(Error::invalid(format!(
                "{} is kept for a job: only its lease holder writes to it, as producer `{}`, and only \
                 the engine closes it",
                append.stream,
                Name::WORKER
            )));
        }
    }
    entries.iter().try_for_each(|entry| match entry {
        Entry::Open(link) if link.stream.activity_id().is_some() => Err(Error::invalid(format!(
            "link {} names {}, an activity's stream; only a workflow's stream can be linked",
            link.name, link.stream
        ))),
        _ => Ok(()),
    })
}
