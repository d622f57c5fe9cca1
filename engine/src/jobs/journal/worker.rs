//! What a lease holder's batch does beyond its append, to the job's own stream or to a child stream.

use anabranch_types::{Ack, EntryRef, JournalEvent, Name, Result, StepBatch, StreamRef, Wait};
use bytes::Bytes;

use super::{children, entries, sections, waits};
use crate::jobs::index;
use crate::log::StreamBatch;
use crate::schema::{Job, JournalRow, RecordCopy, Spawned};
use crate::state::Transaction;

/// A batch that the holder of a job's lease sent. It is checked, prepared, appended and then applied.
pub struct WorkerBatch {
    before: Job,
    job: Job,
    step: Option<StepBatch>,
    /// The batch's encoded entries, if the last is a journal record.
    journaled: Option<Bytes>,
    /// The child stream that the batch is for, and whether it closes it.
    child: Option<(StreamRef, bool)>,
    /// The child streams that the batch creates.
    pub new_children: Vec<StreamRef>,
}

impl WorkerBatch {
    /// `creates` says that the batch's stream does not exist yet.
    pub fn new(
        mut job: Job,
        mut step: Option<StepBatch>,
        batch: &StreamBatch,
        creates: bool,
    ) -> WorkerBatch {
        let stream = &batch.address.stream;
        let child = stream.job().is_none().then(|| (stream.clone(), batch.closes.is_some()));
        // Only the job's own stream is its journal.
        if let Some(step) = step.as_mut().filter(|_| child.is_some()) {
            (step.event, step.wait) = (None, None);
        }
        // An attempt that begins with a step has nothing outside steps for the next to supersede.
        let is_first = batch.identity.as_ref().is_some_and(|identity| identity.sequence == 0);
        let before = job.clone();
        let has_children = job.journal.as_ref().is_some_and(|journal| journal.has_children);
        if is_first && step.is_some() && child.is_none() && !has_children {
            job.journal_mut().is_sealed = true;
        }
        let journaled =
            step.as_ref().and_then(|step| step.event).map(|_| batch.entries.bytes.clone());
        let new_children = Vec::from_iter(creates.then(|| stream.clone()));
        WorkerBatch { before, job, step, journaled, child, new_children }
    }

    pub fn check(&self, transaction: &Transaction) -> Result<()> {
        let job = &self.job;
        children::check_room(job, self.new_children.len())?;
        match &self.step {
            Some(StepBatch { key, event: Some(_), wait }) => {
                entries::check_room(job.journal.as_deref())?;
                wait.iter().try_for_each(|wait| waits::check(transaction, job, key, wait))
            }
            Some(output) => sections::check_room(transaction.view(), job, &output.key),
            None => Ok(()),
        }
    }

    /// Takes note of the batch's section and of its child streams, and gives the author of its records.
    pub fn prepare(&mut self, transaction: &mut Transaction) -> Result<Name> {
        let (job, key) = (&mut self.job, self.step.as_ref().map(|step| &step.key));
        for stream in self.new_children.drain(..) {
            children::adopt(transaction, job, key, stream)?;
        }
        if let Some((stream, true)) = &self.child {
            children::forget(transaction, job, key, stream)?;
        }
        match key {
            // No attempt supersedes a journal record, since no section has this name.
            Some(key) if self.journaled.is_some() => Name::new(format!("{}/{key}", Name::WORKER)),
            _ => sections::open(transaction, job, key),
        }
    }

    pub fn apply(mut self, transaction: &mut Transaction, ack: &Ack) -> Result<()> {
        if let Some(entries) = self.journaled.take()
            && let Some(StepBatch { key, event: Some(event), wait }) = self.step.take()
        {
            self.apply_record(transaction, ack, (key, event, wait), last_entry(&entries))?;
        }
        // Most output changes nothing of its job.
        if self.job.journal == self.before.journal {
            return Ok(());
        }
        index::update(transaction, Some(&self.before), Some(&self.job))
    }

    fn apply_record(
        &mut self,
        transaction: &mut Transaction,
        ack: &Ack,
        (key, event, wait): (Name, JournalEvent, Option<Wait>),
        entry: &[u8],
    ) -> Result<()> {
        let job = &mut self.job;
        let record = RecordCopy::of(entry, job.id, ack.next.saturating_sub(1));
        let spawned = ack.jobs.first().map(|child| Spawned { job: *child, by: job.id });
        job.journal_mut().has_spawned |= spawned.is_some();
        let row = JournalRow { key: key.clone(), event, record, index: 0, spawned };
        entries::add(transaction, job, &row)?;
        match event {
            JournalEvent::Finished => {
                children::cancel(transaction, job, Some(&key))?;
                sections::seal_within(transaction, job, &key)?;
                // A job that gets somewhere is not failing, however long it has been at it.
                job.failed = 0;
            }
            JournalEvent::Raised => children::cancel(transaction, job, Some(&key))?,
            JournalEvent::Caught => sections::set_aside(transaction, job, &key)?,
            JournalEvent::Forgotten => {
                sections::reopen(transaction, job, &key)?;
                waits::withdraw(transaction, job, &key)?;
            }
            _ => {}
        }
        // These two speak of an earlier record, and not of the place that the handler has come to.
        if !matches!(event, JournalEvent::Caught | JournalEvent::Forgotten) {
            sections::seal_around(transaction, job, &key)?;
        }
        wait.map_or(Ok(()), |wait| waits::begin(transaction, job, &key, wait))
    }
}

fn last_entry(entries: &[u8]) -> &[u8] {
    let (mut last, mut rest) = (entries, entries);
    while EntryRef::take(&mut rest).is_ok() && !rest.is_empty() {
        last = rest;
    }
    last
}
