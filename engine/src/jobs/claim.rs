//! Gives ready jobs to workers, and lets idle ones wait for them.

use std::time::Duration;

use anabranch_types::{
    Claim, Claimed, ClaimedJob, Error, Finish, FinishAndClaim, FinishedAndClaimed, Lease, Name,
    Result,
};

use super::inspect::Payloads;
use super::push::{self, TargetId};
use super::{Job, Queue, attempts, history, index, queue};
use crate::Engine;
use crate::clock::Stamp;
use crate::commit::stopped_after;
use crate::paging::PAGE_BYTES;
use crate::state::{Topic, Transaction, View, keys};

const MAX_JOBS: u32 = 1_000;

#[derive(Default)]
struct Started {
    jobs: Vec<Job>,
    lease: Duration,
    timeout: Option<Duration>,
    /// When the rate limit that stood in the way will lift.
    retry_at: Option<Stamp>,
}

pub async fn claim(engine: &Engine, namespace: &Name, request: Claim) -> Result<Claimed> {
    let time_up = tokio::time::sleep(request.wait);
    let Some(id) = request.id else {
        return claim_until(engine, namespace, request, None, time_up).await;
    };
    let (this, mut ended) =
        ((namespace.clone(), request.queue.clone(), id), engine.ended_claims().subscribe());
    let over = async {
        // A claim that misses its notice is told again, since its caller repeats the call.
        let told = async { while ended.recv().await.as_ref() != Ok(&this) {} };
        tokio::select! {
            biased;
            () = time_up => {}
            () = told => {}
        }
    };
    claim_until(engine, namespace, request, None, over).await
}

/// A claim for a `target` holds only while the queue has that one.
pub async fn claim_until(
    engine: &Engine,
    namespace: &Name,
    request: Claim,
    target: Option<TargetId>,
    time_up: impl Future<Output = ()>,
) -> Result<Claimed> {
    if request.max_jobs == 0 {
        return Err(Error::invalid("max_jobs must be at least 1"));
    }
    engine.limits().check_name(&request.queue)?;
    request.lease.into_iter().try_for_each(queue::check_lease)?;
    let watch = engine.watch(Topic::queue(namespace, &request.queue));
    let (mut time_up, mut share) = (std::pin::pin!(time_up), None);
    loop {
        watch.take_touched();
        let (namespace, claim) = (namespace.clone(), request.clone());
        let rule = move |transaction: &mut Transaction| {
            Queue::change(transaction, &namespace, &claim.queue, |transaction, queue| {
                target.into_iter().try_for_each(|it| push::check_current(queue.as_deref(), it))?;
                start(transaction, queue, claim.max_jobs, claim.lease)
            })
        };
        let started = engine.commit(0, rule).await?;
        if !started.jobs.is_empty() || request.wait.is_zero() {
            return hand_over(engine, started).await;
        }
        if target.is_none() {
            engine.begin_to_wait(&mut share)?;
        }
        tokio::select! {
            biased;
            () = &mut time_up => return Ok(Claimed { jobs: Vec::new() }),
            touched = watch.touched() => touched?,
            () = engine.time().sleep_until(started.retry_at) => {}
        }
    }
}

/// Ends attempts and starts the next in one commit, so a busy worker waits for one sync between jobs.
pub async fn finish_and_claim(
    engine: &Engine,
    namespace: &Name,
    FinishAndClaim { queue: name, attempts, lease }: FinishAndClaim,
    bytes: usize,
) -> Result<FinishedAndClaimed> {
    lease.into_iter().try_for_each(queue::check_lease)?;
    let (namespace, limits) = (namespace.clone(), *engine.limits());
    let rule = move |transaction: &mut Transaction| {
        Queue::change(transaction, &namespace, &name, |transaction, mut queue| {
            let finish = Finish { queue: name.clone(), attempts };
            let answers = attempts::finish_each(
                transaction,
                &limits,
                &namespace,
                queue.as_deref_mut(),
                finish,
            )?;
            let started = start_next(transaction, queue, accepted(&answers), lease)?;
            Ok((answers, started))
        })
    };
    let (answers, started) = engine.commit(bytes, rule).await?;
    let half_done = |error| stopped_after(accepted(&answers).into(), "verdicts", error);
    let Claimed { jobs } = hand_over(engine, started).await.map_err(half_done)?;
    Ok(FinishedAndClaimed { answers, jobs })
}

fn accepted(answers: &[Result<()>]) -> u32 {
    answers.iter().flatten().count() as u32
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

fn start(
    transaction: &mut Transaction,
    queue: Option<&mut Queue>,
    max_jobs: u32,
    lease: Option<Duration>,
) -> Result<Started> {
    let Some(queue) = queue.filter(|queue| queue.available() > 0) else {
        return Ok(Started::default());
    };
    let most = match queue.allowance(transaction.now) {
        Ok(allowed) => allowed.min(queue.available()).min(max_jobs.min(MAX_JOBS).into()),
        Err(lifts) => return Ok(Started { retry_at: Some(lifts), ..Started::default() }),
    };
    let lease = lease.unwrap_or(queue.settings.lease);
    let timeout = Some(queue.settings.timeout).filter(|timeout| !timeout.is_zero());

    transaction.reserve(most as usize);
    let (ready, mut jobs, mut bytes) = (keys::ready(queue.id), Vec::new(), 0);
    while (jobs.len() as u64) < most
        && bytes < PAGE_BYTES
        && let Some((_, id)) = transaction.front(&ready)?
    {
        let before = match Job::indexed(transaction.view(), id) {
            // An error after changes would fail the whole group. The next claim meets it first.
            Err(_) if !jobs.is_empty() => break,
            read => read?,
        };
        let mut job = before.clone();
        job.start(lease, timeout, transaction.now);
        history::started(transaction, &job)?;
        index::update_in(transaction, Some(queue), Some(&before), Some(&job))?;
        bytes += job.terms.payload_bytes;
        jobs.push(job);
    }
    if queue.settings.rate > 0 && !jobs.is_empty() {
        queue.note_started(jobs.len() as u32, transaction.now);
    }
    Ok(Started { jobs, lease, timeout, retry_at: None })
}

/// Payloads are read after the commit, off the writer. A job whose payload is damaged is left to lose
/// its lease, so it ends up dead and does not block its queue.
async fn hand_over(engine: &Engine, started: Started) -> Result<Claimed> {
    let (mut jobs, mut postponed) = (Vec::new(), Vec::new());
    for (lease, job) in engine.query(move |view| Ok(with_payloads(view, &started))).await? {
        match job {
            Ok(job) => jobs.push(job),
            Err(error) => {
                tracing::error!(%error, job = %lease.job, "a job's payload cannot be read");
                postponed.extend(error.is_retryable().then_some(lease));
            }
        }
    }
    if !postponed.is_empty() {
        let rule = move |transaction: &mut Transaction| {
            postponed.into_iter().try_for_each(|lease| attempts::postpone(transaction, lease))
        };
        // If this fails too, their leases run out.
        let _ = engine.commit(0, rule).await;
    }
    Ok(Claimed { jobs })
}

fn with_payloads(view: View, started: &Started) -> Vec<(Lease, Result<ClaimedJob>)> {
    let mut payloads = Payloads::new(view);
    let Started { lease: lease_time, timeout, .. } = *started;
    let claimed = |job: &Job| {
        let (lease, origin) = (Lease { job: job.id, attempt: job.attempt }, job.origin);
        let claimed = |payload| ClaimedJob { lease, payload, lease_time, timeout, origin };
        (lease, payloads.of(job).map(claimed))
    };
    started.jobs.iter().map(claimed).collect()
}
