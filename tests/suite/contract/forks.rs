//! Streams that begin with the records of another.

use anabranch::{Batch, FollowOptions, JobSpec, JobState, Queue, StreamHandle, StreamState};

use crate::harness::*;

async fn numbered(world: &World, count: u64) -> Test<StreamHandle> {
    let (chat, producer) = world.writer("chat");
    producer.append(Batch::from_iter(&numbers(0..count))).await?;
    Ok(chat)
}

/// A stream with a link to `kid`, which has the records a and b, and then one record of its own.
async fn with_a_child(world: &World) -> Test<(StreamHandle, StreamHandle)> {
    let ((chat, parent), (kid, child)) = (world.writer("chat"), world.writer("kid"));
    parent.link("kid", &kid).await?;
    child.append(Batch::from_iter(["a", "b"])).await?;
    parent.append("asked").await?;
    Ok((chat, kid))
}

async fn a_fork_begins_with_its_sources_records_and_then_the_two_are_apart(world: World) -> Test {
    let chat = numbered(&world, 5).await?;
    let fork = chat.fork("again", 3).await?;
    assert_eq!(fork.producer().append("other").await?.first, 3);
    chat.producer().append("5").await?;
    world.restart().await?;
    assert_eq!(records(&fork).await?, ["0", "1", "2", "other"]);
    assert_eq!(view(&fork).await?, ["0", "1", "2", "other"]);
    assert_eq!(fork.read_last(2).map_ok(|it| it.offset).try_collect::<Vec<_>>().await?, [2, 3]);
    assert_eq!(records(&chat).await?, numbers(0..6));

    let (source, origin) = (chat.info().await?, fork.info().await?.forked_from.unwrap());
    assert_eq!((origin.stream, origin.stream_id, origin.before), (source.stream, source.id, 3));
    assert_eq!(source.forked_from, None);
    Ok(())
}

async fn a_fork_of_a_closed_stream_is_open_and_dedupes_afresh(world: World) -> Test {
    let chat = world.stream("chat");
    chat.append_once("key", Batch::from("a").complete("done")).await?;
    for (name, before) in [("by-default", None), ("at-the-end", Some(2))] {
        let fork = chat.fork(name, before).await?;
        assert!(!fork.append_once("key", "b").await?.duplicate);
        assert!(fork.append_once("key", "b").await?.duplicate);
        assert_eq!(records(&chat.fork(name, before).await?).await?, ["a", "b"]);
    }
    Ok(())
}

async fn a_fork_that_cannot_be_made_is_refused_with_its_cause(world: World) -> Test {
    let chat = numbered(&world, 5).await?;
    chat.trim(2).await?;
    refused!(world.stream("nothing").fork("new", None).await, NotFound, "nothing");
    refused!(chat.fork("new", 6).await, Invalid, "ends at offset 5");
    refused!(chat.fork("new", 1).await, Trimmed { floor: 2 });
    refused!(chat.fork("chat", None).await, Conflict, "is no fork");
    refused!(world.stream("new").info().await, NotFound);

    world.lose_reply("fork_stream");
    assert_eq!(records(&chat.fork("new", 4).await?).await?, ["2", "3"]);
    refused!(chat.fork("new", 3).await, Conflict, "at offset 4");
    world.writer("parent").1.link("kid", "linked").await?;
    refused!(chat.fork("linked", None).await, Conflict, "before linking");
    let job = world.running("work").await?.id();
    refused!(world.client.job(job).stream().fork("of-job", None).await, Invalid, "job's stream");
    Ok(())
}

async fn forks_keep_their_records_when_the_source_is_trimmed_deleted_and_made_anew(
    world: World,
) -> Test {
    let chat = numbered(&world, 4).await?;
    let first = chat.fork("first", 3).await?;
    first.producer().append("x").await?;
    let second = first.fork("second", None).await?;
    assert_eq!(chat.trim(4).await?.floor, 4);
    world.pass(MINUTE).await?;
    assert_eq!(records(&first).await?, ["0", "1", "2", "x"]);

    chat.delete().await?;
    first.delete().await?;
    refused!(chat.info().await, NotFound);
    chat.producer().append("new").await?;
    world.pass(MINUTE).await?;
    world.restart().await?;
    assert_eq!(records(&second).await?, ["0", "1", "2", "x"]);
    assert_eq!(records(&chat).await?, ["new"]);
    second.trim(2).await?;
    assert_eq!(records(&second).await?, ["2", "x"]);
    Ok(())
}

async fn inherited_links_show_and_a_cascade_from_the_fork_leaves_them_alone(world: World) -> Test {
    let (chat, kid) = with_a_child(&world).await?;
    let fork = chat.fork("again", None).await?;
    assert_eq!(view(&fork).await?, ["open kid", "kid: OPENED", "kid: a", "kid: b", "asked"]);
    assert_eq!(lines(&items(&fork, FollowOptions::last(2)).await?), ["kid: b", "asked"]);

    // The link outlives its record, since its target is still open.
    fork.producer().link("own", "own").await?;
    fork.trim(2).await?;
    assert_eq!(view(&fork).await?, ["kid: OPENED", "kid: a", "kid: b", "open own", "own: OPENED"]);
    assert_eq!(fork.cancel_cascade().await?.streams, 2);
    assert_eq!(kid.info().await?.state, StreamState::Open);
    assert_eq!(chat.info().await?.state, StreamState::Open);
    Ok(())
}

