//! A trim or a delete hides no live stream, and spoils no position that is past it.

use anabranch::{Batch, FollowItem, FollowOptions, JobSpec, Queue, StreamHandle, StreamState};

use crate::harness::*;

async fn all(stream: &StreamHandle) -> Test<Vec<FollowItem>> {
    items(stream, FollowOptions::default()).await
}

async fn rest_after(stream: &StreamHandle, item: &FollowItem) -> Test<Vec<String>> {
    Ok(lines(&items(stream, FollowOptions::after(item.position.clone())).await?))
}

async fn a_live_child_outlives_the_trim_of_its_link(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let links = Batch::new().link("live", "live").link("over", "over").link("between", "between");
    parent.append(links.with("kept")).await?;
    world.writer("live").1.append("a").await?;
    world.writer("over").1.append(Batch::from("b").complete("done")).await?;
    world.writer("between").1.append(Batch::new().link("deep", "deep").complete("done")).await?;
    run.trim(3).await?;
    world.restart().await?;
    parent.append("more").await?;
    run.trim(4).await?;

    let expected = [
        ["live: OPENED", "between: OPENED", "live: a"].as_slice(),
        &["between: open deep", "between/deep: OPENED"],
        &["between: close completed", "between: DONE completed", "more"],
    ];
    let seen = all(&run).await?;
    assert_eq!(lines(&seen), expected.concat());
    assert_eq!(rest_after(&run, &seen[0]).await?, lines(&seen[1..]));

    assert_eq!(run.cancel_cascade().await?.streams, 3);
    for name in ["live", "deep"] {
        assert_eq!(world.stream(name).info().await?.state, StreamState::Cancelled);
    }
    Ok(())
}

async fn a_kept_link_goes_with_the_next_trim_once_its_child_has_closed(world: World) -> Test {
    let (run, parent) = world.writer("run");
    parent.append(Batch::new().link("kid", "child").with("a").with("b")).await?;
    run.trim(1).await?;
    world.writer("child").1.close().await?;
    assert_eq!(
        view(&run).await?,
        ["kid: OPENED", "a", "b", "kid: close completed", "kid: DONE completed"]
    );
    run.trim(2).await?;
    assert_eq!(view(&run).await?, ["b"]);
    Ok(())
}

async fn a_trimmed_child_is_reported_and_goes_on_with_its_own_live_children(world: World) -> Test {
    let ((run, parent), (child, writer)) = (world.writer("run"), world.writer("child"));
    parent.append(Batch::new().link("kid", &child).join("kid")).await?;
    writer.append(Batch::from("a").link("deep", "deep").with("b").complete("done")).await?;
    world.writer("deep").1.append("c").await?;
    child.trim(2).await?;
    let expected = [
        ["open kid", "kid: OPENED", "kid: UNAVAILABLE trimmed", "kid/deep: OPENED"].as_slice(),
        &["kid: OPENED resumed", "kid: b", "kid: close completed", "kid: DONE completed"],
        &["join kid", "kid/deep: c"],
    ];
    assert_eq!(view(&run).await?, expected.concat());
    Ok(())
}

async fn a_position_in_a_plain_stream_resumes_after_a_trim_up_to_it(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from_iter(numbers(0..400).iter().map(String::as_str))).await?;
    let seen = all(&run).await?;
    run.trim(250).await?;
    assert_eq!(rest_after(&run, &seen[249]).await?, numbers(250..400));
    assert_eq!(rest_after(&run, &seen[300]).await?, numbers(301..400));
    let behind = FollowOptions::after(seen[248].position.clone());
    refused!(run.follow_with(behind).try_next().await, Trimmed { floor: 250 });
    Ok(())
}

async fn every_position_of_a_tree_resumes_once_all_before_it_is_gone(world: World) -> Test {
    let script = [
        ("run", Batch::from("r1").link("x", "one").link("y", "two").join("x").with("r2")),
        ("one", Batch::from("a1").link("z", "three").with("a2")),
        ("two", Batch::from_iter(["b1", "b2"])),
        ("three", Batch::from("c1").complete("three")),
        ("one", Batch::new().join("z").complete("one")),
        ("two", Batch::from("b3")),
        ("run", Batch::from("r3").join("y").with("r4")),
        ("two", Batch::from("b4").complete("two")),
    ];
    for (stream, batch) in script {
        world.stream(stream).producer().append(batch).await?;
    }
    let run = world.stream("run");
    let seen = all(&run).await?;
    for (index, item) in seen.iter().enumerate() {
        let stream = world.client.stream(item.place.stream.clone())?;
        match item.record() {
            Some(record) => drop(stream.trim(record.offset + 1).await?),
            None if line(item).contains("DONE") => stream.delete().await?,
            None => {}
        }
        if index % 8 == 0 {
            world.restart().await?;
        }
        for (later, item) in seen.iter().enumerate().skip(index).step_by(3) {
            assert_eq!(
                rest_after(&run, item).await?,
                lines(&seen[later + 1..]),
                "{index}, {later}"
            );
        }
    }
    Ok(())
}

