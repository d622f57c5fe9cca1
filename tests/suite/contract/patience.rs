//! How long a follower waits for a silent stream.

use std::time::Duration;

use anabranch::{Batch, FollowEnd, Follower, StreamLink};

use crate::harness::*;

const GIVEN_UP: [&str; 3] = ["kid: UNAVAILABLE stalled", "join kid", "after"];

/// A live follower that has come to a JOIN whose child wrote once.
async fn waiting_at_a_join(world: &World, patience: Option<Duration>) -> Test<Follower> {
    let (run, parent) = world.writer("run");
    let link = StreamLink { patience, ..StreamLink::new("kid".parse()?, "child".parse()?) };
    parent.append(Batch::from(link).join("kid").with("after")).await?;
    world.stream("child").producer().append("a").await?;
    let mut follower = run.follow();
    assert_eq!(take(&mut follower, 3).await?, ["open kid", "kid: OPENED", "kid: a"]);
    Ok(follower)
}

/// Shows that the JOIN still waits: the child's next record comes before any report.
async fn assert_still_waiting(world: &World, follower: &mut Follower) -> Test {
    world.stream("child").producer().append("alive").await?;
    assert_eq!(take(follower, 1).await?, ["kid: alive"]);
    Ok(())
}

async fn a_join_gives_up_at_the_same_item_live_and_on_replay(world: World) -> Test {
    let mut follower = waiting_at_a_join(&world, None).await?;
    world.clock.advance(59 * SECOND);
    assert_still_waiting(&world, &mut follower).await?;
    world.clock.advance(61 * SECOND);
    assert_eq!(take(&mut follower, 3).await?, GIVEN_UP);

    world.restart().await?;
    world.stream("child").producer().append("back").await?;
    let resumed = ["kid: OPENED resumed", "kid: back"];
    assert_eq!(take(&mut follower, 2).await?, resumed);
    assert_eq!(view(&world.stream("run")).await?[4..], [&GIVEN_UP[..], &resumed].concat());
    Ok(())
}

async fn a_child_that_never_wrote_is_not_found(world: World) -> Test {
    let (run, parent) = world.writer("run");
    parent.append(Batch::new().link("kid", "child").join("kid")).await?;
    world.clock.advance(61 * SECOND);
    assert_eq!(take(&mut run.follow(), 4).await?[2..], ["kid: UNAVAILABLE not_found", "join kid"]);
    Ok(())
}

async fn neither_an_outage_nor_the_wall_clock_uses_up_patience(world: World) -> Test {
    let mut follower = waiting_at_a_join(&world, None).await?;
    world.clock.jump_wall(HOUR);
    assert_still_waiting(&world, &mut follower).await?;
    world.stop().await;
    world.clock.advance(HOUR);
    world.start().await?;
    assert_still_waiting(&world, &mut follower).await
}

async fn a_links_own_patience_replaces_the_default(world: World) -> Test {
    let mut follower = waiting_at_a_join(&world, Some(SECOND)).await?;
    world.clock.advance(2 * SECOND);
    assert_eq!(take(&mut follower, 3).await?, GIVEN_UP);
    Ok(())
}

async fn a_patience_of_zero_waits_for_ever(world: World) -> Test {
    let mut follower = waiting_at_a_join(&world, Some(Duration::ZERO)).await?;
    world.clock.advance(1_000 * HOUR);
    assert_still_waiting(&world, &mut follower).await
}

async fn a_follow_outlasts_its_root_until_open_children_fall_silent(world: World) -> Test {
    let (run, parent) = world.writer("run");
    world.stream("child").producer().append("a").await?;
    parent.append(Batch::new().link("kid", "child").complete("done")).await?;
    let mut follower = run.follow();
    assert_eq!(take(&mut follower, 4).await?[3], "close completed");
    world.clock.advance(9 * MINUTE);
    assert_still_waiting(&world, &mut follower).await?;
    world.clock.advance(11 * MINUTE);
    assert_eq!(rest(&mut follower).await?, ["kid: UNAVAILABLE stalled"]);
    assert_eq!(follower.end(), Some(FollowEnd::Finished));
    Ok(())
}

contract!(
    a_join_gives_up_at_the_same_item_live_and_on_replay,
    a_child_that_never_wrote_is_not_found,
    neither_an_outage_nor_the_wall_clock_uses_up_patience,
    a_links_own_patience_replaces_the_default,
    a_patience_of_zero_waits_for_ever,
    a_follow_outlasts_its_root_until_open_children_fall_silent,
);
