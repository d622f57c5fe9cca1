//! Resuming a follow.

use anabranch::{Batch, FollowItem, FollowOptions, FollowPosition};

use crate::harness::*;

/// Three levels, with batches of several records and JOINs that wait.
async fn write_tree(world: &World) -> Test<Vec<FollowItem>> {
    let script = [
        ("run", Batch::from("r1").link("x", "one").link("y", "two").join("x").with("r2")),
        ("one", Batch::from("a1").link("z", "three").with("a2")),
        ("two", Batch::from_iter(["b1", "b2"])),
        ("three", Batch::from_iter(["c1", "c2"]).link("loop", "run")),
        ("one", Batch::new().join("z").complete("one")),
        ("three", Batch::from("c3").fail("three")),
        ("run", Batch::new().join_until("y", 2).link("y", "two").join("y").complete("run")),
        ("two", Batch::from("b3").complete("two")),
    ];
    for (stream, batch) in script {
        world.stream(stream).producer().append(batch).await?;
    }
    items(&world.stream("run"), FollowOptions::default()).await
}

fn after(text: &str) -> FollowOptions {
    FollowOptions::after(FollowPosition::from(text))
}

async fn a_resume_after_any_item_gives_exactly_the_rest(world: World) -> Test {
    let all = write_tree(&world).await?;
    assert!(lines(&all).contains(&"x/z: c3".into()));
    for _before_and_after_a_restart in 0..2 {
        for (index, item) in all.iter().enumerate() {
            let resumed = items(&world.stream("run"), after(&item.position.to_string())).await?;
            let content = |item: &FollowItem| (item.place.clone(), item.event.clone());
            assert!(
                resumed.iter().map(content).eq(all[index + 1..].iter().map(content)),
                "{index}"
            );
        }
        world.restart().await?;
    }
    Ok(())
}

async fn a_follower_that_takes_one_item_each_time_sees_the_whole_view(world: World) -> Test {
    let all = write_tree(&world).await?;
    let (mut seen, mut options) = (Vec::new(), FollowOptions::default());
    loop {
        let mut follower = world.stream("run").follow_with(options);
        let Some(item) = follower.try_next().await? else { break };
        seen.push(line(&item));
        options = FollowOptions::after(follower.position().unwrap().clone());
    }
    assert_eq!(seen, lines(&all));
    Ok(())
}

async fn a_position_is_url_safe_and_does_not_grow_with_the_history(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let mut sizes = Vec::new();
    for child in 0..400 {
        let name = format!("child-{child}");
        parent.link("kid", &name);
        world.stream(&name).producer().close();
        parent.join("kid");
        if child % 200 == 199 {
            parent.flush().await?;
            let position = items(&run, FollowOptions::default()).await?.pop().unwrap().position;
            let text = position.to_string();
            assert!(text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)), "{text}");
            sizes.push(text.len());
        }
    }
    // Its numbers may take another byte each.
    assert!(sizes[1] < sizes[0] * 3 / 2, "{sizes:?}");
    Ok(())
}

async fn a_damaged_or_foreign_position_is_refused(world: World) -> Test {
    let good = write_tree(&world).await?.pop().unwrap().position.to_string();
    let run = world.stream("run");
    let middle = good.len() / 2;
    let other = if &good[middle..=middle] == "A" { "B" } else { "A" };
    let flipped = format!("{}{other}{}", &good[..middle], &good[middle + 1..]);
    let foreign = write_tree(&World::new(Way::Memory).await?).await?.pop().unwrap().position;
    for bad in ["", "nonsense!", &good[..middle], &flipped, &foreign.to_string()] {
        refused!(run.follow_with(after(bad)).try_next().await, BadPosition, "position");
    }

    let elsewhere = world.client.namespace("tenant")?.stream("run")?;
    elsewhere.producer().append("a").await?;
    refused!(elsewhere.follow_with(after(&good)).try_next().await, BadPosition);
    refused!(world.stream("one").follow_with(after(&good)).try_next().await, BadPosition);
    Ok(())
}

async fn a_position_keeps_its_limits_unless_a_resume_states_others(world: World) -> Test {
    write_tree(&world).await?;
    let run = world.stream("run");
    let shallow = items(&run, FollowOptions::default().max_depth(1)).await?;
    let resume = FollowOptions::after(shallow[0].position.clone());
    assert_eq!(lines(&items(&run, resume.clone()).await?), lines(&shallow[1..]));

    let whole = items(&run, FollowOptions::default()).await?;
    let wider = items(&run, resume.max_depth(32)).await?;
    assert_eq!(lines(&wider), lines(&whole[1..]));

    let skipped = shallow.iter().position(|item| line(item) == "x/z: SKIPPED depth").unwrap();
    let late =
        items(&run, FollowOptions::after(shallow[skipped].position.clone()).max_depth(32)).await?;
    assert_eq!(lines(&late), lines(&shallow[skipped + 1..]));
    world.restart().await?;
    let again = items(&run, FollowOptions::after(late[2].position.clone())).await?;
    assert_eq!(lines(&again), lines(&late[3..]));
    Ok(())
}

async fn a_position_inside_a_page_says_so_if_a_delete_changed_its_items(world: World) -> Test {
    let all = write_tree(&world).await?;
    let inside = all.iter().find(|item| line(item) == "x/z: c1").unwrap().position.clone();
    assert!(inside.mark().is_some());
    world.stream("two").delete().await?;
    let mut resumed = world.stream("run").follow_with(FollowOptions::after(inside));
    refused!(resumed.try_next().await, BadPosition);
    Ok(())
}

contract!(
    a_resume_after_any_item_gives_exactly_the_rest,
    a_follower_that_takes_one_item_each_time_sees_the_whole_view,
    a_position_is_url_safe_and_does_not_grow_with_the_history,
    a_damaged_or_foreign_position_is_refused,
    a_position_keeps_its_limits_unless_a_resume_states_others,
    a_position_inside_a_page_says_so_if_a_delete_changed_its_items,
);
