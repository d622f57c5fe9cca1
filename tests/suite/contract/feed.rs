//! The feed of a namespace, and its consumers.

use anabranch::{Batch, FeedScope, FollowItem, FollowOptions, Queue};
use serde_json::json;

use crate::harness::*;

/// Each item as `stream: text`.
fn named(items: &[FollowItem]) -> Vec<String> {
    items.iter().map(|item| format!("{}: {}", item.place.stream, line(item))).collect()
}

impl World {
    /// The feed as far as it goes now.
    async fn fed(&self, options: FollowOptions) -> Test<Vec<FollowItem>> {
        Ok(self.client.feed_with(options.no_wait()).try_collect().await?)
    }

    async fn write_each(&self, records: &[(&str, &str)]) -> Test {
        for (stream, text) in records {
            self.stream(stream).producer().append(*text).await?;
        }
        Ok(())
    }
}

async fn the_feed_has_each_record_once_in_commit_order_live_and_on_replay(world: World) -> Test {
    let mut live = world.client.feed();
    let (other, mut written) = (world.client.namespace("other")?, Vec::new());
    for number in 0..60 {
        let text = format!("{number} {}", "long ".repeat(80));
        world.write_each(&[(&format!("run-{}", number * number % 7), &text)]).await?;
        other.stream("run-0")?.producer().append("elsewhere").await?;
        assert_eq!(take(&mut live, 1).await?, [text.as_str()]);
        written.push(text);
        if number == 30 {
            world.restart().await?;
        }
    }
    let all = world.fed(FollowOptions::default()).await?;
    assert_eq!(lines(&all), written);
    world.restart().await?;
    for (index, item) in all.iter().enumerate() {
        let rest = world.fed(FollowOptions::after(item.position.clone())).await?;
        assert_eq!(lines(&rest), written[index + 1..]);
    }
    Ok(())
}

async fn links_are_not_followed_and_jobs_are_in_the_feed(world: World) -> Test {
    let ((_, parent), (child, writer)) = (world.writer("run"), world.writer("child"));
    writer.append("early").await?;
    parent.link("kid", &child).await?;
    world.running("payload").await?;
    let all = world.fed(FollowOptions::default()).await?;
    assert_eq!(lines(&all), ["early", "open kid", "job payload", "started 1"]);
    let jobs = world.fed(FollowOptions::default().prefix("job:")?).await?;
    assert_eq!(lines(&jobs), ["job payload", "started 1"]);
    assert!(world.fed(FollowOptions::default().prefix("j")?).await?.is_empty());
    Ok(())
}

