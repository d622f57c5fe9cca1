//! Every call is safe to retry, and an error that outlasts the retries tells the truth.

use std::time::Duration;

use anabranch::{FollowOptions, JobState, Queue};

use super::for_good;
use crate::harness::*;

const SHORT: Duration = Duration::from_millis(30);

async fn a_call_that_never_got_through_has_written_nothing(world: World) -> Test {
    let (run, producer) = world.writer("run");
    world.client.set_retry_time(SHORT);
    world.stop().await;
    let append = refused!(producer.append("a").await, Unavailable, "gave up");
    assert!(append.is_retryable() && !append.may_have_written());
    refused!(world.queue().enqueue("a").await, Unavailable, "gave up");
    refused!(run.follow().try_next().await, Unavailable, "gave up");
    world.start().await?;
    assert_eq!(producer.append("b").await?.first, 0);
    Ok(())
}

async fn a_write_that_was_never_answered_may_have_landed_and_can_be_resent(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let stop = async |world: World| {
        world.stop().await;
        Ok(())
    };
    world.client.set_retry_time(SHORT);
    world.lose_reply_and("append", stop);
    assert!(refused!(producer.append("a").await, Indeterminate).may_have_written());
    world.start().await?;
    assert!(producer.append("a").await?.duplicate);
    assert_eq!(records(&run).await?, ["a"]);

    world.lose_reply_and("enqueue", stop);
    refused!(world.queue().enqueue("a").await, Indeterminate);
    Ok(())
}

async fn producers_and_followers_ride_out_restarts(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let live = tokio::spawn(run.follow().map_ok(|item| line(&item)).try_collect::<Vec<_>>());
    for number in 0..600 {
        producer.send(&number).await?;
        if number % 200 == 100 {
            world.restart().await?;
        }
    }
    producer.close().await?;
    let expected = [numbers(0..600), vec!["close completed".into()]].concat();
    assert_eq!(records(&run).await?, expected);
    assert_eq!(live.await??, expected);
    Ok(())
}

async fn a_repeated_delete_trim_or_cancel_spares_a_new_stream_of_that_name(world: World) -> Test {
    let run = world.stream("run");
    let recreate = async |world: World| {
        let (run, producer) = world.writer("run");
        run.delete().await.ok();
        producer.append("new").await?;
        Ok(())
    };
    run.producer().append("old").await?;
    world.lose_reply_and("delete", recreate);
    run.delete().await?;
    assert_eq!(records(&run).await?, ["new"]);

    world.lose_reply_and("trim", recreate);
    refused!(run.trim(1).await, Deleted);
    assert_eq!(records(&run).await?, ["new"]);

    world.lose_reply_and("cancel", recreate);
    refused!(run.cancel().await, Indeterminate);
    assert_eq!(records(&run).await?, ["new"]);

    world.lose_reply("cancel");
    run.cancel().await?;
    assert_eq!(records(&run).await?, ["new", "close cancelled"]);
    Ok(())
}

async fn lost_replies_to_a_consumer_change_nothing(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("a").await?;
    let position = items(&run, FollowOptions::default()).await?.remove(0).position;
    let mut consumer = run.consumer("reader").await?;
    world.lose_reply("save_consumer");
    consumer.save(&position).await?;
    world.lose_reply("append");
    consumer.save_with(&position, &producer, "b").await?;
    assert_eq!(consumer.info().await?.version, 2);
    world.lose_reply("delete_consumer");
    consumer.delete().await?;
    assert_eq!(run.consumers().count().await, 0);
    Ok(())
}

async fn lost_replies_neither_double_a_job_nor_fail_its_calls(world: World) -> Test {
    let queue = world.queue();
    world.lose_reply("enqueue");
    let job = world.running("a").await?;
    world.lose_reply("finish");
    queue.complete(&job, "done").await?;

    let cancelled = queue.enqueue("b").await?;
    world.lose_reply("cancel_job");
    world.client.job(cancelled).cancel().await?;
    let counts = world.counts().await?;
    assert_eq!((counts.succeeded, counts.cancelled, counts.unfinished()), (1, 1, 0));

    world.lose_reply("delete_queue");
    queue.delete().await?;
    Ok(())
}

async fn a_write_that_could_do_more_the_second_time_is_not_repeated(world: World) -> Test {
    let queue = world.queue();
    queue.finish(&world.running("a").await?, for_good("no")).await?;
    world.lose_reply_and("retry_dead", async |world| {
        Ok(world.queue().finish(&world.claim().await?, for_good("again")).await?)
    });
    refused!(queue.retry_dead().await, Indeterminate);
    assert_eq!((world.counts().await?.dead, queue.len().await?), (1, 0));

    world.lose_reply_and("delete_queue", async |world| {
        Ok(world.queue().enqueue("new").await.map(drop)?)
    });
    refused!(queue.delete().await, Indeterminate);
    assert_eq!(queue.jobs(&[JobState::Ready]).count().await, 1);
    Ok(())
}

contract!(
    a_call_that_never_got_through_has_written_nothing,
    a_write_that_was_never_answered_may_have_landed_and_can_be_resent,
    producers_and_followers_ride_out_restarts,
    a_repeated_delete_trim_or_cancel_spares_a_new_stream_of_that_name,
    lost_replies_to_a_consumer_change_nothing,
    lost_replies_neither_double_a_job_nor_fail_its_calls,
    a_write_that_could_do_more_the_second_time_is_not_repeated,
);
