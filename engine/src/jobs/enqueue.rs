//! Makes jobs: for a record in a workflow's stream, or plain ones that are their own record.

use std::time::Duration;

use anabranch_types::{
    Enqueue, Enqueued, Entry, Error, ErrorKind, JobId, JobOptions, Limits, Name, NewJob, PlainJob,
    Result, StreamId,
};
use serde::{Deserialize, Serialize};

use super::job::{Phase, Terms};
use super::{Job, Queue, Source, index, queue};
use crate::engine::REQUEST_OVERHEAD_BYTES;
use crate::state::{Digest, Encoded, Head, Target, Transaction, keys};
use crate::timers::Timer;

/// An idempotency key is kept at least this long, however soon its jobs expire.
const MIN_RECEIPT_AGE: Duration = Duration::from_hours(24);

/// A job to make, without its payload.
pub struct Order {
    pub queue: Name,
    pub terms: Terms,
    pub delay: Duration,
    pub origin: Option<JobId>,
}

impl Order {
    pub fn new(job: NewJob) -> Result<Order> {
        let JobOptions { priority, delay, key, unique, max_attempts, backoff, max_backoff } =
            job.options;
        queue::check_retries(max_attempts, backoff, max_backoff)?;
        queue::check_duration("delay", delay)?;
        let payload_bytes = job.payload.size();
        let terms =
            Terms { priority, key, unique, max_attempts, backoff, max_backoff, payload_bytes };
        Ok(Order { queue: job.queue, terms, delay, origin: None })
    }
}

/// Gives the job's id, and whether it is new rather than the one that has its unique key.
pub fn enqueue_from_stream(
    transaction: &mut Transaction,
    namespace: &Name,
    order: Order,
    source: Source,
) -> Result<(JobId, bool)> {
    create_one(transaction, namespace, order, Some(source), None)
}

pub fn enqueue_plain(
    transaction: &mut Transaction,
    namespace: &Name,
    order: Order,
    record: Encoded,
) -> Result<JobId> {
    Ok(create_one(transaction, namespace, order, None, Some(record))?.0)
}

fn create_one(
    transaction: &mut Transaction,
    namespace: &Name,
    order: Order,
    source: Option<Source>,
    own_record: Option<Encoded>,
) -> Result<(JobId, bool)> {
    let mut queue = Queue::get_or_new(transaction, namespace, &order.queue)?;
    let (id, is_new) = create(transaction, namespace, &mut queue, order, source, own_record)?;
    if is_new {
        queue.save(transaction, namespace)?;
    }
    Ok((id, is_new))
}

/// The caller saves the queue.
fn create(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &mut Queue,
    order: Order,
    source: Option<Source>,
    own_record: Option<Encoded>,
) -> Result<(JobId, bool)> {
    if let Some(key) = &order.terms.unique
        && let Some(twin) = transaction.get(&keys::unique(queue.id, key))?
    {
        return Ok((twin, false));
    }
    let (id, now) = (transaction.allocate_id(), transaction.wall);
    let mut job = Job {
        id: JobId(id),
        namespace: namespace.clone(),
        queue: order.queue,
        queue_id: queue.id,
        source,
        terms: order.terms,
        origin: order.origin,
        enqueued: now,
        due: now.after(order.delay),
        phase: Phase::InLine,
        attempt: 0,
        failed: 0,
        failures: Vec::new(),
        reported: None,
        dismissed: false,
        expires: None,
        forced: false,
    };
    let ahead =
        job.terms.key.as_ref().map(|key| transaction.get(&keys::first_in_line(queue.id, key)));
    if ahead.transpose()?.flatten().is_none() {
        job.schedule(job.due, now);
    }

    let mut head = Head::new(StreamId(id), now);
    if let Some(record) = own_record {
        transaction.append(&mut head, None, record, &[(0, Target { id: StreamId(id), from: 0 })]);
    }
    transaction.put_head(job.address(), head);
    index::update_in(transaction, Some(queue), None, Some(&job))?;
    Ok((job.id, true))
}

/// What it takes to answer a repeat of an [`Enqueue`].
#[derive(Serialize, Deserialize)]
pub struct EnqueueReceipt {
    digest: Digest,
    jobs: Vec<JobId>,
}

/// An [`Enqueue`] that has been checked, encoded and hashed.
pub struct PlainBatch {
    queue: Name,
    jobs: Vec<(Order, Encoded)>,
    idempotency: Option<(Name, Digest)>,
}

impl PlainBatch {
    pub fn new(
        limits: &Limits,
        Enqueue { queue, jobs, idempotency_key }: Enqueue,
    ) -> Result<PlainBatch> {
        if jobs.is_empty() {
            return Err(Error::invalid("an enqueue needs at least one job"));
        }
        idempotency_key.iter().try_for_each(|key| limits.check_name(key))?;
        let new_job = |job: PlainJob| NewJob {
            queue: queue.clone(),
            payload: job.payload,
            link: None,
            options: job.options,
        };
        let entries: Vec<_> =
            jobs.into_iter().map(|job| Entry::Job(Box::new(new_job(job)))).collect();
        limits.check_entries(&anabranch_types::Entries::new(&entries))?;

        let mut jobs = Vec::with_capacity(entries.len());
        for entry in entries {
            let record = Encoded::new(std::slice::from_ref(&entry))?;
            if let Entry::Job(job) = entry {
                jobs.push((Order::new(*job)?, record));
            }
        }
        let idempotency = idempotency_key
            .map(|key| (key, Digest::of_all(jobs.iter().map(|(_, record)| &record.bytes[..]))));
        Ok(PlainBatch { queue, jobs, idempotency })
    }

    pub fn bytes(&self) -> usize {
        self.jobs.iter().map(|(_, record)| record.bytes.len() + REQUEST_OVERHEAD_BYTES).sum()
    }

    pub fn apply(self, transaction: &mut Transaction, namespace: &Name) -> Result<Enqueued> {
        let mut queue = Queue::get_or_new(transaction, namespace, &self.queue)?;
        if let Some((key, digest)) = &self.idempotency
            && let Some(receipt) = transaction.get(&keys::enqueue_receipt(queue.id, key))?
        {
            if receipt.digest != *digest {
                return Err(Error::new(
                    ErrorKind::Divergent,
                    format!("idempotency key {key} was used for other jobs"),
                ));
            }
            return Ok(Enqueued { jobs: receipt.jobs, duplicate: true });
        }
        transaction.reserve(self.jobs.len());
        let (mut jobs, changes) = (Vec::with_capacity(self.jobs.len()), transaction.changes());
        for (order, record) in self.jobs {
            jobs.push(create(transaction, namespace, &mut queue, order, None, Some(record))?.0);
        }
        if transaction.changes() != changes {
            queue.save(transaction, namespace)?;
        }
        if let Some((key, digest)) = self.idempotency {
            transaction.insert(
                keys::enqueue_receipt(queue.id, &key),
                &EnqueueReceipt { digest, jobs: jobs.clone() },
            )?;
            let age = queue.settings.keep_finished.max(MIN_RECEIPT_AGE);
            Timer::ForgetReceipt(queue.id, key).set(transaction, age)?;
        }
        Ok(Enqueued { jobs, duplicate: false })
    }
}
