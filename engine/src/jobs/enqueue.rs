//! Makes jobs: for a record in a workflow's stream, or plain ones that are their own record.

use std::time::Duration;

use anabranch_types::{
    Debounce, Enqueue, Enqueued, Entries, Entry, EntryRef, Error, ErrorKind, JobId, JobOptions,
    Limits, Name, NewJob, PlainJob, Result, StreamId, Timestamp,
};

use super::journal::waits;
use super::{debounce, index};
use crate::commit::REQUEST_OVERHEAD_BYTES;
use crate::schema::{
    Address, Batch, Chore, Digests, EnqueueReceipt, GroupName, Head, Job, Phase, Queue, QueueId,
    Source, Target, Terms, keys,
};
use crate::state::Transaction;

/// An idempotency key is kept at least this long, however soon its jobs expire.
const MIN_RECEIPT_AGE: Duration = Duration::from_hours(24);

/// A job to make, without its payload.
pub struct JobDraft {
    pub queue: Name,
    pub terms: Terms,
    pub delay: Duration,
    pub at: Option<Timestamp>,
    pub debounce: Option<Debounce>,
    /// The jobs that must succeed before this one starts.
    pub after: Vec<JobId>,
    pub origin: Option<JobId>,
}

impl JobDraft {
    pub fn new(NewJob { queue, payload, options, .. }: NewJob) -> Result<JobDraft> {
        options.check()?;
        let JobOptions { priority, key, unique, max_attempts, backoff, max_backoff, .. } = options;
        let JobOptions { group, delay, at, debounce, after, .. } = options;
        let payload_bytes = payload.size();
        let terms = Terms {
            priority,
            key,
            unique,
            max_attempts,
            backoff,
            max_backoff,
            payload_bytes,
            group,
        };
        Ok(JobDraft { queue, terms, delay, at, debounce, after, origin: None })
    }

    /// Refuses to run after a job that does not exist, since nobody knows how that one ended.
    pub fn check(&self, transaction: &Transaction, namespace: &Name) -> Result<()> {
        let streams = self.after.iter().map(|id| Address::of_job(namespace, *id));
        transaction.prefetch_heads(streams.clone());
        for (id, stream) in self.after.iter().zip(streams) {
            let missing = || Error::not_found(format!("job {id}, to run after, does not exist"));
            transaction.head(&stream)?.ok_or_else(missing)?;
        }
        Ok(())
    }

    /// A job that may start at once.
    pub fn immediate(queue: Name, terms: Terms, origin: Option<JobId>) -> JobDraft {
        let (delay, at, debounce, after) = Default::default();
        JobDraft { queue, terms, delay, at, debounce, after, origin }
    }
}

/// Where a new job's record is.
pub enum Home {
    /// The record is in a workflow's stream, and its append is the caller's.
    Stream(Source),
    /// The job is a plain one, and this record begins its own stream.
    Own(Batch),
}

/// Gives the job's id, and whether the job is new rather than the one that has its unique key.
pub fn one(
    transaction: &mut Transaction,
    namespace: &Name,
    draft: JobDraft,
    home: Home,
) -> Result<(JobId, bool)> {
    Queue::change_or_create(transaction, namespace, &draft.queue.clone(), |transaction, queue| {
        create(transaction, namespace, queue, draft, home)
    })
}

fn create(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &mut Queue,
    draft: JobDraft,
    home: Home,
) -> Result<(JobId, bool)> {
    if let Some(key) = &draft.terms.unique
        && let Some(twin) = transaction.get(&keys::unique(queue.id, key))?
    {
        return Ok((twin, false));
    }
    let debounced = draft.debounce.map(|it| debounce::replace(transaction, queue, it));
    let (burst, debounced_until) = debounced.transpose()?.unzip();
    let (id, now) = (transaction.allocate_id(), transaction.now);
    let (source, own_record) = match home {
        Home::Stream(source) => (Some(source), None),
        Home::Own(record) => (None, Some(record)),
    };
    let delay = draft.at.map_or(draft.delay, |at| at.since(now.wall));
    let due = match debounced_until {
        Some(until) if delay.is_zero() => until,
        until => now.steady.after(delay).max(until.unwrap_or_default()),
    };
    let mut job = Job {
        id: JobId(id),
        namespace: namespace.clone(),
        queue: draft.queue,
        queue_id: queue.id,
        source,
        terms: draft.terms,
        origin: draft.origin,
        enqueued: now.wall,
        due,
        phase: Phase::InLine,
        attempt: 0,
        failed: 0,
        failures: Vec::new(),
        reported: None,
        dismissed: false,
        expires: None,
        forced: false,
        journal: None,
        successor: None,
        burst: burst.map(Box::new),
        predecessor: None,
        retries: 0,
    };
    if !draft.after.is_empty() {
        waits::begin_after(transaction, &mut job, &draft.after)?;
    }
    let ahead =
        job.terms.key.as_ref().map(|key| transaction.get(&keys::first_in_line(queue.id, key)));
    if ahead.transpose()?.flatten().is_none() {
        job.take_turn(job.due, now.steady);
    }

    let mut head = Head::new(StreamId(id), now.wall);
    if let Some(record) = own_record {
        transaction.append(&mut head, None, record, &[(0, Target { id: StreamId(id), from: 0 })]);
    }
    transaction.put_head(job.address(), head);
    index::update_in(transaction, Some(queue), None, Some(&job))?;
    Ok((job.id, true))
}

