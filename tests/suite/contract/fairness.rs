//! Groups, debounce, a time to run at, and finding a job by its unique key.

use std::time::Duration;

use anabranch::{
    Data, Debounce, JobId, JobOptions, JobSpec, JobState, PlainJob, Queue, Timestamp, Verdict,
};

use super::{for_good, options};
use crate::harness::*;

fn grouped(group: &str) -> JobOptions {
    options(|job| job.group = group.parse().ok())
}

fn debounced(time: Duration, max: Option<Duration>) -> JobOptions {
    options(|job| job.debounce = Some(Debounce { key: "doc".parse().unwrap(), time, max }))
}

async fn groups_take_turns_within_a_priority_and_after_a_restart(world: World) -> Test {
    let queue = world.queue();
    for (payload, group) in [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b"), ("b2", "b")] {
        queue.enqueue_with(payload, grouped(group)).await?;
    }
    queue.enqueue_with("urgent", JobOptions { priority: 1, ..grouped("c") }).await?;
    let urgent = world.claim().await?;
    let info = world.client.job(urgent.id()).info().await?;
    assert_eq!((urgent.group(), &info.group), (grouped("c").group.as_ref(), &grouped("c").group));

    world.restart().await?;
    queue.enqueue("none1").await?;
    queue.enqueue("none2").await?;
    assert_eq!(world.claim_ready().await?, ["none1", "a1", "b1", "none2", "a2", "b2", "a3"]);
    Ok(())
}

async fn a_group_at_its_limit_delays_no_other(world: World) -> Test {
    let queue = world.queue();
    world.configure(|it| (it.group_concurrency, it.group_rate) = (Some(1), Some(2))).await?;
    world.configure(|it| it.rate_period = Some(10 * SECOND)).await?;
    for payload in ["a1", "a2", "a3"] {
        queue.enqueue_with(payload, grouped("a")).await?;
    }
    let first = world.claim().await?;
    queue.enqueue_with("b1", JobOptions { priority: -1, ..grouped("b") }).await?;
    assert_eq!(world.claim_ready().await?, ["b1"]);

    assert!(queue.finish_and_claim(&first, Verdict::Complete(None)).await?.is_none());
    queue.complete(&world.claim().await?, ()).await?;
    assert!(world.claim_ready().await?.is_empty());
    world.clock.advance(11 * SECOND);
    assert_eq!(world.claim_ready().await?, ["a3"]);
    Ok(())
}

async fn a_debounced_job_is_replaced_until_it_starts(world: World) -> Test {
    let (queue, options) = (world.queue(), debounced(10 * MINUTE, None));
    let first = queue.enqueue_with("first", options.clone()).await?;
    world.clock.advance(6 * MINUTE);
    world.restart().await?;
    let in_workflow = JobSpec::new("work", "second").with_options(options.clone());
    world.stream("run").producer().append(in_workflow).await?;
    assert_eq!(world.state(first).await?, JobState::Cancelled);
    world.clock.advance(6 * MINUTE);
    assert!(world.claim_ready().await?.is_empty());
    world.clock.advance(5 * MINUTE);
    let second = world.claim().await?;
    assert_eq!(super::text(&second), "second");

    let third = queue.enqueue_with("third", options).await?;
    queue.finish(&second, for_good("no")).await?;
    world.client.job(second.id()).retry().await?;
    assert_eq!(world.claim_ready().await?, ["second"]);
    assert_eq!(world.state(third).await?, JobState::Delayed);
    Ok(())
}

async fn past_its_maximum_a_debounced_job_keeps_its_place_in_a_backlog(world: World) -> Test {
    let (queue, options) = (world.queue(), debounced(10 * MINUTE, Some(15 * MINUTE)));
    for payload in ["first", "second"] {
        queue.enqueue_with(payload, options.clone()).await?;
        world.clock.advance(8 * MINUTE);
    }
    queue.enqueue("other").await?;
    queue.enqueue_with("third", options).await?;
    assert_eq!(world.claim_ready().await?, ["third", "other"]);
    Ok(())
}

async fn a_job_runs_at_its_time_or_at_once_if_that_has_passed(world: World) -> Test {
    let (queue, at) = (world.queue(), |time| options(|job| job.at = Some(time)));
    let overdue = queue.enqueue_with("overdue", at(Timestamp(1))).await?;
    let time = world.client.job(overdue).info().await?.enqueued.after(HOUR);
    let later = queue.enqueue_with("later", at(time)).await?;
    assert_eq!(world.client.job(later).info().await?.due, time);
    assert_eq!(world.claim_ready().await?, ["overdue"]);
    world.client.job(overdue).cancel().await?;
    world.clock.advance(HOUR);
    assert_eq!(super::text(&world.claim().await?), "later");
    Ok(())
}

async fn options_that_make_no_sense_are_refused_by_name(world: World) -> Test {
    let queue = world.queue();
    let both = options(|job| (job.at, job.delay) = (Some(Timestamp(1)), SECOND));
    refused!(queue.enqueue_with("x", both).await, Invalid, "not both");
    let far = options(|job| job.at = Some(Timestamp(1 << 60)));
    refused!(queue.enqueue_with("x", far).await, Invalid, "9999");
    let (zero, short) = (debounced(Duration::ZERO, None), debounced(MINUTE, Some(SECOND)));
    refused!(queue.enqueue_with("x", zero).await, Invalid, "debounce's time");
    refused!(queue.enqueue_with("x", short).await, Invalid, "than its max");
    refused!(
        queue.enqueue_with("x", grouped(&"g".repeat(1_001))).await,
        TooLarge,
        "max-name-bytes"
    );
    let many = options(|job| job.after = vec![JobId(1); 10_001]);
    refused!(queue.enqueue_with("x", many).await, TooLarge, "jobs to run after");
    assert_eq!(queue.len().await?, 0);
    Ok(())
}

async fn a_job_is_found_by_its_unique_key_and_an_enqueue_says_that_it_existed(
    world: World,
) -> Test {
    let queue = world.queue();
    assert!(queue.find("a").await?.is_none());
    let job = |key: &str| PlainJob {
        payload: Data::text(key),
        options: options(|job| job.unique = key.parse().ok()),
    };
    let first = queue.submit(&[job("a")], None).await?;
    assert!(first.existed.is_empty());
    for is_repeat in [false, true] {
        let answer = queue.submit(&[job("b"), job("a"), job("b")], Some("key")).await?;
        assert_eq!((answer.existed, answer.duplicate), (vec![1, 2], is_repeat));
        assert_eq!(answer.jobs[1..], [first.jobs[0], answer.jobs[0]]);
    }
    let found = queue.find("a").await?.unwrap().info().await?;
    assert_eq!((found.id, found.unique), (first.jobs[0], "a".parse().ok()));
    assert!(queue.find("c").await?.is_none());
    Ok(())
}

contract!(
    groups_take_turns_within_a_priority_and_after_a_restart,
    a_group_at_its_limit_delays_no_other,
    a_debounced_job_is_replaced_until_it_starts,
    past_its_maximum_a_debounced_job_keeps_its_place_in_a_backlog,
    a_job_runs_at_its_time_or_at_once_if_that_has_passed,
    options_that_make_no_sense_are_refused_by_name,
    a_job_is_found_by_its_unique_key_and_an_enqueue_says_that_it_existed,
);
