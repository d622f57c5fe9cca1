//! With default settings, a view is whole however wide, deep or long its tree is.

use anabranch::{Batch, FollowEnd, FollowOptions, JobOptions, NewJob, Queue, StreamLink};

use super::options;
use crate::harness::*;

fn linked_data(lines: &[String]) -> Vec<&str> {
    lines.iter().filter_map(|line| Some(line.split_once(": data ")?.1)).collect()
}

fn linked_job(payload: &str, options: JobOptions) -> Test<NewJob> {
    let (queue, link) = ("work".parse()?, Some("job".parse()?));
    Ok(NewJob { queue, payload: anabranch::Data::text(payload), link, options })
}

async fn all_children_of_a_wide_tree_show_and_its_positions_stay_small(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let name = |child: u64| format!("{child}-{}", "long".repeat(50));
    parent
        .append((0..200).fold(Batch::new(), |batch, child| batch.link(name(child), name(child))))
        .await?;
    let close = |child| {
        let batch = Batch::from(format!("data {child}").as_str()).complete("done");
        world.stream(&name(child)).producer().append(batch)
    };
    futures::future::try_join_all((0..200).map(close)).await?;
    parent.close().await?;

    let all = items(&run, FollowOptions::default()).await?;
    let mut seen: Vec<u64> = linked_data(&lines(&all)).iter().flat_map(|it| it.parse()).collect();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..200));
    assert!(all.iter().all(|item| item.position.to_string().len() <= 200));

    world.restart().await?;
    for index in [0, 399, 400, 777] {
        let rest = items(&run, FollowOptions::after(all[index].position.clone())).await?;
        assert_eq!(lines(&rest), lines(&all[index + 1..]));
    }
    Ok(())
}

async fn a_chain_is_followed_thirty_two_levels_down(world: World) -> Test {
    for level in 0..34 {
        world.writer(&format!("level-{level}")).1.link("d", format!("level-{}", level + 1)).await?;
    }
    let all = items(&world.stream("level-0"), FollowOptions::default()).await?;
    let skipped = all.iter().filter(|item| line(item).contains("SKIPPED"));
    assert_eq!(skipped.map(|item| item.place.depth()).collect::<Vec<_>>(), [33]);
    Ok(())
}

async fn streams_that_are_linked_in_turn_give_each_record_once(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let agents: Vec<_> = (0..40).map(|agent| world.writer(&format!("agent-{agent}"))).collect();
    for (turn, (stream, agent)) in (0..100).zip(agents.iter().cycle()) {
        let end = agent.append(format!("data {turn}").as_str()).await?.next;
        parent.append(Batch::new().link("turn", stream).join_until("turn", end)).await?;
    }
    let seen = view(&run).await?;
    assert_eq!(linked_data(&seen), numbers(0..100));
    Ok(())
}

async fn finished_unique_jobs_that_are_linked_again_repeat_nothing(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let job =
        |number: u64| linked_job("", options(|job| job.unique = number.to_string().parse().ok()));
    for number in 0..40 {
        parent.append(job(number)?).await?;
        let claimed = world.claim().await?;
        claimed.output().append(format!("data {number}").as_str()).await?;
        world.queue().complete(&claimed, "done").await?;
    }
    for number in 0..40 {
        parent.append(job(number)?).await?;
    }
    assert_eq!(linked_data(&view(&run).await?), numbers(0..40));
    Ok(())
}

async fn a_child_stays_after_the_root_for_as_long_as_its_job_is_open(world: World) -> Test {
    let ((run, parent), (_, child)) = (world.writer("run"), world.writer("child"));
    parent.append(Batch::new().link("kid", "child").complete("done")).await?;
    child.append(linked_job("slow", JobOptions::default())?).await?;
    world.pass(HOUR).await?;
    world.queue().complete(&world.claim().await?, "done").await?;
    child.append(Batch::from("data answer").complete("done")).await?;

    let mut follower = run.follow();
    let seen = rest(&mut follower).await?;
    assert_eq!((linked_data(&seen), follower.end()), (vec!["answer"], Some(FollowEnd::Finished)));
    assert!(!seen.iter().any(|line| line.contains("UNAVAILABLE")), "{seen:?}");
    Ok(())
}

