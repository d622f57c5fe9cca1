//! A queue's settings, counts and lists.

use std::time::Duration;

use anabranch::{JobCounts, JobState, Queue, QueueSettings};
use futures::future::try_join_all;
use futures::try_join;

use super::{for_good, options};
use crate::harness::*;

async fn enqueue_numbers(world: &World, count: u64) -> Test<Vec<anabranch::JobId>> {
    let (queue, payloads) = (world.queue(), numbers(0..count));
    Ok(try_join_all(payloads.iter().map(|payload| queue.enqueue(payload))).await?)
}

async fn counts_are_true_in_every_state_and_after_a_restart(world: World) -> Test {
    let queue = world.queue();
    assert_eq!(queue.len().await?, 0);
    let ids = enqueue_numbers(&world, 6).await?;
    queue.enqueue_with("later", options(|job| job.delay = HOUR)).await?;
    queue.complete(&world.claim().await?, ()).await?;
    queue.finish(&world.claim().await?, for_good("no")).await?;
    world.claim().await?;
    world.client.job(ids[3]).cancel().await?;
    world.clock.advance(5 * SECOND);

    let counts = JobCounts {
        delayed: 1,
        ready: 2,
        running: 1,
        succeeded: 1,
        dead: 1,
        cancelled: 1,
        waiting: 0,
    };
    for _before_and_after_a_restart in 0..2 {
        let listed: Vec<_> = world.client.queues().try_collect().await?;
        assert_eq!((listed.len(), listed[0].counts), (1, counts));
        assert_eq!(listed[0].oldest_ready, Some(5 * SECOND));
        assert_eq!(listed[0].settings, QueueSettings::default());
        for state in JobState::ALL {
            assert_eq!(
                queue.jobs(&[state]).count().await as u64,
                *{ counts }.of(state),
                "{state:?}"
            );
        }
        world.restart().await?;
    }
    assert_eq!(queue.len().await?, 4);
    Ok(())
}

async fn a_long_list_gives_every_job_once_in_order(world: World) -> Test {
    let mut ids = enqueue_numbers(&world, 2_500).await?;
    ids.sort();
    assert_eq!(world.queue().jobs(&[]).map_ok(|job| job.id).try_collect::<Vec<_>>().await?, ids);
    Ok(())
}

async fn a_paused_queue_takes_jobs_and_gives_none_until_it_is_resumed(world: World) -> Test {
    let queue = world.queue();
    queue.pause().await?;
    let id = queue.enqueue("a").await?;
    world.restart().await?;
    assert!(world.claim_ready().await?.is_empty());
    let (job, _) = try_join!(world.claim(), async { Ok(queue.resume().await?) })?;
    assert_eq!(job.id(), id);
    Ok(())
}

async fn no_more_jobs_run_at_once_than_the_queue_allows(world: World) -> Test {
    world.configure(|queue| queue.concurrency = Some(2)).await?;
    enqueue_numbers(&world, 5).await?;
    let first = world.claim().await?;
    assert_eq!(world.claim_ready().await?, ["1"]);
    let (next, ()) =
        try_join!(world.claim(), async { Ok(world.queue().complete(&first, ()).await?) })?;
    assert_eq!((super::text(&next), world.claim_ready().await?), ("2".into(), vec![]));
    Ok(())
}

async fn no_more_attempts_start_in_a_period_than_the_rate_allows(world: World) -> Test {
    world.configure(|queue| (queue.rate, queue.rate_period) = (Some(2), Some(10 * SECOND))).await?;
    enqueue_numbers(&world, 9).await?;
    assert_eq!(world.claim_ready().await?, ["0", "1"]);
    assert!(world.claim_ready().await?.is_empty());
    world.clock.advance(25 * SECOND);
    assert_eq!(world.claim_ready().await?, ["2", "3"]);
    Ok(())
}

async fn nonsense_settings_are_refused_by_name_and_change_nothing(world: World) -> Test {
    let (queue, zero) = (world.queue(), Some(Duration::ZERO));
    queue.enqueue("a").await?;
    refused!(world.configure(|queue| queue.lease = zero).await, Invalid, "lease");
    refused!(world.configure(|queue| queue.max_attempts = Some(0)).await, Invalid, "attempts");
    refused!(
        world.configure(|queue| (queue.rate, queue.rate_period) = (Some(1), zero)).await,
        Invalid,
        "period"
    );
    refused!(queue.clone().with_lease(Duration::ZERO).claim(1, SECOND).await, Invalid, "lease");
    assert_eq!(queue.info().await?.settings, QueueSettings::default());
    assert_eq!(world.claim_ready().await?, ["a"]);
    Ok(())
}

async fn deleting_a_queue_cancels_its_jobs(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let running = world.running("a").await?;
    let job = anabranch::JobSpec::new("work", "b").linked("job");
    producer.append(anabranch::Batch::from(job).join("job")).await?;
    world.queue().delete().await?;

    refused!(world.queue().info().await, NotFound);
    refused!(world.queue().complete(&running, ()).await, LeaseLost | NotFound);
    assert_eq!(view(&run).await?[2..], ["job: close cancelled", "job: DONE cancelled", "join job"]);
    world.queue().enqueue("new").await?;
    assert_eq!(world.claim_ready().await?, ["new"]);
    Ok(())
}

contract!(
    counts_are_true_in_every_state_and_after_a_restart,
    a_long_list_gives_every_job_once_in_order,
    a_paused_queue_takes_jobs_and_gives_none_until_it_is_resumed,
    no_more_jobs_run_at_once_than_the_queue_allows,
    no_more_attempts_start_in_a_period_than_the_rate_allows,
    nonsense_settings_are_refused_by_name_and_change_nothing,
    deleting_a_queue_cancels_its_jobs,
);
