//! Positions that the engine keeps.

use anabranch::{Batch, FollowItem, FollowOptions, StreamHandle};

use crate::harness::*;

async fn three_records(world: &World) -> Test<(StreamHandle, Vec<FollowItem>)> {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from_iter(["a", "b", "c"])).await?;
    let all = items(&run, FollowOptions::default()).await?;
    Ok((run, all))
}

async fn a_consumer_goes_on_from_its_save_after_a_restart(world: World) -> Test {
    let (run, _) = three_records(&world).await?;
    for expected in ["a", "b", "c"] {
        let mut consumer = run.consumer("reader").await?;
        let item = consumer.follow().try_next().await?.unwrap();
        assert_eq!(line(&item), expected);
        consumer.save(&item.position).await?;
        world.restart().await?;
    }
    Ok(())
}

async fn of_two_rivals_only_the_first_saves_and_writes(world: World) -> Test {
    let (run, all) = three_records(&world).await?;
    let (out, producer) = world.writer("out");
    let (mut first, mut second) = (run.consumer("reader").await?, run.consumer("reader").await?);
    first.save_with(&all[0].position, &producer, "first").await?;
    refused!(second.save_with(&all[0].position, &out.producer(), "second").await, Conflict);
    refused!(second.save(&all[1].position).await, Conflict);
    assert_eq!(records(&out).await?, ["first"]);
    Ok(())
}

async fn a_refused_append_saves_nothing(world: World) -> Test {
    let (run, all) = three_records(&world).await?;
    let (_, producer) = world.writer("out");
    let mut consumer = run.consumer("reader").await?;
    let doomed = Batch::from("x").expect_offset(9);
    refused!(consumer.save_with(&all[0].position, &producer, doomed).await, Moved { .. });
    refused!(consumer.save(&"nonsense".into()).await, BadPosition);
    refused!(consumer.info().await, NotFound);
    consumer.save_with(&all[0].position, &producer, "x").await?;
    Ok(())
}

async fn consumers_are_listed_with_their_lag_and_can_be_deleted(world: World) -> Test {
    let (run, all) = three_records(&world).await?;
    run.consumer("slow").await?.save(&all[0].position).await?;
    run.consumer("quick").await?.save(&all[2].position).await?;
    let lags = async |listed: anabranch::Listing<anabranch::ConsumerInfo>| {
        listed.map_ok(|info| format!("{} {}", info.name, info.lag)).try_collect::<Vec<_>>().await
    };
    assert_eq!(lags(world.client.consumers()).await?, ["quick 0", "slow 2"]);
    run.consumer("slow").await?.delete().await?;
    assert_eq!(lags(run.consumers()).await?, ["quick 0"]);
    assert!(run.consumer("slow").await?.position().is_none());
    Ok(())
}

async fn a_consumer_holds_back_trims_and_deletes_of_what_it_has_open(world: World) -> Test {
    let (child, _) = three_records(&world).await?;
    let (root, parent) = world.writer("root");
    parent.link("kid", &child).await?;
    let after_a = items(&root, FollowOptions::default()).await?.remove(2).position;
    root.consumer("reader").await?.save(&after_a).await?;

    let trimmed = child.trim(3).await?;
    assert_eq!(trimmed.floor, 1);
    assert!(trimmed.stopped_by.unwrap().contains("reader"));
    refused!(child.delete().await, Blocked, "reader");
    refused!(root.delete().await, Blocked, "reader");
    assert_eq!(child.force_trim(3).await?.floor, 3);
    root.force_delete().await?;
    Ok(())
}

async fn a_closed_root_stays_while_its_consumer_still_reads_below_it(world: World) -> Test {
    let ((run, parent), (child, writer)) = (world.writer("run"), world.writer("child"));
    parent.append(Batch::new().link("child", &child).complete("done")).await?;
    writer.append("first").await?;
    let read = items(&run, FollowOptions::default()).await?;
    run.consumer("reader").await?.save(&read.last().unwrap().position).await?;
    writer.append("unread").await?;
    refused!(run.delete().await, Blocked, "reader");
    assert_eq!(run.consumer("reader").await?.info().await?.lag, 1);
    Ok(())
}

contract!(
    a_closed_root_stays_while_its_consumer_still_reads_below_it,
    a_consumer_goes_on_from_its_save_after_a_restart,
    of_two_rivals_only_the_first_saves_and_writes,
    a_refused_append_saves_nothing,
    consumers_are_listed_with_their_lag_and_can_be_deleted,
    a_consumer_holds_back_trims_and_deletes_of_what_it_has_open,
);
