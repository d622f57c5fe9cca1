//! What a pool does for its handlers.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use anabranch::{
    FailureCause, Job, JobError, JobHandle, JobState, Outcome, Queue, RawResult, WorkerPool,
};
use futures::future::try_join_all;
use tokio::sync::{Semaphore, mpsc};

use super::{options, text};
use crate::harness::*;

const SHORT_LEASE: Duration = Duration::from_millis(100);

/// A pool whose handlers show the test their jobs, then wait for a permit or an order to stop.
struct Gated {
    pool: WorkerPool,
    started: mpsc::UnboundedReceiver<Job>,
    gate: Arc<Semaphore>,
}

impl Gated {
    fn start(queue: impl Queue, workers: u32) -> Test<Gated> {
        let ((show, started), gate) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
        let permits = gate.clone();
        let pool = WorkerPool::start(queue, workers, move |job: Job| {
            let (show, permits) = (show.clone(), permits.clone());
            async move {
                show.send(job.clone())?;
                tokio::select! {
                    permit = permits.acquire() => permit?.forget(),
                    () = job.stopped() => return Err(JobError::retry("told to stop")),
                }
                Ok(text(&job))
            }
        })?;
        Ok(Gated { pool, started, gate })
    }

    async fn next(&mut self) -> Job {
        self.started.recv().await.unwrap()
    }
}

async fn enqueue(world: &World, payload: &str) -> Test<JobHandle> {
    let single_attempt = options(|job| job.max_attempts = Some(1));
    Ok(world.client.job(world.queue().enqueue_with(payload, single_attempt).await?))
}

async fn a_pool_does_every_job_once_and_stores_its_output_first(world: World) -> Test {
    let _pool = WorkerPool::start(world.queue(), 32, |job: Job| async move {
        job.info("working").await?;
        Ok(text(&job))
    })?;
    let checks = numbers(0..300).into_iter().map(async |payload| -> Test {
        let job = enqueue(&world, &payload).await?;
        assert_eq!(job.result::<String>().await?, payload);
        assert_eq!(
            records(job.stream()).await?[1..],
            ["started 1", "info working", "close completed"]
        );
        Ok(())
    });
    try_join_all(checks).await.map(drop)
}

async fn a_pool_holds_no_more_jobs_than_it_has_workers(world: World) -> Test {
    for payload in numbers(0..6) {
        enqueue(&world, &payload).await?;
    }
    let mut gated = Gated::start(world.queue(), 2)?;
    gated.next().await;
    for ready in (0..=4).rev() {
        gated.next().await;
        let counts = world.counts().await?;
        assert_eq!((counts.running, counts.ready), (2, ready));
        gated.gate.add_permits(1);
    }
    Ok(())
}

async fn whatever_a_handler_does_wrong_its_job_ends_with_the_cause(world: World) -> Test {
    let _pool = WorkerPool::start(world.queue(), 1, |job: Job| async move {
        match text(&job).as_str() {
            "panic" => panic!("out of {}", "cheese"),
            "payload" => drop(job.payload::<u32>()?),
            "result" => return Ok(RawResult(Some(filler(5 * MIB)))),
            "unsendable result" => return Ok(RawResult(Some(filler(48 * MIB)))),
            "error" => return Err(JobError::retry("long ".repeat(MIB))),
            "output" => drop(job.output().append(filler(5 * MIB))),
            _ => {}
        }
        Ok(RawResult(None))
    })?;
    for (payload, cause) in [
        ("panic", "panicked: out of cheese"),
        ("payload", "expected u32"),
        ("result", "max-record-bytes"),
        ("unsendable result", "(max-"),
        ("error", "long long"),
        ("output", "max-record-bytes"),
    ] {
        let job = enqueue(&world, payload).await?;
        refused!(job.result::<()>().await, Closed { outcome: Outcome::Failed(_) }, cause);
    }
    Ok(enqueue(&world, "fine").await?.result().await?)
}

