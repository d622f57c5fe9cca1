//! Claims jobs. A claim that finds none waits in its queue's line on the writer, which hands it the
//! next job in the very commit that makes that job ready.

use std::future::pending;
use std::sync::atomic::Ordering;

use anabranch_types::{
    Claim, Claimed, EndClaim, Error, FinishAndClaim, FinishedAndClaimed, Name, Result, check_lease,
};
use tokio::sync::oneshot;

use super::engine::Engine;
use super::runner::{Runner, answered};
use crate::commit::{PlaceInLine, Tried, Waiter, stopped_after};
use crate::jobs::claim::{self, Started};
use crate::jobs::{attempts, push};
use crate::schema::{Queue, QueueName, TargetId};
use crate::state::{Subject, Transaction};

pub async fn claim(engine: &Engine, namespace: &Name, request: Claim) -> Result<Claimed> {
    let subject = |id| Subject::claim(namespace, &request.queue, id);
    let ended = request.id.map(|id| engine.runner().state.watchers.watch_one(subject(id)));
    let wait = request.wait;
    let give_up = async {
        // The writer answers a claim with no wait at once. A timer would only wake more threads.
        if wait.is_zero() {
            return pending().await;
        }
        let ended = async {
            let Some(watch) = &ended else { return pending().await };
            watch.touched().await
        };
        let _ = tokio::time::timeout(wait, ended).await;
    };
    claim_until(engine, namespace, request, None, give_up).await
}

/// Has the claim with this id answer now, if it is waiting.
pub fn end_claim(engine: &Engine, namespace: &Name, EndClaim { queue, id }: EndClaim) {
    let subjects = [Subject::claim(namespace, &queue, id)];
    engine.runner().state.watchers.mark(subjects.into_iter()).wake();
}

/// A claim for a `target` holds only while the queue has that one.
pub async fn claim_until(
    engine: &Engine,
    namespace: &Name,
    Claim { queue, max_jobs, wait, lease, .. }: Claim,
    target: Option<TargetId>,
    give_up: impl Future<Output = ()>,
) -> Result<Claimed> {
    if max_jobs == 0 {
        return Err(Error::invalid("max_jobs must be at least 1"));
    }
    engine.limits().check_name(&queue)?;
    lease.map(check_lease).transpose()?;
    let name = QueueName::new(namespace, &queue);
    let ticket = engine.0.tickets.fetch_add(1, Ordering::Relaxed);
    let place = PlaceInLine { line: name.clone(), ticket };

    // A delivery's wait is the server's own, and counts against no limit.
    let (quota, mut share) = (target.is_none().then(|| engine.waiting_calls().clone()), None);
    let rule = move |transaction: &mut Transaction| {
        let started = Queue::change(transaction, &name.namespace, &name.queue, |it, queue| {
            target.map(|target| push::check_current(queue.as_deref(), target)).transpose()?;
            claim::start(it, queue, max_jobs, lease)
        })?;
        if !started.jobs.is_empty() || wait.is_zero() {
            return Ok(Tried::Done(started));
        }
        if let Some(quota) = quota.as_ref().filter(|_| share.is_none()) {
            share = Some(quota.take_one()?);
        }
        Ok(Tried::NotYet(started.retry_at))
    };
    let (runner, (caller, mut answer)) = (engine.runner(), oneshot::channel());
    runner.submit(0, Box::new(Waiter::new(rule, place.clone(), caller))).await?;

    let mut in_line = InLine { runner, place: Some(place) };
    let started = tokio::select! {
        biased;
        started = answered(&mut answer) => {
            in_line.place = None;
            started?
        }
        // The writer may be handing over a job at this moment, so its answer is still awaited.
        () = give_up => {
            drop(in_line);
            answered(answer).await?
        }
    };
    hand_over(runner, started.unwrap_or_default()).await
}

/// Leaves the line when it is dropped, so that a claim whose caller has gone does not stay in it.
struct InLine<'a> {
    runner: &'a Runner,
    place: Option<PlaceInLine>,
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.place.take() {
            self.runner.leave(place);
        }
    }
}

/// `bytes` is what the request counts for against the bytes that may be waiting.
pub async fn finish_and_claim(
    engine: &Engine,
    namespace: &Name,
    request: FinishAndClaim,
    bytes: usize,
) -> Result<FinishedAndClaimed> {
    request.lease.map(check_lease).transpose()?;
    let (runner, namespace, limits) = (engine.runner(), namespace.clone(), *engine.limits());
    let (answers, started) = runner
        .commit(bytes, move |it| claim::finish_and_start(it, &limits, &namespace, request))
        .await?;
    let half_done =
        |error| stopped_after(answers.iter().flatten().count() as u64, "verdicts", error);
    let Claimed { jobs } = hand_over(runner, started).await.map_err(half_done)?;
    Ok(FinishedAndClaimed { answers, jobs })
}

/// A job whose payload is damaged is left to lose its lease, so it ends up dead and does not block
/// its queue. One whose payload cannot be read just now is taken back.
async fn hand_over(runner: &Runner, started: Started) -> Result<Claimed> {
    let (mut jobs, mut postponed) = (Vec::new(), Vec::new());
    for (lease, job) in runner.query(move |view| Ok(claim::with_payloads(view, &started))).await? {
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
        let _ = runner.commit(0, rule).await;
    }
    Ok(Claimed { jobs })
}
