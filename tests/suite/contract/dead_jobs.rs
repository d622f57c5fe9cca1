//! Listing, retrying and discarding dead jobs.

use anabranch::{Decode, JobId, JobState, Listing, Queue};

use super::{for_good, text};
use crate::harness::*;

async fn kill_next(world: &World) -> Test<JobId> {
    let job = world.claim().await?;
    world.queue().finish(&job, for_good(&format!("{} broke", text(&job)))).await?;
    Ok(job.id())
}

async fn described(jobs: Listing<anabranch::JobInfo>) -> Test<Vec<String>> {
    let describe =
        |job: anabranch::JobInfo| format!("{}: {}", job.payload.to_text(), job.failures[0].error);
    Ok(jobs.map_ok(describe).try_collect().await?)
}

async fn dead_jobs_are_listed_by_queue_or_workflow_with_payload_and_error(world: World) -> Test {
    world.queue().enqueue("plain").await?;
    world.stream("run/topic").producer().enqueue("work", "owned").await?;
    world.stream("run").producer().enqueue("work", "alive").await?;
    kill_next(&world).await?;
    kill_next(&world).await?;
    world.clock.advance(100 * 24 * HOUR);

    let (plain, owned) = (r#""plain": plain broke"#, r#""owned": owned broke"#);
    assert_eq!(described(world.queue().jobs(&[JobState::Dead])).await?, [plain, owned]);
    assert_eq!(described(world.client.jobs_of("run", &[JobState::Dead])?).await?, [owned]);
    Ok(())
}

async fn a_retry_is_a_new_job_that_carries_the_first_ones_id(world: World) -> Test {
    world.stream("run").producer().enqueue("work", "a").await?;
    let first = kill_next(&world).await?;
    world.client.job(first).retry().await?;
    let third = world.client.job(kill_next(&world).await?).retry().await?;

    let job = world.claim().await?;
    assert_eq!((job.id(), job.origin(), job.attempt(), text(&job)), (third, first, 1, "a".into()));
    assert_eq!(world.counts().await?.dead, 0);
    refused!(world.client.job(third).retry().await, Conflict, "running");
    refused!(world.client.job(first).retry().await, NotFound | Conflict);
    Ok(())
}

async fn all_dead_jobs_of_a_queue_are_retried_or_discarded_together(world: World) -> Test {
    let queue = world.queue();
    for payload in ["a", "b", "c"] {
        queue.enqueue(payload).await?;
        kill_next(&world).await?;
    }
    assert_eq!(queue.retry_dead().await?, 3);
    kill_next(&world).await?;
    kill_next(&world).await?;
    assert_eq!(queue.discard_dead().await?, 2);
    assert_eq!(world.counts().await?.dead, 0);
    assert_eq!(world.claim_ready().await?, ["c"]);
    Ok(())
}

contract!(
    dead_jobs_are_listed_by_queue_or_workflow_with_payload_and_error,
    a_retry_is_a_new_job_that_carries_the_first_ones_id,
    all_dead_jobs_of_a_queue_are_retried_or_discarded_together,
);
