//! Gives ready jobs to workers.

use std::time::Duration;
use std::vec;

use anabranch_types::{ClaimedJob, Finish, FinishAndClaim, JobId, Lease, Limits, Name, Result};

use super::inspect::Payloads;
use super::rate::Rate;
use super::turns::Turns;
use super::{attempts, history, index};
use crate::clock::SteadyTime;
use crate::commit::REQUEST_OVERHEAD_BYTES;
use crate::schema::{Job, Queue, keys};
use crate::state::paging::PAGE_BYTES;
use crate::state::{Transaction, View};

const MAX_JOBS: u32 = 1_000;

/// The attempts that one claim began.
#[derive(Default)]
pub struct Started {
    pub jobs: Vec<Job>,
    lease: Duration,
    timeout: Option<Duration>,
    /// When a rate limit that stood in the way will lift.
    pub retry_at: Option<SteadyTime>,
}

/// Ends attempts and starts the next in one commit, so a busy worker waits for one sync between jobs.
pub fn finish_and_start(
    transaction: &mut Transaction,
    limits: &Limits,
    namespace: &Name,
    FinishAndClaim { queue: name, attempts, lease }: FinishAndClaim,
) -> Result<(Vec<Result<()>>, Started)> {
    Queue::change(transaction, namespace, &name, |transaction, mut queue| {
        let finish = Finish { queue: name.clone(), attempts };
        let answers =
            attempts::finish_each(transaction, limits, namespace, queue.as_deref_mut(), finish)?;
        let accepted = answers.iter().flatten().count() as u32;
        Ok((answers, start_next(transaction, queue, accepted, lease)?))
    })
}

fn start_next(
    transaction: &mut Transaction,
    queue: Option<&mut Queue>,
    max_jobs: u32,
    lease: Option<Duration>,
) -> Result<Started> {
    // Under a limit, one worker would keep its place for ever while others wait, even one that fails.
    let queue =
        queue.filter(|it| it.settings.concurrency == 0 && it.settings.group_concurrency == 0);
    let started = transaction.atomically(|transaction| start(transaction, queue, max_jobs, lease));
    // The verdicts stand if they can. A plain claim then tells what is wrong.
    if transaction.is_spoiled() { started } else { Ok(started.unwrap_or_default()) }
}

/// This is for use inside [`Queue::change`].
pub fn start(
    transaction: &mut Transaction,
    queue: Option<&mut Queue>,
    max_jobs: u32,
    lease: Option<Duration>,
) -> Result<Started> {
    let Some(queue) = queue.filter(|queue| queue.available() > 0) else {
        return Ok(Started::default());
    };
    let rate = Rate::of_queue(&queue.settings);
    let most = match rate.allowance(&queue.starts, transaction.now.steady) {
        Ok(allowed) => allowed.min(queue.available()).min(max_jobs.min(MAX_JOBS).into()),
        Err(lifts) => return Ok(Started { retry_at: Some(lifts), ..Started::default() }),
    };
    let lease = lease.unwrap_or(queue.settings.lease);
    let timeout = Some(queue.settings.timeout).filter(|timeout| !timeout.is_zero());

    transaction.reserve(most as usize);
    let (mut order, changes) = (Order::of(queue, most as usize), transaction.changes());
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    while (jobs.len() as u64) < most && bytes < PAGE_BYTES {
        let before = match order.next(transaction, queue, most as usize - jobs.len()) {
            // An error after changes would fail the whole commit. The next claim meets it first.
            Err(_) if transaction.changes() != changes => break,
            next => next?,
        };
        let Some(before) = before else { break };
        let mut job = before.clone();
        job.start(lease, timeout, transaction.now.stamp);
        // Each section that is superseded is a record to write, and counts as a small payload would.
        bytes +=
            job.journal.as_ref().map_or(0, |it| it.open_sections as usize * REQUEST_OVERHEAD_BYTES);
        history::started(transaction, &mut job)?;
        index::update_in(transaction, Some(queue), Some(&before), Some(&job))?;
        bytes += job.terms.payload_bytes;
        jobs.push(job);
    }
    rate.note_started(&mut queue.starts, jobs.len() as u32, transaction.now.steady);
    let retry_at = if let Order::OfGroups(turns) = order { turns.retry_at } else { None };
    Ok(Started { jobs, lease, timeout, retry_at })
}

/// The order in which one claim takes jobs.
enum Order {
    /// Holds the first few of the queue's ready jobs.
    OfIndex(vec::IntoIter<JobId>),
    OfGroups(Turns),
}

impl Order {
    fn of(queue: &Queue, most_jobs: usize) -> Order {
        match queue.takes_turns() {
            true => Order::OfGroups(Turns::new(most_jobs)),
            false => Order::OfIndex(vec::IntoIter::default()),
        }
    }

    /// The caller starts this job before it asks again, and wants `wanted` jobs with this one.
    fn next(
        &mut self,
        transaction: &mut Transaction,
        queue: &Queue,
        wanted: usize,
    ) -> Result<Option<Job>> {
        let id = match self {
            Order::OfGroups(turns) => turns.next(transaction, queue, wanted)?,
            Order::OfIndex(ids) => {
                if ids.len() == 0 {
                    *ids = transaction.first_values(&keys::ready(queue.id), wanted)?.into_iter();
                    Job::prefetch(transaction, ids.clone());
                }
                ids.next()
            }
        };
        id.map(|id| Job::indexed(transaction.view(), id)).transpose()
    }
}

/// Reads the payloads of the jobs that were started. That is done after the commit, off the writer.
pub fn with_payloads(view: View, started: &Started) -> Vec<(Lease, Result<ClaimedJob>)> {
    let mut payloads = Payloads::new(view);
    let Started { lease: lease_time, timeout, .. } = *started;
    let claimed = |job: &Job| {
        let (lease, origin) = (Lease { job: job.id, attempt: job.attempt }, job.origin);
        let group = job.terms.group.clone();
        let has_journal = job.journal.as_ref().is_some_and(|journal| journal.entries > 0);
        let claimed = |payload| ClaimedJob {
            lease,
            payload,
            lease_time,
            timeout,
            origin,
            has_journal,
            group,
        };
        (lease, payloads.of(job).map(claimed))
    };
    started.jobs.iter().map(claimed).collect()
}
