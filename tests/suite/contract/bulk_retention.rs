//! Age limits, and deletes of a workflow, a prefix or a namespace.

use std::time::Duration;

use anabranch::{Batch, Client, Queue, Scope};

use crate::harness::*;

async fn retained(client: &Client) -> Test<Vec<String>> {
    let shown =
        |info: anabranch::StreamInfo| format!("{} {}..{}", info.stream, info.floor, info.next);
    Ok(client.streams("").map_ok(shown).try_collect().await?)
}

async fn a_delete_takes_its_workflow_prefix_or_namespace_and_nothing_else(world: World) -> Test {
    let (client, other) = (&world.client, &world.client.namespace("other")?);
    for name in ["a", "a/log", "a/log/step", "a%2Fb", "ab", "b"] {
        world.stream(name).producer().append("x").await?;
    }
    other.stream("a")?.producer().append("x").await?;
    assert_eq!(client.delete_all(Scope::Workflow("a".parse()?)).await?.streams, 3);
    assert_eq!(client.delete_all(Scope::Prefix("a/".parse()?)).await?.streams, 1);
    assert_eq!(retained(client).await?, ["ab/events 0..1", "b/events 0..1"]);
    assert_eq!(client.delete_all(Scope::Namespace).await?.streams, 2);
    world.restart().await?;
    assert!(retained(client).await?.is_empty());
    assert_eq!(retained(other).await?, ["a/events 0..1"]);
    Ok(())
}

async fn a_delete_of_many_keeps_what_is_needed_and_says_why_unless_forced(world: World) -> Test {
    world.stream("idle").producer().append("x").await?;
    world.stream("busy").producer().enqueue("work", "owned").await?;
    let running = world.claim().await?;
    world.queue().enqueue("plain").await?;
    let done = world.client.delete_all(Scope::Namespace).await?;
    assert_eq!((done.streams, done.kept), (1, 2));
    assert!(done.stopped_by[0].contains(&running.id().to_string()), "{done:?}");
    assert_eq!(world.counts().await?.unfinished(), 2);

    assert_eq!(world.client.force_delete_all(Scope::Namespace).await?.kept, 0);
    refused!(world.queue().complete(&running, ()).await, LeaseLost | NotFound);
    assert!(retained(&world.client).await?.is_empty());
    assert_eq!(world.client.queues().count().await, 0);
    Ok(())
}

async fn a_delete_of_many_whose_reply_is_lost_spares_what_is_created_next(world: World) -> Test {
    world.stream("run-1").producer().append("old").await?;
    world.lose_reply_and("delete_all", async |world| {
        Ok(world.stream("run-2").producer().append("new").await.map(drop)?)
    });
    refused!(world.client.delete_all(Scope::Prefix("run-".parse()?)).await, Indeterminate);
    assert_eq!(retained(&world.client).await?, ["run-2/events 0..1"]);
    Ok(())
}

async fn an_age_limit_drops_what_is_old_and_a_streams_own_limit_wins(world: World) -> Test {
    let (client, own) = (&world.client, world.stream("own"));
    refused!(own.set_max_age(Some(HOUR)).await, NotFound);
    refused!(client.set_max_age(Some(Duration::ZERO)).await, Invalid, "at least");
    for (name, batch) in [("done", Batch::from("x").complete("y")), ("open", "x".into())] {
        world.stream(name).producer().append(batch).await?;
    }
    own.producer().append("x").await?;
    own.set_max_age(Some(100 * HOUR)).await?;
    client.set_max_age(Some(10 * HOUR)).await?;
    world.pass(9 * HOUR).await?;
    world.stream("open").producer().append("young").await?;
    assert_eq!(
        retained(client).await?,
        ["done/events 0..2", "open/events 0..2", "own/events 0..1"]
    );

    world.restart().await?;
    world.pass(2 * HOUR).await?;
    assert_eq!(retained(client).await?, ["open/events 1..2", "own/events 0..1"]);
    let limits: Vec<_> = client.age_limits().map_ok(|limit| limit.max_age).try_collect().await?;
    assert_eq!(limits, [10 * HOUR, 100 * HOUR]);

    own.set_max_age(None).await?;
    world.pass(HOUR).await?;
    client.set_max_age(None).await?;
    world.pass(1_000 * HOUR).await?;
    assert_eq!(retained(client).await?, ["open/events 1..2", "own/events 1..1"]);
    Ok(())
}

async fn an_age_limit_waits_for_a_consumer_and_says_so(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from("a").with("b").with("c")).await?;
    let mut consumer = run.consumer("slow").await?;
    consumer.save(&items(&run, Default::default()).await?[0].position).await?;
    world.client.set_max_age(Some(HOUR)).await?;
    world.pass(2 * HOUR).await?;
    assert_eq!(records(&run).await?, ["b", "c"]);
    let limit = world.client.age_limits().try_next().await?.unwrap();
    assert!(limit.blocked == 1 && limit.stopped_by.unwrap().contains("consumer slow"));

    consumer.delete().await?;
    world.pass(HOUR).await?;
    assert_eq!(retained(&world.client).await?, ["run/events 3..3"]);
    Ok(())
}

contract!(
    a_delete_takes_its_workflow_prefix_or_namespace_and_nothing_else,
    a_delete_of_many_keeps_what_is_needed_and_says_why_unless_forced,
    a_delete_of_many_whose_reply_is_lost_spares_what_is_created_next,
    an_age_limit_drops_what_is_old_and_a_streams_own_limit_wins,
    an_age_limit_waits_for_a_consumer_and_says_so,
);
