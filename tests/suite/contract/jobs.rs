//! One job's life, and the order in which jobs run.

use anabranch::{JobId, JobState, Outcome, PlainJob, Queue, RawResult, Verdict};
use futures::future::join_all;
use futures::try_join;

use super::{keyed, options, text};
use crate::harness::*;

fn plain(payload: &str) -> PlainJob {
    PlainJob {
        payload: anabranch::Data::raw_json(format!("{payload:?}")),
        options: Default::default(),
    }
}

async fn a_jobs_stream_holds_its_attempts_its_output_and_its_result(world: World) -> Test {
    let (queue, first) = (world.queue(), world.running("a").await?);
    first.warning("shaky").await?;
    queue.fail(&first, "broke").await?;
    world.clock.advance(HOUR);
    let second = world.claim().await?;
    second.info("going").await?;
    second.error("oops").await?;
    second.progress(&50).await?;
    second.output().append("data");
    queue.complete(&second, 42).await?;
    world.restart().await?;

    let job = world.with_new_client().client.job(first.id());
    assert_eq!(job.result::<u32>().await?, 42);
    let expected = [
        ["job a", "started 1", "warning shaky", "failed 1", "superseded", "started 2"].as_slice(),
        &["info going", "error oops", "progress 50", "data", "close completed"],
    ];
    assert_eq!(view(job.stream()).await?, expected.concat());
    let info = job.info().await?;
    assert_eq!((info.state, info.attempts, info.source), (JobState::Succeeded, 2, None));
    Ok(())
}

async fn a_waiting_claim_is_woken_by_a_new_job(world: World) -> Test {
    let enqueue = async { Ok(world.with_new_client().queue().enqueue("a").await?) };
    let (job, id) = try_join!(world.claim(), enqueue)?;
    assert_eq!((job.id(), job.attempt(), job.lease_time()), (id, 1, 30 * SECOND));
    Ok(())
}

async fn jobs_run_by_priority_then_due_time_then_commit_order(world: World) -> Test {
    let jobs = [
        ("late", 0, 2),
        ("soon", 0, 1),
        ("low", -1, 0),
        ("one", 0, 0),
        ("two", 0, 0),
        ("high", 1, 2),
    ];
    for (payload, priority, minutes) in jobs {
        let options = options(|job| (job.priority, job.delay) = (priority, minutes * MINUTE));
        world.queue().enqueue_with(payload, options).await?;
    }
    world.clock.advance(3 * MINUTE);
    assert_eq!(world.claim_ready().await?, ["high", "one", "two", "soon", "late", "low"]);
    Ok(())
}

async fn a_delayed_job_waits_through_a_restart(world: World) -> Test {
    let id = world.queue().enqueue_with("a", options(|job| job.delay = HOUR)).await?;
    world.clock.advance(59 * MINUTE);
    world.restart().await?;
    assert!(world.claim_ready().await?.is_empty());
    assert_eq!(world.state(id).await?, JobState::Delayed);
    world.clock.advance(2 * MINUTE);
    assert_eq!(world.claim().await?.id(), id);
    Ok(())
}

async fn jobs_with_one_key_run_one_at_a_time_in_order(world: World) -> Test {
    let queue = world.queue();
    let mut ids = Vec::new();
    for payload in ["a", "b", "c"] {
        ids.push(queue.enqueue_with(payload, keyed("k")).await?);
    }
    queue.fail(&world.claim().await?, "again").await?;
    assert!(world.claim_ready().await?.is_empty());
    world.clock.advance(HOUR);
    let head = world.claim().await?;
    assert_eq!((text(&head), world.claim_ready().await?), ("a".into(), vec![]));
    world.client.job(ids[1]).cancel().await?;
    queue.complete(&head, ()).await?;
    assert_eq!(world.claim_ready().await?, ["c"]);
    Ok(())
}

async fn a_long_line_behind_a_failing_head_delays_no_other_key(world: World) -> Test {
    let queue = world.queue();
    let line = vec![PlainJob { options: keyed("stuck"), ..plain("stuck") }; 10_000];
    for _ in 0..10 {
        queue.enqueue_all(&line).await?;
    }
    queue.fail(&world.claim().await?, "again").await?;
    queue.enqueue_with("free", keyed("other")).await?;
    assert_eq!(world.claim_ready().await?, ["free"]);
    assert_eq!(queue.len().await?, 100_001);
    Ok(())
}

