//! The table that decides whether a batch is stored, row by row.

use anabranch::{Ack, Batch, FollowOptions, JobSpec, Outcome, apply_superseded};

use crate::harness::*;

async fn a_batch_that_landed_gives_its_offsets_and_job_ids_again(world: World) -> Test {
    let run = world.stream("run");
    let batch = Batch::from("a").link("kid", "child").with(JobSpec::new("work", "b"));
    let producer = run.producer_at("agent", 1, 0);
    let first = producer.append(batch.clone()).await?;
    for _ in 0..50 {
        producer.send(filler(500)).await?;
    }
    producer.flush().await?;
    world.restart().await?;

    let again = run.producer_at("agent", 1, 0).append(batch).await?;
    assert_eq!(again, Ack { duplicate: true, ..first });
    assert_eq!((run.info().await?.next, world.counts().await?.ready), (53, 1));
    Ok(())
}

async fn a_lost_reply_then_a_restart_leaves_one_copy(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("a").await?;
    world.lose_reply_and("append", async |world| world.restart().await);
    let ack = producer.append("b").await?;
    assert_eq!((ack.first, ack.next, ack.duplicate), (1, 2, true));
    producer.append("c").await?;
    assert_eq!(records(&run).await?, ["a", "b", "c"]);
    Ok(())
}

async fn after_a_trim_the_newest_batch_is_known_and_older_ones_are_too_old(world: World) -> Test {
    let run = world.stream("run");
    let producer = run.producer_at("agent", 1, 0);
    producer.append("a").await?;
    world.lose_reply_and("append", async |world| {
        world.stream("run").trim(2).await?;
        world.clock.advance(6 * 24 * HOUR);
        world.restart().await
    });
    let ack = producer.append("b").await?;
    assert_eq!((ack.first, ack.next, ack.duplicate), (1, 2, true));

    let error = refused!(run.producer_at("agent", 1, 0).append("a").await, TooOld);
    assert!(error.may_have_written());
    assert_eq!(producer.append("c").await?.first, 2);
    assert_eq!(records(&run).await?, ["c"]);
    Ok(())
}

async fn a_newer_attempt_supersedes_and_fences_the_older(world: World) -> Test {
    let run = world.stream("run");
    let first = run.restart_producer("agent").await?;
    let tokens = Batch::from_iter(["x", "y", "z"]).link("kid", "child");
    first.append(tokens.clone()).await?;
    run.producer().append("bystander").await?;
    let second = run.restart_producer("agent").await?;
    second.append("new").await?;
    world.restart().await?;

    refused!(first.append("late").await, Fenced { attempt: 2 });
    refused!(run.producer_at("agent", 1, 0).append("other").await, Fenced { attempt: 2 });
    assert!(run.producer_at("agent", 1, 0).append(tokens).await?.duplicate);
    assert_eq!(records(&run).await?, ["x", "y", "z", "open kid", "bystander", "superseded", "new"]);

    let mut kept = Vec::new();
    for item in items(&run, FollowOptions::default()).await? {
        apply_superseded(&mut kept, &item);
        kept.push(item);
    }
    assert_eq!(lines(&kept), ["open kid", "kid: OPENED", "bystander", "superseded", "new"]);
    Ok(())
}

async fn a_resend_of_an_attempts_first_batch_supersedes_nothing_more(world: World) -> Test {
    let run = world.stream("run");
    run.producer_at("agent", 4, 0).append("a").await?;
    let ack = run.producer_at("agent", 7, 0).append("b").await?;
    let again = run.producer_at("agent", 7, 0).append("b").await?;
    assert_eq!(again, Ack { duplicate: true, ..ack });
    assert_eq!(records(&run).await?, ["a", "superseded", "b"]);
    Ok(())
}

