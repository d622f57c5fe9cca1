//! What a pipelined producer does when a batch is refused.

use anabranch::{Batch, Entry, Outcome};
use futures::FutureExt;

use crate::harness::*;

fn doomed() -> Batch {
    Batch::from("doomed").expect_offset(99)
}

async fn pipelined_batches_land_in_the_order_of_the_calls(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let acks: Vec<_> = (0..2_000).map(|number| producer.append(&number)).collect();
    for (offset, ack) in acks.into_iter().enumerate().rev() {
        assert_eq!(ack.await?.first, offset as u64);
    }
    assert_eq!(records(&run).await?, numbers(0..2_000));
    Ok(())
}

async fn a_refusal_stops_what_is_behind_it_and_a_correction_takes_its_place(world: World) -> Test {
    let ((run, producer), (_, neighbour)) = (world.writer("run"), world.writer("other"));
    producer.append("a");
    let (bad, beside, behind) =
        (producer.append(doomed()), neighbour.append("x"), producer.append("c"));
    assert!(!refused!(behind.await, Stopped, "earlier batch").may_have_written());
    refused!(bad.await, Moved { next: 1 });
    beside.await?;

    producer.append("b");
    producer.append("c").await?;
    assert_eq!(records(&run).await?, ["a", "b", "c"]);
    Ok(())
}

async fn nothing_lands_behind_a_refusal_that_nobody_has_seen(world: World) -> Test {
    let (run, producer) = world.writer("run");
    for bad in [doomed(), Batch::new().link("", "child")] {
        producer.append("kept");
        producer.append(bad);
        refused!(producer.append("lost").await, Stopped);
        refused!(producer.append("lost").await, Stopped);
        refused!(producer.send("lost").await, Stopped);
        refused!(producer.flush().await, Moved { .. } | Invalid);
    }
    producer.append("after").await?;
    assert_eq!(records(&run).await?, ["kept", "kept", "after"]);
    Ok(())
}

async fn a_stopped_batch_is_not_resent_behind_the_correction(world: World) -> Test {
    let (run, producer) = world.writer("run");
    world.lose_reply("append");
    let bad = producer.append(doomed());
    // Each is a message of its own.
    let behind: Vec<_> = (0..12).map(|_| producer.append(filler(MIB))).collect();
    refused!(bad.await, Moved { .. });
    let corrected = producer.append("corrected");
    world.restart().await?;
    corrected.await?;
    for ack in behind {
        refused!(ack.await, Stopped);
    }
    assert_eq!(records(&run).await?, ["corrected"]);
    Ok(())
}

async fn a_batch_too_large_to_send_fails_alone(world: World) -> Test {
    let ((_, producer), (other, neighbour)) = (world.writer("run"), world.writer("other"));
    neighbour.append("before");
    let huge = producer.append(vec![Entry::Data(filler(MIB)); 48]);
    neighbour.append("after");
    assert!(!refused!(huge.await, TooLarge).may_have_written());
    neighbour.flush().await?;
    assert_eq!(records(&other).await?, ["before", "after"]);
    Ok(())
}

async fn a_producer_that_does_not_wait_for_answers_learns_of_a_cancel(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("a").await?;
    run.cancel().await?;
    producer.send("b").await?;
    refused!(producer.append("c").await, Closed { outcome: Outcome::Cancelled });
    refused!(producer.send("d").await, Closed { outcome: Outcome::Cancelled });
    Ok(())
}

async fn a_producer_stays_with_the_stream_that_it_first_wrote_to(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("old").await?;
    run.delete().await?;
    refused!(producer.append("stray").await, Deleted);
    run.producer().append("new").await?;
    refused!(producer.append("stray").await, Deleted);
    assert_eq!(records(&run).await?, ["new"]);
    Ok(())
}

async fn a_named_producer_carries_on_after_a_restart(world: World) -> Test {
    let run = world.stream("run");
    for text in ["a", "b", "c"] {
        run.resume_producer("agent").await?.append(text).await?;
        world.restart().await?;
    }
    let standing = run.producer_info("agent").await?;
    assert_eq!((standing.attempt, standing.next_sequence), (Some(1), 3));
    assert_eq!(records(&run).await?, ["a", "b", "c"]);
    Ok(())
}

async fn what_a_client_queues_during_an_outage_is_bounded(world: World) -> Test {
    let (_, producer) = world.writer("run");
    world.stop().await;
    let (payload, mut queued) = (filler(MIB), 0);
    while let Some(sent) = producer.send(payload.clone()).now_or_never() {
        sent?;
        queued += 1;
    }
    assert_eq!(queued, 16);
    let unwaited = (0..300).find_map(|_| producer.append(payload.clone()).now_or_never());
    refused!(unwaited.unwrap(), TooLarge, "send");
    Ok(())
}

contract!(
    pipelined_batches_land_in_the_order_of_the_calls,
    a_refusal_stops_what_is_behind_it_and_a_correction_takes_its_place,
    nothing_lands_behind_a_refusal_that_nobody_has_seen,
    a_stopped_batch_is_not_resent_behind_the_correction,
    a_batch_too_large_to_send_fails_alone,
    a_producer_that_does_not_wait_for_answers_learns_of_a_cancel,
    a_producer_stays_with_the_stream_that_it_first_wrote_to,
    a_named_producer_carries_on_after_a_restart,
    what_a_client_queues_during_an_outage_is_bounded,
);