/// An [`Enqueue`] that has been checked, encoded and hashed.
pub struct PlainJobs {
    queue: Name,
    jobs: Vec<(JobDraft, Batch)>,
    idempotency: Option<(Name, Digests)>,
}

impl PlainJobs {
    pub fn new(
        limits: &Limits,
        Enqueue { queue, jobs, idempotency_key }: Enqueue,
    ) -> Result<PlainJobs> {
        if jobs.is_empty() {
            return Err(Error::invalid("an enqueue needs at least one job"));
        }
        idempotency_key.iter().try_for_each(|key| limits.check_name(key))?;
        let has_traces = jobs.iter().any(|job| job.payload.has_trace_headers());
        let new_job = |job: PlainJob| NewJob {
            queue: queue.clone(),
            payload: job.payload,
            link: None,
            options: job.options,
        };
        let entries: Vec<_> =
            jobs.into_iter().map(|job| Entry::Job(Box::new(new_job(job)))).collect();
        let encoded = Entries::new(&entries);
        limits.check_entries(&encoded)?;
        let idempotency =
            idempotency_key.map(|key| (key, Digests::of_entries(&encoded, has_traces)));

        let (mut jobs, mut rest) = (Vec::with_capacity(entries.len()), encoded.into_bytes());
        for entry in entries {
            let record = Batch::of_encoded(rest.split_to(EntryRef::from(&entry).encoded_len()));
            if let Entry::Job(job) = entry {
                jobs.push((JobDraft::new(*job)?, record));
            }
        }
        Ok(PlainJobs { queue, jobs, idempotency })
    }

    pub fn bytes(&self) -> usize {
        let bytes = |(draft, record): &(JobDraft, Batch)| {
            record.bytes.len() + REQUEST_OVERHEAD_BYTES * (1 + draft.after.len())
        };
        self.jobs.iter().map(bytes).sum()
    }

    pub fn apply(self, transaction: &mut Transaction, namespace: &Name) -> Result<Enqueued> {
        Queue::change_or_create(
            transaction,
            namespace,
            &self.queue.clone(),
            |transaction, queue| self.apply_in(transaction, namespace, queue),
        )
    }

    fn apply_in(
        self,
        transaction: &mut Transaction,
        namespace: &Name,
        queue: &mut Queue,
    ) -> Result<Enqueued> {
        if let Some((key, digests)) = &self.idempotency
            && let Some(receipt) = transaction.get(&keys::enqueue_receipt(queue.id, key))?
        {
            if !digests.matches(receipt.digest) {
                return Err(Error::new(
                    ErrorKind::Divergent,
                    format!("idempotency key {key} was used for other jobs"),
                ));
            }
            return Ok(Enqueued { jobs: receipt.jobs, duplicate: true, existed: receipt.existed });
        }
        self.jobs.iter().try_for_each(|(draft, _)| draft.check(transaction, namespace))?;
        transaction.reserve(self.jobs.len());
        self.prefetch(transaction, queue.id);
        let (mut jobs, mut existed) = (Vec::with_capacity(self.jobs.len()), Vec::new());
        for (index, (draft, record)) in (0..).zip(self.jobs) {
            let (id, is_new) = create(transaction, namespace, queue, draft, Home::Own(record))?;
            jobs.push(id);
            existed.extend((!is_new).then_some(index));
        }
        if let Some((key, Digests { stored: digest, .. })) = self.idempotency {
            transaction.insert(
                keys::enqueue_receipt(queue.id, &key),
                &EnqueueReceipt { digest, jobs: jobs.clone(), existed: existed.clone() },
            )?;
            let age = queue.settings.keep_finished.max(MIN_RECEIPT_AGE);
            transaction.schedule(&Chore::ForgetReceipt(queue.id, key), age)?;
        }
        Ok(Enqueued { jobs, duplicate: false, existed })
    }

    /// Fetches the rows that the jobs' options name in a few calls to the store, not in some for each.
    fn prefetch(&self, transaction: &Transaction, queue: QueueId) {
        let drafts = || self.jobs.iter().map(|(draft, _)| draft);
        let groups = drafts().filter_map(|draft| draft.terms.group.clone());
        transaction.prefetch(groups.map(|name| keys::group(&GroupName { queue, name })));
        let uniques =
            drafts().filter_map(|it| Some(keys::unique(queue, it.terms.unique.as_ref()?)));
        let bursts =
            drafts().filter_map(|it| Some(keys::debounced(queue, &it.debounce.as_ref()?.key)));
        transaction.prefetch(uniques.chain(bursts));
    }
}
