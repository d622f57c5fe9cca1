//! What OPEN and JOIN do to the merged view.

use anabranch::{Batch, FollowOptions, StreamLink};

use crate::harness::*;

async fn a_join_holds_back_the_parent_until_the_child_closes(world: World) -> Test {
    let ((run, parent), (_, child)) = (world.writer("run"), world.writer("child"));
    parent.append(Batch::new().link("kid", "child").join("kid").with("after")).await?;
    child.append("a").await?;
    assert_eq!(view(&run).await?, ["open kid", "kid: OPENED", "kid: a"]);
    child.close().await?;
    let end = ["kid: close completed", "kid: DONE completed", "join kid", "after"];
    assert_eq!(view(&run).await?[3..], end);
    Ok(())
}

async fn streams_interleave_in_commit_order(world: World) -> Test {
    let (run, parent) = world.writer("run/events/activity");
    parent.append(Batch::new().link("x", "one").link("y", "two")).await?;
    for (stream, text) in [("two", "1"), ("one", "2"), ("run/events/activity", "3"), ("two", "4")] {
        world.stream(stream).producer().append(text).await?;
    }
    assert_eq!(view(&run).await?[4..], ["y: 1", "x: 2", "3", "y: 4"]);
    Ok(())
}

async fn a_link_creates_its_target_empty_and_copies_nothing(world: World) -> Test {
    let (run, parent) = world.writer("run");
    parent.link("kid", "child").await?;
    assert_eq!(world.stream("child").info().await?.next, 0);
    world.stream("child").producer().append("a").await?;
    assert_eq!(records(&run).await?, ["open kid"]);
    Ok(())
}

async fn a_link_starts_at_its_offset_or_at_the_oldest_retained(world: World) -> Test {
    let (child, producer) = world.writer("child");
    producer.append(Batch::from_iter(["a", "b", "c"])).await?;
    child.trim(1).await?;
    let link = StreamLink::new("kid".parse()?, child.name().clone());
    world.stream("oldest").producer().append(link.clone()).await?;
    world.stream("from").producer().append(link.starting_at(2)).await?;
    assert_eq!(view(&world.stream("oldest")).await?[2..], ["kid: b", "kid: c"]);
    assert_eq!(view(&world.stream("from")).await?[2..], ["kid: c"]);
    Ok(())
}

async fn a_second_turn_goes_on_where_the_first_was_joined(world: World) -> Test {
    let ((run, parent), (child, agent)) = (world.writer("run"), world.writer("child"));
    for (turn, text) in [(1, "a"), (2, "b")] {
        parent.link("kid", &child).await?;
        agent.append(text).await?;
        assert_eq!(parent.join_at_end("kid", &child).await?, turn);
    }
    let turn = |text| ["open kid", "kid: OPENED", text, "kid: DONE", "join kid"];
    assert_eq!(view(&run).await?, [turn("kid: a"), turn("kid: b")].concat());
    Ok(())
}

async fn links_are_skipped_for_depth_cycle_open_and_limit(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let links =
        Batch::new().link("self", "run").link("a", "one").link("twin", "one").link("b", "two");
    parent.append(links.join("b")).await?;
    world.stream("one").producer().link("deep", "three").await?;
    let seen = lines(&items(&run, FollowOptions::default().max_depth(1).max_open(1)).await?);
    let expected = [
        ["open self", "self: SKIPPED cycle"].as_slice(),
        &["open a", "a: OPENED"],
        &["open twin", "twin: SKIPPED open"],
        &["open b", "b: SKIPPED limit", "join b"],
        &["a: open deep", "a/deep: SKIPPED depth"],
    ];
    assert_eq!(seen, expected.concat());
    Ok(())
}

async fn a_deleted_or_trimmed_child_is_unavailable_and_the_view_goes_on(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let links = Batch::new().link("x", "deleted").link("y", "trimmed");
    parent.append(links.join("x").join("y").with("after")).await?;
    world.stream("trimmed").producer().append(Batch::from_iter(["a", "b"]).complete("")).await?;
    world.stream("trimmed").trim(1).await?;
    world.stream("deleted").delete().await?;
    world.stream("deleted").producer().append("a newcomer").await?;

    let (linked, own): (Vec<_>, Vec<_>) =
        view(&run).await?.into_iter().partition(|line| line.contains(':'));
    assert_eq!(own, ["open x", "open y", "join x", "join y", "after"]);
    let linked: Vec<_> = linked.iter().filter(|line| !line.ends_with("OPENED")).collect();
    let lost = ["x: UNAVAILABLE deleted", "y: UNAVAILABLE trimmed"];
    let retained = ["y: OPENED resumed", "y: b", "y: close completed", "y: DONE completed"];
    assert_eq!(linked, [&lost[..], &retained].concat());
    Ok(())
}

contract!(
    a_join_holds_back_the_parent_until_the_child_closes,
    streams_interleave_in_commit_order,
    a_link_creates_its_target_empty_and_copies_nothing,
    a_link_starts_at_its_offset_or_at_the_oldest_retained,
    a_second_turn_goes_on_where_the_first_was_joined,
    links_are_skipped_for_depth_cycle_open_and_limit,
    a_deleted_or_trimmed_child_is_unavailable_and_the_view_goes_on,
);