async fn a_sequence_that_landed_with_any_other_entry_is_divergent(world: World) -> Test {
    let run = world.stream("run");
    let batch =
        |value, child, job| Batch::from(value).link("kid", child).with(JobSpec::new("work", job));
    run.append_once("key", batch("a", "child", "b")).await?;
    for other in [batch("A", "child", "b"), batch("a", "other", "b"), batch("a", "child", "B")] {
        refused!(run.append_once("key", other).await, Divergent);
    }
    assert!(run.append_once("key", batch("a", "child", "b")).await?.duplicate);
    assert_eq!(run.info().await?.next, 3);
    Ok(())
}

async fn a_supplied_digest_stands_in_for_the_bytes(world: World) -> Test {
    let run = world.stream("run");
    let sealed = |nonce, digest: &'static str| Batch::from(nonce).with_digest(digest);
    run.append_once("key", sealed("nonce 1", "plain")).await?;
    assert!(run.append_once("key", sealed("nonce 2", "plain")).await?.duplicate);
    refused!(run.append_once("key", sealed("nonce 1", "other")).await, Divergent);
    assert_eq!(records(&run).await?, ["nonce 1"]);
    Ok(())
}

async fn a_sequence_ahead_of_the_next_is_a_gap(world: World) -> Test {
    let run = world.stream("run");
    refused!(run.producer_at("agent", 1, 1).append("a").await, Gap { expected: 0 });
    run.producer_at("agent", 1, 0).append("a").await?;
    refused!(run.producer_at("agent", 1, 2).append("c").await, Gap { expected: 1 });
    refused!(run.producer_at("agent", 2, 1).append("c").await, Gap { expected: 0 });
    run.producer_at("agent", 1, 1).append("b").await?;
    assert_eq!(records(&run).await?, ["a", "b"]);
    Ok(())
}

async fn a_close_is_the_answer_only_after_the_producers_own_faults(world: World) -> Test {
    let run = world.stream("run");
    let at = |attempt, sequence| run.producer_at("agent", attempt, sequence);
    at(2, 0).append("a").await?;
    run.cancel().await?;
    assert!(at(2, 0).append("a").await?.duplicate);
    refused!(at(1, 0).append("b").await, Fenced { attempt: 2 });
    refused!(at(2, 0).append("b").await, Divergent);
    refused!(at(2, 5).append("b").await, Gap { expected: 1 });
    refused!(at(2, 1).append("b").await, Closed { outcome: Outcome::Cancelled });
    refused!(at(3, 0).append("b").await, Closed { outcome: Outcome::Cancelled });
    assert_eq!(records(&run).await?, ["a", "close cancelled"]);
    Ok(())
}

async fn a_key_whose_batch_was_refused_takes_the_corrected_one(world: World) -> Test {
    let run = world.stream("run");
    refused!(run.append_once("key", Batch::from("a").expect_offset(9)).await, Moved { .. });
    assert!(!run.append_once("key", "b").await?.duplicate);
    assert!(!world.stream("other").append_once("key", "b").await?.duplicate);
    assert_eq!(records(&run).await?, ["b"]);
    Ok(())
}

async fn a_recreated_stream_remembers_no_producer(world: World) -> Test {
    let run = world.stream("run");
    let old = run.append_once("key", "a").await?;
    run.delete().await?;
    let new = run.append_once("key", "b").await?;
    assert_eq!((new.first, new.duplicate), (0, false));
    assert_ne!(new.stream_id, old.stream_id);
    Ok(())
}

contract!(
    a_batch_that_landed_gives_its_offsets_and_job_ids_again,
    a_lost_reply_then_a_restart_leaves_one_copy,
    after_a_trim_the_newest_batch_is_known_and_older_ones_are_too_old,
    a_newer_attempt_supersedes_and_fences_the_older,
    a_resend_of_an_attempts_first_batch_supersedes_nothing_more,
    a_sequence_that_landed_with_any_other_entry_is_divergent,
    a_supplied_digest_stands_in_for_the_bytes,
    a_sequence_ahead_of_the_next_is_a_gap,
    a_close_is_the_answer_only_after_the_producers_own_faults,
    a_key_whose_batch_was_refused_takes_the_corrected_one,
    a_recreated_stream_remembers_no_producer,
);
