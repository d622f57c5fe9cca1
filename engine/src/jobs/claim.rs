//! Gives ready jobs to workers.

use std::time::Duration;

use anabranch_types::{ClaimedJob, Finish, FinishAndClaim, Lease, Limits, Name, Result};

use super::inspect::Payloads;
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
    /// When the rate limit that stood in the way will lift.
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
    let queue = queue.filter(|queue| queue.settings.concurrency == 0);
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
    let most = match queue.allowance(transaction.now.steady) {
        Ok(allowed) => allowed.min(queue.available()).min(max_jobs.min(MAX_JOBS).into()),
        Err(lifts) => return Ok(Started { retry_at: Some(lifts), ..Started::default() }),
    };
    let lease = lease.unwrap_or(queue.settings.lease);
    let timeout = Some(queue.settings.timeout).filter(|timeout| !timeout.is_zero());

    transaction.reserve(most as usize);
    let (ready, mut jobs, mut bytes) = (keys::ready(queue.id), Vec::new(), 0);
    let mut next = Vec::new().into_iter();
    while (jobs.len() as u64) < most && bytes < PAGE_BYTES {
        if next.len() == 0 {
            next = transaction.first_values(&ready, most as usize - jobs.len())?.into_iter();
            Job::prefetch(transaction, next.clone());
        }
        let Some(id) = next.next() else { break };
        let before = match Job::indexed(transaction.view(), id) {
            // An error after changes would fail the whole group. The next claim meets it first.
            Err(_) if !jobs.is_empty() => break,
            read => read?,
        };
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
    queue.note_started(jobs.len() as u32, transaction.now.steady);
    Ok(Started { jobs, lease, timeout, retry_at: None })
}

/// Reads the payloads of the jobs that were started. That is done after the commit, off the writer.
pub fn with_payloads(view: View, started: &Started) -> Vec<(Lease, Result<ClaimedJob>)> {
    let mut payloads = Payloads::new(view);
    let Started { lease: lease_time, timeout, .. } = *started;
    let claimed = |job: &Job| {
        let (lease, origin) = (Lease { job: job.id, attempt: job.attempt }, job.origin);
        let has_journal = job.journal.as_ref().is_some_and(|journal| journal.entries > 0);
        let claimed =
            |payload| ClaimedJob { lease, payload, lease_time, timeout, origin, has_journal };
        (lease, payloads.of(job).map(claimed))
    };
    started.jobs.iter().map(claimed).collect()
}