async fn joins_that_were_written_together_wait_together(world: World) -> Test {
    let (run, parent) = world.writer("run");
    let links =
        (0..50).fold(Batch::new(), |batch, it| batch.link(it.to_string(), format!("dead-{it}")));
    parent
        .append((0..50).fold(links, |batch, it| batch.join(it.to_string())).with("after"))
        .await?;
    world.pass(59 * SECOND).await?;
    assert_eq!(view(&run).await?.len(), 100);
    world.pass(2 * SECOND).await?;
    assert_eq!(view(&run).await?.last().unwrap(), "after");
    Ok(())
}

async fn a_lag_and_a_hold_reach_the_children_that_a_consumer_has_yet_to_open(world: World) -> Test {
    let (run, parent) = world.writer("run");
    parent.append("first").await?;
    let mut consumer = run.consumer("reader").await?;
    consumer.save(&items(&run, FollowOptions::default()).await?[0].position).await?;
    parent.link("kid", "child").await?;
    let ((child, writer), (grandchild, below)) =
        (world.writer("child"), world.writer("grandchild"));
    writer.append(Batch::from_iter(["a"; 498]).link("deep", &grandchild).complete("done")).await?;
    assert_eq!(consumer.info().await?.lag, 501);
    below.append(Batch::from("b").complete("done")).await?;
    assert_eq!(consumer.info().await?.lag, 503);

    refused!(grandchild.delete().await, Blocked, "reader");
    assert_eq!(child.trim(100).await?.floor, 0);
    child.set_max_age(Some(MINUTE)).await?;
    world.pass(HOUR).await?;
    let rest: Vec<_> =
        consumer.follow_with(FollowOptions::default().no_wait()).try_collect().await?;
    assert_eq!(rest.iter().filter(|item| item.record().is_some()).count(), 503);

    consumer.save(&rest.last().unwrap().position).await?;
    assert_eq!(consumer.info().await?.lag, 0);
    world.pass(HOUR).await?;
    refused!(child.info().await, NotFound);
    grandchild.delete().await?;
    Ok(())
}

async fn a_later_link_holds_only_what_a_consumer_has_not_read(world: World) -> Test {
    let ((run, parent), (child, agent)) = (world.writer("run"), world.writer("child"));
    agent.append(Batch::from_iter(["a", "b", "c"])).await?;
    parent.append(Batch::new().link("turn", &child).join_until("turn", 2)).await?;
    let link = StreamLink::new("turn".parse()?, child.name().clone());
    let read = items(&run, FollowOptions::default()).await?;
    let mut consumer = run.consumer("reader").await?;
    consumer.save(&read.last().unwrap().position).await?;
    agent.append("d").await?;
    parent.append(link).await?;
    assert_eq!(consumer.info().await?.lag, 2);
    assert_eq!(child.trim(4).await?.floor, 3);
    Ok(())
}

async fn a_consumer_whose_place_was_trimmed_by_force_says_so(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from_iter(["a", "b", "c"])).await?;
    let mut consumer = run.consumer("reader").await?;
    consumer.save(&items(&run, FollowOptions::default()).await?[0].position).await?;
    assert!(!consumer.info().await?.trimmed);
    run.force_trim(2).await?;
    let info = consumer.info().await?;
    assert_eq!((info.trimmed, info.lag), (true, 0));
    Ok(())
}

contract!(
    all_children_of_a_wide_tree_show_and_its_positions_stay_small,
    a_chain_is_followed_thirty_two_levels_down,
    streams_that_are_linked_in_turn_give_each_record_once,
    finished_unique_jobs_that_are_linked_again_repeat_nothing,
    a_child_stays_after_the_root_for_as_long_as_its_job_is_open,
    joins_that_were_written_together_wait_together,
    a_lag_and_a_hold_reach_the_children_that_a_consumer_has_yet_to_open,
    a_later_link_holds_only_what_a_consumer_has_not_read,
    a_consumer_whose_place_was_trimmed_by_force_says_so,
);
