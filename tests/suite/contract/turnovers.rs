//! Finishing one job and taking the next in the same commit.

use anabranch::{JobState, Queue, Verdict};
use futures::future::join_all;

use super::{keyed, text};
use crate::harness::*;

const DONE: Verdict = Verdict::Complete(None);

async fn a_verdict_brings_the_job_that_waited_behind_it(world: World) -> Test {
    for payload in ["a", "b"] {
        world.queue().enqueue_with(payload, keyed("same")).await?;
    }
    let (queue, first) = (world.queue().with_lease(HOUR), world.claim().await?);
    let second = queue.finish_and_claim(&first, DONE).await?.unwrap();
    assert_eq!((text(&second), second.attempt(), second.lease_time()), ("b".into(), 1, HOUR));

    world.restart().await?;
    assert_eq!(world.state(first.id()).await?, JobState::Succeeded);
    assert_eq!(world.state(second.id()).await?, JobState::Running);
    assert!(queue.finish_and_claim(&second, DONE).await?.is_none());
    assert_eq!(world.counts().await?.succeeded, 2);
    Ok(())
}

async fn only_a_verdict_that_is_accepted_brings_a_job(world: World) -> Test {
    let held = [world.running("a").await?, world.running("b").await?, world.running("c").await?];
    world.client.job(held[1].id()).cancel().await?;
    let queue = world.queue();
    for payload in ["d", "e", "f"] {
        queue.enqueue(payload).await?;
    }
    let mut answers = join_all(held.iter().map(|job| queue.finish_and_claim(job, DONE))).await;
    refused!(answers.remove(1), LeaseLost);
    let brought: Vec<_> = answers.into_iter().map(|next| text(&next.unwrap().unwrap())).collect();
    assert_eq!(brought, ["d", "e"]);
    assert_eq!(world.claim_ready().await?, ["f"]);
    Ok(())
}

async fn a_pause_or_a_rate_limit_holds_back_the_job_and_not_the_verdict(world: World) -> Test {
    world.configure(|queue| (queue.rate, queue.rate_period) = (Some(2), Some(HOUR))).await?;
    let (queue, held) = (world.queue(), [world.running("a").await?, world.running("b").await?]);
    queue.enqueue("c").await?;
    assert!(queue.finish_and_claim(&held[0], DONE).await?.is_none());
    world.configure(|queue| (queue.rate, queue.paused) = (Some(0), Some(true))).await?;
    assert!(queue.finish_and_claim(&held[1], DONE).await?.is_none());
    let counts = world.counts().await?;
    assert_eq!((counts.succeeded, counts.ready), (2, 1));
    Ok(())
}

async fn under_a_concurrency_limit_the_place_is_left_to_a_claim(world: World) -> Test {
    world.configure(|queue| queue.concurrency = Some(1)).await?;
    let first = world.running("a").await?;
    world.queue().enqueue("b").await?;
    assert!(world.queue().finish_and_claim(&first, DONE).await?.is_none());
    assert_eq!(world.claim_ready().await?, ["b"]);
    Ok(())
}

async fn a_job_whose_reply_is_lost_comes_back_when_its_lease_runs_out(world: World) -> Test {
    let (queue, first) = (world.queue(), world.running("a").await?);
    let stranded = queue.enqueue("b").await?;
    world.lose_reply("finish_and_claim");
    assert!(queue.finish_and_claim(&first, DONE).await?.is_none());
    assert_eq!(
        records(world.client.job(first.id()).stream()).await?[1..],
        ["started 1", "close completed"]
    );

    world.clock.advance(first.lease_time() + SECOND);
    shows(world.client.job(stranded).stream(), "failed 1").await?;
    world.clock.advance(HOUR);
    assert_eq!(world.claim().await?.id(), stranded);
    Ok(())
}

contract!(
    a_verdict_brings_the_job_that_waited_behind_it,
    only_a_verdict_that_is_accepted_brings_a_job,
    a_pause_or_a_rate_limit_holds_back_the_job_and_not_the_verdict,
    under_a_concurrency_limit_the_place_is_left_to_a_claim,
    a_job_whose_reply_is_lost_comes_back_when_its_lease_runs_out,
);