async fn a_position_past_a_job_resumes_once_the_job_is_gone(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let job = |name| JobSpec::new("work", name).linked(name);
    let ack = parent.append(Batch::from(job("deleted")).with(job("trimmed")).with("a")).await?;
    for _ in 0..2 {
        world.queue().complete(&world.claim().await?, "done").await?;
    }
    parent.append(Batch::from_iter(["b", "c", "d"])).await?;
    let seen = all(&run).await?;
    let at_b = &seen[seen.len() - 3];

    world.client.job(ack.jobs[0]).stream().delete().await?;
    assert_eq!(rest_after(&run, at_b).await?, ["c", "d"]);
    run.trim(2).await?;
    world.pass(SECOND).await?;
    refused!(world.client.job(ack.jobs[1]).stream().info().await, NotFound);
    assert_eq!(rest_after(&run, at_b).await?, ["c", "d"]);
    Ok(())
}

async fn a_position_before_all_that_was_dropped_resumes_and_is_told(world: World) -> Test {
    let (run, parent) = world.writer("run");
    parent.append(Batch::new().link("x", "one").link("y", "two").with("a").with("b")).await?;
    world.writer("one").1.append("late").await?;
    let seen = all(&run).await?;
    world.stream("one").delete().await?;
    assert_eq!(rest_after(&run, &seen[4]).await?, ["x: UNAVAILABLE deleted", "b"]);
    Ok(())
}

async fn a_stream_whose_parent_was_deleted_is_still_known_to_the_view(world: World) -> Test {
    let ((run, parent), (deep, writer)) = (world.writer("run"), world.writer("deep"));
    parent.link("kid", "child").await?;
    world.writer("child").1.append(Batch::new().link("deep", &deep).complete("done")).await?;
    let start = all(&run).await?.pop().unwrap();
    world.stream("child").delete().await?;
    writer.append(Batch::from_iter(["a", "b", "c"])).await?;
    let seen = items(&run, FollowOptions::after(start.position)).await?;
    deep.trim(2).await?;
    assert_eq!(rest_after(&run, &seen[1]).await?, ["kid/deep: c"]);
    Ok(())
}

async fn a_live_follower_that_meets_a_delete_can_still_resume(world: World) -> Test {
    let ((run, parent), (child, writer)) = (world.writer("run"), world.writer("child"));
    parent.append(Batch::new().link("kid", &child).link("other", "other")).await?;
    writer.append("a").await?;
    let mut live = run.follow();
    take(&mut live, 5).await?;
    let before = live.position().unwrap().clone();
    child.delete().await?;
    parent.append(Batch::from_iter(["b", "c"])).await?;
    let after: Vec<_> = (&mut live).take(3).try_collect().await?;
    assert_eq!(lines(&after), ["kid: UNAVAILABLE deleted", "b", "c"]);

    world.restart().await?;
    assert_eq!(lines(&items(&run, FollowOptions::after(before)).await?), lines(&after));
    for (index, item) in after.iter().enumerate() {
        assert_eq!(rest_after(&run, item).await?, lines(&after[index + 1..]));
    }
    Ok(())
}

async fn an_age_limit_spoils_no_position_that_keeps_up(world: World) -> Test {
    let (run, parent) = world.writer("run");
    world.client.set_max_age(Some(MINUTE)).await?;
    parent.append("first").await?;
    let mut last = all(&run).await?.remove(0);
    for turn in 0..4 {
        let child = format!("child-{turn}");
        parent.append(Batch::new().link("kid", &child).join("kid").with("after")).await?;
        world.writer(&child).1.append(Batch::from("a").complete("done")).await?;
        let mut seen = items(&run, FollowOptions::after(last.position.clone())).await?;
        assert_eq!(seen.len(), 7 + usize::from(turn > 0), "{:?}", lines(&seen));
        last = seen.swap_remove(seen.len() - 2);
        world.pass(50 * SECOND).await?;
    }
    refused!(world.stream("child-0").info().await, NotFound);
    assert!(run.info().await?.floor > 0);
    Ok(())
}

contract!(
    a_live_child_outlives_the_trim_of_its_link,
    a_kept_link_goes_with_the_next_trim_once_its_child_has_closed,
    a_trimmed_child_is_reported_and_goes_on_with_its_own_live_children,
    a_position_in_a_plain_stream_resumes_after_a_trim_up_to_it,
    every_position_of_a_tree_resumes_once_all_before_it_is_gone,
    a_position_past_a_job_resumes_once_the_job_is_gone,
    a_position_before_all_that_was_dropped_resumes_and_is_told,
    a_stream_whose_parent_was_deleted_is_still_known_to_the_view,
    a_live_follower_that_meets_a_delete_can_still_resume,
    an_age_limit_spoils_no_position_that_keeps_up,
);