async fn the_backoff_doubles_up_to_its_cap_unless_a_wait_is_stated(world: World) -> Test {
    let queue = world.queue();
    let backoff = options(|job| (job.backoff, job.max_backoff) = (Some(MINUTE), Some(4 * MINUTE)));
    let job = world.client.job(queue.enqueue_with("a", backoff).await?);
    for (after, minutes) in [(None, 1), (None, 2), (None, 4), (None, 4), (Some(30 * MINUTE), 30)] {
        queue.finish(&world.claim().await?, Verdict::Retry { error: "no".into(), after }).await?;
        let info = job.info().await?;
        let (wait, nominal) =
            (info.due.since(info.failures.last().unwrap().time), minutes * MINUTE);
        assert!(nominal / 2 <= wait && wait <= nominal * 3 / 2, "{wait:?} for {nominal:?}");
        assert!(after.is_none_or(|after| after == wait));
        assert!(world.claim_ready().await?.is_empty());
        world.clock.advance(HOUR);
    }
    Ok(())
}

async fn a_unique_key_or_an_idempotency_key_enqueues_once(world: World) -> Test {
    let (queue, unique) = (world.queue(), options(|job| job.unique = "once".parse().ok()));
    let id = queue.enqueue_with("a", unique.clone()).await?;
    queue.complete(&world.claim().await?, ()).await?;
    let ids = queue.enqueue_once("key", &[plain("b"), plain("c")]).await?;
    world.restart().await?;

    assert_eq!(queue.enqueue_with("other", unique).await?, id);
    assert_eq!(queue.enqueue_once("key", &[plain("b"), plain("c")]).await?, ids);
    refused!(queue.enqueue_once("key", &[plain("b")]).await, Divergent);
    assert_eq!(world.claim_ready().await?, ["b", "c"]);
    Ok(())
}

async fn one_bad_job_fails_no_neighbour_unless_they_are_one_call(world: World) -> Test {
    let (queue, bad) = (world.queue(), options(|job| job.max_attempts = Some(0)));
    let answers = join_all(numbers(0..9).iter().map(|payload| {
        queue.enqueue_with(payload, if payload == "4" { bad.clone() } else { Default::default() })
    }))
    .await;
    refused!(answers[4].clone(), Invalid, "attempts");
    refused!(queue.enqueue(filler(5 * MIB)).await, TooLarge, "max-record-bytes");
    refused!(
        queue.enqueue_all(&[plain("x"), PlainJob { options: bad, ..plain("y") }]).await,
        Invalid
    );
    assert_eq!(world.claim_ready().await?, [numbers(0..4), numbers(5..9)].concat());
    Ok(())
}

async fn an_unknown_job_and_a_cancel_of_a_finished_one_get_typed_answers(world: World) -> Test {
    let unknown = world.client.job(JobId(0xdead_beef));
    refused!(unknown.info().await, NotFound, "deadbeef");
    refused!(unknown.cancel().await, NotFound);
    refused!(unknown.outcome().await, NotFound);

    let job = world.running("a").await?;
    refused!(world.client.namespace("tenant")?.job(job.id()).info().await, NotFound);
    world.queue().complete(&job, ()).await?;
    refused!(world.client.job(job.id()).cancel().await, Conflict, "succeeded");
    assert_eq!(world.client.job(job.id()).outcome().await?, Outcome::Completed(None));
    Ok(())
}

async fn an_oversized_result_is_refused_and_the_attempt_goes_on(world: World) -> Test {
    let (queue, job) = (world.queue(), world.running("a").await?);
    let huge = RawResult(Some(filler(4 * MIB + 1)));
    refused!(queue.complete(&job, huge).await, TooLarge, "max-record-bytes");
    queue.complete(&job, "small").await?;
    assert_eq!(world.client.job(job.id()).result::<String>().await?, "small");
    Ok(())
}

contract!(
    a_jobs_stream_holds_its_attempts_its_output_and_its_result,
    a_waiting_claim_is_woken_by_a_new_job,
    jobs_run_by_priority_then_due_time_then_commit_order,
    a_delayed_job_waits_through_a_restart,
    jobs_with_one_key_run_one_at_a_time_in_order,
    a_long_line_behind_a_failing_head_delays_no_other_key,
    the_backoff_doubles_up_to_its_cap_unless_a_wait_is_stated,
    a_unique_key_or_an_idempotency_key_enqueues_once,
    one_bad_job_fails_no_neighbour_unless_they_are_one_call,
    an_unknown_job_and_a_cancel_of_a_finished_one_get_typed_answers,
    an_oversized_result_is_refused_and_the_attempt_goes_on,
);
