//! Who holds a job, and what becomes of a worker that no longer does.

use anabranch::{FailureCause, Job, JobState, Outcome, Queue, Verdict};

use super::options;
use crate::harness::*;

async fn assert_shut_out(world: &World, stale: &Job) {
    let queue = world.queue();
    refused!(stale.output().append("stale").await, LeaseLost | Fenced { .. } | Closed { .. });
    refused!(queue.renew(stale).await, LeaseLost);
    refused!(queue.complete(stale, "stale").await, LeaseLost);
}

async fn a_worker_that_wakes_after_its_lease_is_refused_everything(world: World) -> Test {
    let first = world.running("a").await?;
    first.output().append("early").await?;
    world.expire(&first).await?;
    assert_shut_out(&world, &first).await;
    let second = world.claim().await?;
    assert_shut_out(&world, &first).await;

    world.queue().complete(&second, "fresh").await?;
    assert_shut_out(&world, &first).await;
    let job = world.client.job(first.id());
    assert_eq!(job.result::<String>().await?, "fresh");
    assert!(!records(job.stream()).await?.contains(&"stale".into()));
    Ok(())
}

async fn a_cancel_shuts_out_the_worker(world: World) -> Test {
    let job = world.running("a").await?;
    world.client.job(job.id()).cancel().await?;
    assert_shut_out(&world, &job).await;
    assert_eq!(world.client.job(job.id()).outcome().await?, Outcome::Cancelled);
    Ok(())
}

async fn renewals_keep_a_short_lease_through_a_long_attempt(world: World) -> Test {
    world.configure(|queue| queue.lease = Some(2 * SECOND)).await?;
    let job = world.running("a").await?;
    for _ in 0..20 {
        world.clock.advance(SECOND);
        world.queue().renew(&job).await?;
        assert!(world.claim_ready().await?.is_empty());
    }
    world.queue().complete(&job, ()).await?;
    assert_eq!(world.client.job(job.id()).info().await?.attempts, 1);
    Ok(())
}

async fn renewals_do_not_stretch_the_time_for_one_attempt(world: World) -> Test {
    world.configure(|queue| queue.timeout = Some(50 * SECOND)).await?;
    let job = world.running("a").await?;
    for _ in 0..2 {
        world.clock.advance(20 * SECOND);
        world.queue().renew(&job).await?;
    }
    world.clock.advance(20 * SECOND);
    let handle = world.client.job(job.id());
    shows(handle.stream(), "failed 1").await?;
    assert_eq!(handle.info().await?.failures[0].cause, FailureCause::Timeout);
    Ok(())
}

async fn a_restart_gives_a_running_job_a_fresh_lease(world: World) -> Test {
    let job = world.running("a").await?;
    world.clock.advance(25 * SECOND);
    world.stream("other").producer().append("a commit at this time").await?;
    world.restart().await?;
    world.clock.advance(25 * SECOND);
    assert!(world.claim_ready().await?.is_empty());
    world.queue().complete(&job, "done").await?;
    world.queue().complete(&job, "done").await?;
    assert_eq!(world.counts().await?.succeeded, 1);
    Ok(())
}

async fn attempts_lost_to_an_error_a_lease_and_a_crash_end_dead_with_each_cause(
    world: World,
) -> Test {
    let queue = world.queue();
    let id = queue.enqueue_with("a", options(|job| job.max_attempts = Some(3))).await?;
    queue.fail(&world.claim().await?, "broke").await?;
    world.restart().await?;
    world.clock.advance(HOUR);
    world.expire(&world.claim().await?).await?;
    let third = world.claim().await?;
    world.restart().await?;
    world.expire(&third).await?;

    assert!(matches!(world.client.job(id).outcome().await?, Outcome::Failed(_)));
    let info = world.client.job(id).info().await?;
    assert_eq!((info.state, info.attempts), (JobState::Dead, 3));
    let causes: Vec<_> = info.failures.iter().map(|failure| failure.cause).collect();
    assert_eq!(causes, [FailureCause::Error, FailureCause::LeaseExpired, FailureCause::Restart]);
    assert!(world.claim_ready().await?.is_empty());
    Ok(())
}

async fn handing_a_job_back_raises_its_attempt_and_spends_no_budget(world: World) -> Test {
    let queue = world.queue();
    let id = queue.enqueue_with("a", options(|job| job.max_attempts = Some(1))).await?;
    for attempt in 1..=3 {
        let job = world.claim().await?;
        assert_eq!(job.attempt(), attempt);
        queue.finish(&job, Verdict::Release).await?;
    }
    assert_eq!(world.state(id).await?, JobState::Ready);
    Ok(())
}

contract!(
    a_worker_that_wakes_after_its_lease_is_refused_everything,
    a_cancel_shuts_out_the_worker,
    renewals_keep_a_short_lease_through_a_long_attempt,
    renewals_do_not_stretch_the_time_for_one_attempt,
    a_restart_gives_a_running_job_a_fresh_lease,
    attempts_lost_to_an_error_a_lease_and_a_crash_end_dead_with_each_cause,
    handing_a_job_back_raises_its_attempt_and_spends_no_budget,
);