async fn a_feed_is_narrowed_by_topic_prefix_data_and_time(world: World) -> Test {
    world.write_each(&[("a-1/usage", "1"), ("b-1/usage", "2"), ("a-2", "3")]).await?;
    world.pass(MINUTE).await?;
    let mut from_now = world.client.feed_with(FollowOptions::now());
    from_now.started().await?;
    world.stream("a-1/usage").producer().append(json!({"type": "call"})).await?;
    let (call, all) = (r#"{"type":"call"}"#, FollowOptions::default);
    let late = world.fed(all()).await?[3].record().unwrap().time;
    for (options, expected) in [
        (all().topic("usage")?, vec!["1", "2", call]),
        (all().prefix("a-")?, vec!["1", "3", call]),
        (all().topic("events")?.prefix("a-")?, vec!["3"]),
        (all().matching("type", "call"), vec![call]),
        (FollowOptions::since(late), vec![call]),
    ] {
        assert_eq!(lines(&world.fed(options).await?), expected);
    }
    assert_eq!(take(&mut from_now, 1).await?, [call]);
    Ok(())
}

async fn what_only_a_view_or_only_the_feed_takes_is_refused_by_the_other(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("a").await?;
    let feed = |options| world.client.feed_with(options);
    refused!(feed(FollowOptions::last(1)).started().await, Invalid, "last");
    refused!(feed(FollowOptions::default().max_depth(1)).started().await, Invalid, "max_depth");
    let on_topic = FollowOptions::default().topic("usage")?;
    refused!(run.follow_with(on_topic).started().await, Invalid, "only the feed");
    let (of_view, of_feed) = (run.follow().started().await?, world.client.feed().started().await?);
    refused!(feed(FollowOptions::after(of_view)).started().await, BadPosition, "from a follow");
    refused!(run.follow_with(FollowOptions::after(of_feed)).started().await, BadPosition, "feed");
    refused!(world.stream("/feed").producer().append("a").await, Invalid, "not a stream");
    refused!(producer.link("all", world.stream("/feed")).await, Invalid, "not a stream");
    Ok(())
}

async fn a_reader_is_told_of_each_removal_ahead_of_it_and_of_no_other(world: World) -> Test {
    world.write_each(&[("read", "1"), ("cut", "2"), ("gone", "3"), ("cut", "4")]).await?;
    let position = world.fed(FollowOptions::default()).await?.remove(0).position;
    world.stream("read").delete().await?;
    world.stream("cut").trim(1).await?;
    world.stream("gone").delete().await?;
    world.write_each(&[("gone", "reborn")]).await?;
    world.restart().await?;
    let (cut, gone) = ("cut/events: UNAVAILABLE trimmed", "gone/events: UNAVAILABLE deleted");
    let after = || FollowOptions::after(position.clone());
    let told = named(&world.fed(after()).await?);
    assert_eq!(told, [cut, gone, "cut/events: 4", "gone/events: reborn"]);
    assert_eq!(named(&world.fed(after().prefix("c")?).await?), [cut, "cut/events: 4"]);
    assert_eq!(lines(&world.fed(FollowOptions::default()).await?), ["4", "reborn"]);
    Ok(())
}

async fn a_consumer_of_the_feed_holds_back_what_it_covers_and_has_not_read(world: World) -> Test {
    world.write_each(&[("a-1", "1"), ("a-1", "2"), ("a-aging", "3"), ("b", "4")]).await?;
    let scope = FeedScope { prefix: Some("a-".parse()?), ..FeedScope::default() };
    let mut consumer = world.client.feed_consumer("billing", scope).await?;
    consumer.save(&consumer.follow().try_next().await?.unwrap().position).await?;
    world.stream("a-aging").set_max_age(Some(MINUTE)).await?;
    let job = world.client.job(world.queue().enqueue("later").await?);
    world.restart().await?;

    assert_eq!(consumer.info().await?.lag, 2);
    let trimmed = world.stream("a-1").trim(2).await?;
    assert_eq!(trimmed.floor, 1);
    assert!(trimmed.stopped_by.unwrap().contains("consumer billing of the feed"));
    refused!(world.stream("a-1").delete().await, Blocked, "billing");
    world.stream("b").delete().await?;
    job.cancel().await?;
    job.stream().delete().await?;
    world.pass(HOUR).await?;
    world.stream("a-1").force_delete().await?;

    // It is loaded without a scope, and so keeps its own.
    let mut consumer = world.client.feed_consumer("billing", FeedScope::default()).await?;
    let rest: Vec<_> =
        consumer.follow_with(FollowOptions::default().no_wait()).try_collect().await?;
    assert_eq!(named(&rest), ["a-1/events: UNAVAILABLE deleted", "a-aging/events: 3"]);
    consumer.save(&rest[1].position).await?;
    world.pass(HOUR).await?;
    assert_eq!(world.stream("a-aging").info().await?.floor, 1);
    Ok(())
}

async fn a_consumer_of_the_feed_is_saved_in_an_append_listed_and_deleted(world: World) -> Test {
    world.write_each(&[("run/usage", "1"), ("run/usage", "2")]).await?;
    let scope = FeedScope { topic: Some("usage".parse()?), ..FeedScope::default() };
    let load = || world.client.feed_consumer("billing", scope.clone());
    let (mut first, mut rival, (out, producer)) =
        (load().await?, load().await?, world.writer("out"));
    let position = first.follow().try_next().await?.unwrap().position;
    refused!(
        first.save_with(&position, &producer, Batch::from("x").expect_offset(9)).await,
        Moved { .. }
    );
    refused!(first.info().await, NotFound);
    first.save_with(&position, &producer, "billed").await?;
    refused!(rival.save_with(&position, &out.producer(), "twice").await, Conflict);
    assert_eq!(records(&out).await?, ["billed"]);

    let listed: Vec<_> = world.client.feed_consumers().try_collect().await?;
    assert_eq!(Vec::from_iter(listed.into_iter().map(|it| (it.lag, it.scope))), [(1, Some(scope))]);
    assert!(world.client.consumers().try_next().await?.is_none());
    first.delete().await?;
    world.stream("run/usage").delete().await?;
    Ok(())
}

contract!(
    the_feed_has_each_record_once_in_commit_order_live_and_on_replay,
    links_are_not_followed_and_jobs_are_in_the_feed,
    a_feed_is_narrowed_by_topic_prefix_data_and_time,
    what_only_a_view_or_only_the_feed_takes_is_refused_by_the_other,
    a_reader_is_told_of_each_removal_ahead_of_it_and_of_no_other,
    a_consumer_of_the_feed_holds_back_what_it_covers_and_has_not_read,
    a_consumer_of_the_feed_is_saved_in_an_append_listed_and_deleted,
);