async fn a_pool_renews_a_lease_for_as_long_as_its_handler_runs(world: World) -> Test {
    let job = enqueue(&world, "a").await?;
    let mut gated = Gated::start(world.queue().with_lease(SHORT_LEASE), 2)?;
    gated.next().await;
    for _ in 0..4 {
        world.clock.advance(SHORT_LEASE * 3 / 4);
        // The second of these began after the clock moved.
        world.next_reply("renew").await?;
        world.next_reply("renew").await?;
    }
    gated.gate.add_permits(1);
    assert_eq!(job.result::<String>().await?, "a");
    Ok(())
}

async fn a_cancel_reaches_the_handler_long_before_a_renewal_would(world: World) -> Test {
    let job = enqueue(&world, "a").await?;
    let mut gated = Gated::start(world.queue().with_lease(HOUR), 1)?;
    let held = gated.next().await;
    job.cancel().await?;
    held.stopped().await;
    assert_eq!(job.outcome().await?, Outcome::Cancelled);
    Ok(())
}

async fn a_lost_lease_tells_the_handler_to_stop(world: World) -> Test {
    world.queue().enqueue("a").await?;
    let mut gated = Gated::start(world.queue().with_lease(SHORT_LEASE), 1)?;
    let held = gated.next().await;
    world.expire(&held).await?;
    held.stopped().await;
    assert_eq!(gated.next().await.attempt(), 2);
    Ok(())
}

async fn a_handler_that_ignores_its_timeout_is_dropped_and_frees_its_worker(world: World) -> Test {
    world.configure(|queue| queue.timeout = Some(SHORT_LEASE)).await?;
    let (hung, next) = (enqueue(&world, "hang").await?, enqueue(&world, "next").await?);
    let _pool = WorkerPool::start(world.queue(), 1, |job: Job| async move {
        if text(&job) == "hang" {
            std::future::pending::<()>().await;
        }
        Ok(())
    })?;
    next.result::<()>().await?;
    world.clock.advance(SECOND);
    hung.outcome().await?;
    assert_eq!(hung.info().await?.failures[0].cause, FailureCause::Timeout);
    Ok(())
}

async fn a_running_handler_finishes_across_a_restart(world: World) -> Test {
    let job = enqueue(&world, "a").await?;
    let mut gated = Gated::start(world.queue(), 1)?;
    gated.next().await;
    world.stop().await;
    gated.gate.add_permits(2);
    world.start().await?;
    assert_eq!(job.result::<String>().await?, "a");
    assert_eq!(enqueue(&world, "b").await?.result::<String>().await?, "b");
    Ok(())
}

async fn a_result_outlasts_failures_that_go_on_past_the_retry_time(world: World) -> Test {
    let job = enqueue(&world, "a").await?;
    let mut gated = Gated::start(world.queue(), 1)?;
    gated.next().await;
    world.client.set_retry_time(Duration::ZERO);
    world.refuse_once("finish_and_claim");
    world.refuse_once("finish");
    gated.gate.add_permits(2);
    assert_eq!(job.result::<String>().await?, "a");
    assert_eq!(job.info().await?.attempts, 1);
    Ok(())
}

async fn a_shutdown_lets_running_jobs_finish_and_starts_no_more(world: World) -> Test {
    let running = enqueue(&world, "a").await?;
    let mut gated = Gated::start(world.queue(), 2)?;
    gated.next().await;
    let (shutdown, late) = tokio::join!(biased; gated.pool.shutdown(HOUR), async {
        // The free worker's claim may take this one, and must then hand it back.
        let late = enqueue(&world, "b").await;
        gated.gate.add_permits(2);
        late
    });
    shutdown?;
    assert_eq!(running.info().await?.state, JobState::Succeeded);
    assert_eq!(late?.info().await?.state, JobState::Ready);
    Ok(())
}

async fn a_job_that_comes_with_a_verdict_during_a_shutdown_is_handed_back(world: World) -> Test {
    let (running, next) = (enqueue(&world, "a").await?, enqueue(&world, "b").await?);
    let mut gated = Gated::start(world.queue(), 1)?;
    gated.next().await;
    let (landed, deliver) = world.hold_reply("finish_and_claim");
    gated.gate.add_permits(2);
    landed.await?;
    let (shutdown, ()) = tokio::join!(biased; gated.pool.shutdown(HOUR), async { drop(deliver) });
    shutdown?;
    assert_eq!(running.info().await?.state, JobState::Succeeded);
    let next = next.info().await?;
    assert_eq!((next.state, next.attempts, next.failures.len()), (JobState::Ready, 1, 0));
    Ok(())
}