async fn an_inherited_job_runs_once_and_its_output_stays_for_as_long_as_a_fork(
    world: World,
) -> Test {
    let (chat, producer) = world.writer("chat");
    let id = producer.append(JobSpec::new("work", "answer").linked("turn")).await?.jobs[0];
    chat.fork("cancelled", None).await?.cancel_cascade().await?;
    world.stream("cancelled").force_delete().await?;
    let fork = chat.fork("again", None).await?;
    assert_eq!((world.state(id).await?, world.counts().await?.ready), (JobState::Ready, 1));

    let job = world.claim().await?;
    job.output().append("hello").await?;
    world.queue().complete(&job, "done").await?;
    let whole = view(&chat).await?;
    assert!(whole.contains(&"turn: hello".into()));
    chat.delete().await?;
    world.pass(HOUR).await?;
    assert_eq!(view(&fork).await?, whole);
    assert_eq!(world.counts().await?, Default::default());

    fork.delete().await?;
    // An expiry sends no signal, so this asks until it has happened.
    while world.client.job(id).stream().info().await.is_ok() {
        tokio::task::yield_now().await;
    }
    Ok(())
}

async fn a_forced_delete_of_the_source_does_not_override_a_forks_consumer(world: World) -> Test {
    let (chat, producer) = world.writer("chat");
    producer.append(JobSpec::new("work", "answer").linked("turn")).await?;
    let job = world.claim().await?;
    job.output().append("one").await?;
    job.output().append("two").await?;
    world.queue().complete(&job, "done").await?;
    let fork = chat.fork("again", None).await?;
    chat.force_delete().await?;

    let (mut follower, whole) = (fork.follow(), view(&fork).await?);
    let read = whole.iter().position(|line| line == "turn: one").unwrap() + 1;
    take(&mut follower, read).await?;
    let (position, mut consumer) =
        (follower.position().unwrap().clone(), fork.consumer("reader").await?);
    consumer.save(&position).await?;
    fork.trim(1).await?;
    for _ in 0..5 {
        world.pass(SECOND).await?;
    }
    let rest = items(&fork, FollowOptions::after(position)).await?;
    assert_eq!(lines(&rest), whole[read..]);
    Ok(())
}

async fn a_forks_consumer_holds_the_children_that_it_inherited_and_no_others(world: World) -> Test {
    let (chat, kid) = with_a_child(&world).await?;
    let (later, writer) = world.writer("later");
    writer.append("c").await?;
    let fork = chat.fork("first", None).await?;
    fork.producer().append("own").await?;
    let fork = fork.fork("second", None).await?;
    chat.producer().append(Batch::new().link("later", "later").link("kid", "kid")).await?;
    let start = fork.follow().started().await?;
    let mut consumer = fork.consumer("reader").await?;
    consumer.save(&start).await?;
    assert_eq!(consumer.info().await?.lag, 5);

    chat.delete().await?;
    world.stream("first").delete().await?;
    world.pass(MINUTE).await?;
    refused!(kid.delete().await, Blocked, "reader");
    later.delete().await?;
    Ok(())
}

async fn a_position_in_a_fork_outlasts_the_trim_of_an_inherited_child(world: World) -> Test {
    let (chat, kid) = with_a_child(&world).await?;
    let fork = chat.fork("again", None).await?;
    chat.delete().await?;
    kid.producer().append("c").await?;
    let seen = items(&fork, FollowOptions::default()).await?;
    let rest = async |index: usize| -> Test<_> {
        Ok(lines(&items(&fork, FollowOptions::after(seen[index].position.clone())).await?))
    };
    kid.trim(1).await?;
    world.restart().await?;
    assert_eq!(rest(2).await?, ["kid: b", "asked", "kid: c"]);

    fork.trim(2).await?;
    kid.producer().append("d").await?;
    kid.trim(3).await?;
    world.restart().await?;
    assert_eq!(rest(5).await?, ["kid: d"]);
    Ok(())
}

async fn the_feed_has_an_inherited_record_only_under_its_source(world: World) -> Test {
    let fork = numbered(&world, 2).await?.fork("again", None).await?;
    let fed =
        async || world.client.feed_with(FollowOptions::default().no_wait()).try_collect().await;
    fork.producer().append("own").await?;
    let all: Vec<_> = fed().await?;
    assert_eq!(lines(&all), ["0", "1", "own"]);

    // A consumer that is yet to read the source's records holds the source, and not their fork.
    let mut consumer = world.client.feed_consumer("sink", Default::default()).await?;
    consumer.save(&all[0].position).await?;
    assert_eq!(fork.trim(3).await?.floor, 2);
    let rest: Vec<_> = world
        .client
        .feed_with(FollowOptions::after(all[0].position.clone()).no_wait())
        .try_collect()
        .await?;
    assert_eq!(lines(&rest), ["1", "own"]);
    Ok(())
}

contract!(
    a_fork_begins_with_its_sources_records_and_then_the_two_are_apart,
    a_fork_of_a_closed_stream_is_open_and_dedupes_afresh,
    a_fork_that_cannot_be_made_is_refused_with_its_cause,
    forks_keep_their_records_when_the_source_is_trimmed_deleted_and_made_anew,
    inherited_links_show_and_a_cascade_from_the_fork_leaves_them_alone,
    an_inherited_job_runs_once_and_its_output_stays_for_as_long_as_a_fork,
    a_forced_delete_of_the_source_does_not_override_a_forks_consumer,
    a_forks_consumer_holds_the_children_that_it_inherited_and_no_others,
    a_position_in_a_fork_outlasts_the_trim_of_an_inherited_child,
    the_feed_has_an_inherited_record_only_under_its_source,
);
