//! Where a follow starts and ends, and what it costs others.

use anabranch::{Batch, FollowEnd, FollowOptions, Queue};
use futures::future::try_join_all;

use crate::harness::*;

async fn live_followers_and_a_replay_see_one_order(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let follow = |world: &World| {
        let mut follower = world.stream("run").follow();
        tokio::spawn(async move { rest(&mut follower).await })
    };
    let live = [follow(&world), follow(&world.with_new_client())];
    let children = (0..6).map(async |child| {
        let name = format!("child-{child}");
        let (_, producer) = world.with_new_client().writer(&name);
        parent.link(&name, &name).await?;
        for token in 0..40 {
            producer.append(&token).await?;
        }
        parent.join(&name).await?;
        producer.close().await
    });
    try_join_all(children).await?;
    parent.close().await?;

    let replay = view(&run).await?;
    assert_eq!(replay.len(), 6 * 45 + 1);
    for follower in live {
        assert_eq!(follower.await??, replay);
    }
    world.restart().await?;
    assert_eq!(view(&run).await?, replay);
    Ok(())
}

async fn caught_up_is_told_from_finished(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let so_far = || run.follow_with(FollowOptions::default().no_wait());
    refused!(so_far().try_next().await, NotFound);
    producer.append(Batch::from_iter(["a", "b"])).await?;
    let mut follower = so_far();
    assert_eq!((take(&mut follower, 1).await?, follower.end()), (vec!["a".into()], None));
    assert_eq!(follower.next_page().await?.map(|page| lines(&page)), Some(vec!["b".into()]));
    assert!(follower.next_page().await?.is_none());
    assert_eq!(follower.end(), Some(FollowEnd::CaughtUp));

    producer.close().await?;
    let mut follower = so_far();
    rest(&mut follower).await?;
    assert_eq!(follower.end(), Some(FollowEnd::Finished));
    Ok(())
}

async fn a_follow_from_now_keeps_the_open_children_and_their_joins(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let (one, two) = (world.stream("one").producer(), world.stream("two").producer());
    parent.append(Batch::new().link("x", "one").link("y", "two")).await?;
    one.append("before").await?;
    let mut follower = run.follow_with(FollowOptions::now());
    follower.started().await?;

    parent.append(Batch::new().join("x").join("y").complete("done")).await?;
    two.append("b").await?;
    // The follow must go on from its start, and not from a later "now".
    world.restart().await?;
    one.close().await?;
    two.close().await?;
    let done = |name| {
        [
            format!("{name}: close completed"),
            format!("{name}: DONE completed"),
            format!("join {name}"),
        ]
    };
    let expected = [&["y: b".into()][..], &done("x"), &done("y"), &["close completed".into()]];
    assert_eq!(rest(&mut follower).await?, expected.concat());
    Ok(())
}

async fn a_deleted_or_trimmed_root_is_an_error_that_names_the_cause(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("a").await?;
    let mut live = run.follow();
    let after_a = live.try_next().await?.unwrap().position;
    producer.append(Batch::from_iter(["b", "c"])).await?;
    take(&mut live, 2).await?;

    run.trim(2).await?;
    let resume = || run.follow_with(FollowOptions::after(after_a.clone()));
    refused!(resume().try_next().await, Trimmed { floor: 2 });
    assert_eq!(view(&run).await?, ["c"]);

    run.delete().await?;
    refused!(live.try_next().await, Deleted);
    run.producer().append(Batch::from_iter(["x", "y"])).await?;
    refused!(resume().try_next().await, Deleted);
    Ok(())
}

async fn limits_past_the_highest_are_refused_by_name(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("a").await?;
    let limits = |depth, open| FollowOptions::default().max_depth(depth).max_open(open);
    assert_eq!(items(&run, limits(32, 10_000)).await?.len(), 1);
    refused!(run.follow_with(limits(33, 1)).try_next().await, TooLarge, "max_depth");
    refused!(run.follow_with(limits(1, 10_001)).try_next().await, TooLarge, "max_open");
    Ok(())
}

async fn unread_follows_hold_up_nothing_and_later_go_on_without_a_gap(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("first").await?;
    let job = world.running("a").await?;
    let mut unread: Vec<_> = (0..20).map(|_| run.follow()).collect();
    try_join_all(unread.iter_mut().map(|follower| follower.started())).await?;

    for _ in 0..64 {
        producer.append(filler(64 << 10)).await?;
        world.queue().renew(&job).await?;
    }
    producer.close().await?;
    for follower in unread {
        let offsets = follower.map_ok(|item| item.record().unwrap().offset);
        assert!(offsets.try_collect::<Vec<_>>().await?.into_iter().eq(0..66));
    }
    Ok(())
}

contract!(
    live_followers_and_a_replay_see_one_order,
    caught_up_is_told_from_finished,
    a_follow_from_now_keeps_the_open_children_and_their_joins,
    a_deleted_or_trimmed_root_is_an_error_that_names_the_cause,
    limits_past_the_highest_are_refused_by_name,
    unread_follows_hold_up_nothing_and_later_go_on_without_a_gap,
);