async fn a_claim_that_is_told_to_stop_answers_and_leaves_other_claims_waiting(
    world: World,
) -> Test {
    let queue = world.queue();
    let (patient, job) = tokio::join!(biased; queue.claim_until(1, HOUR, pending()), async {
        // The first end_claim then comes before the claim that it names.
        world.refuse_once("claim");
        assert!(queue.claim_until(1, HOUR, ready(())).await?.is_empty());
        enqueue(&world, "a").await
    });
    assert_eq!(patient?.iter().map(Job::id).collect::<Vec<_>>(), [job?.id()]);
    Ok(())
}

async fn an_idle_pool_shuts_down_once_its_claim_has_answered(world: World) -> Test {
    let is_claiming = world.next_refusal("claim");
    let gated = Gated::start(world.queue(), 1)?;
    is_claiming.await;
    let (mut answered, _) = world.hold_reply("claim");
    gated.pool.shutdown(HOUR).await?;
    assert_eq!(answered.try_recv(), Ok(()));
    Ok(())
}

async fn a_job_whose_claim_was_committed_before_a_shutdown_is_handed_back(world: World) -> Test {
    let job = enqueue(&world, "a").await?;
    let (landed, deliver) = world.hold_reply("claim");
    let gated = Gated::start(world.queue(), 1)?;
    landed.await?;
    let (shutdown, ending) = tokio::join!(biased; gated.pool.shutdown(Duration::ZERO), async {
        let ending = world.next_reply("end_claim").await;
        drop(deliver);
        ending
    });
    shutdown?;
    ending?;
    let info = job.info().await?;
    assert_eq!((info.state, info.attempts, info.failures.len()), (JobState::Ready, 1, 0));
    Ok(())
}

async fn a_shutdown_hands_back_what_outlasts_its_grace(world: World) -> Test {
    let job = enqueue(&world, "a").await?;
    let mut gated = Gated::start(world.queue(), 1)?;
    let held = gated.next().await;
    gated.pool.shutdown(Duration::ZERO).await?;
    let info = job.info().await?;
    assert!(held.is_stopped());
    assert_eq!((info.state, info.failures.len()), (JobState::Ready, 0));
    Ok(())
}

async fn a_pool_whose_claims_are_refused_ends_with_the_refusal(world: World) -> Test {
    let gated = Gated::start(world.queue().with_lease(Duration::ZERO), 1)?;
    refused!(gated.pool.wait().await, Invalid, "lease");
    refused!(WorkerPool::start(world.queue(), 0, async |_: Job| Ok(())), Invalid, "worker");
    Ok(())
}

contract!(
    a_result_outlasts_failures_that_go_on_past_the_retry_time,
    a_pool_does_every_job_once_and_stores_its_output_first,
    a_pool_holds_no_more_jobs_than_it_has_workers,
    whatever_a_handler_does_wrong_its_job_ends_with_the_cause,
    a_pool_renews_a_lease_for_as_long_as_its_handler_runs,
    a_cancel_reaches_the_handler_long_before_a_renewal_would,
    a_lost_lease_tells_the_handler_to_stop,
    a_handler_that_ignores_its_timeout_is_dropped_and_frees_its_worker,
    a_running_handler_finishes_across_a_restart,
    a_shutdown_lets_running_jobs_finish_and_starts_no_more,
    a_job_that_comes_with_a_verdict_during_a_shutdown_is_handed_back,
    a_claim_that_is_told_to_stop_answers_and_leaves_other_claims_waiting,
    an_idle_pool_shuts_down_once_its_claim_has_answered,
    a_job_whose_claim_was_committed_before_a_shutdown_is_handed_back,
    a_shutdown_hands_back_what_outlasts_its_grace,
    a_pool_whose_claims_are_refused_ends_with_the_refusal,
);
