//! Reading, listing, closing and cancelling streams.

use anabranch::{
    Batch, Data, JOB_EVENT_HEADER, JobSpec, JobState, Listing, Outcome, Record, StreamState,
    Timestamp,
};
use futures::try_join;

use crate::harness::*;

async fn a_missing_stream_is_not_found_unless_the_reader_waits(world: World) -> Test {
    let (run, producer) = world.writer("run");
    refused!(run.read().try_next().await, NotFound, "run/events");
    let (page, _) = try_join!(run.read_page(1, 10, MINUTE), async {
        producer.append("a").await?;
        producer.append("b").await
    })?;
    assert_eq!(page.records.iter().map(record_line).collect::<Vec<_>>(), ["b"]);
    Ok(())
}

async fn a_read_starts_and_stops_inside_a_batch(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from_iter(&numbers(0..10))).await?;
    let page = run.read_page(3, 4, MINUTE).await?;
    assert_eq!(page.records.iter().map(record_line).collect::<Vec<_>>(), numbers(3..7));
    assert_eq!((page.next, page.info.next), (7, 10));
    assert_eq!(run.read_from(10).try_collect::<Vec<_>>().await?, []);
    Ok(())
}

async fn lines_of(records: Listing<Record>) -> Test<Vec<String>> {
    Ok(records.map_ok(|record| record_line(&record)).try_collect().await?)
}

async fn a_read_of_the_last_counts_only_data(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from_iter(&numbers(0..2_500))).await?;
    let log = || Data::text("line").with_header(JOB_EVENT_HEADER, "info");
    producer.append(Batch::from(log()).join("a").with("last").with(log()).complete(&0)).await?;
    world.restart().await?;
    let whole = records(&run).await?;
    for (count, first) in [(0, 2_505), (1, 2_502), (2, 2_499), (2_001, 500), (2_503, 0), (!0, 0)] {
        assert_eq!(lines_of(run.read_last(count)).await?, whole[first..], "{count}");
    }
    run.trim(2_500).await?;
    assert_eq!(lines_of(run.read_last(2)).await?, whole[2_500..]);
    Ok(())
}

async fn a_read_since_starts_at_the_first_record_of_that_time_or_later(world: World) -> Test {
    let (run, producer) = world.writer("run");
    for batch in [0..2, 2..4, 4..1_500] {
        world.clock.advance(HOUR);
        producer.append(Batch::from_iter(&numbers(batch))).await?;
    }
    let time = async |offset| Test::Ok(run.read_from(offset).try_next().await?.unwrap().time);
    let (middle, last) = (time(3).await?, time(4).await?);
    let later = |time: Timestamp| Timestamp(time.0 + 1);
    for (since, first) in [(Timestamp(0), 0), (middle, 2), (later(middle), 4), (later(last), 1_500)]
    {
        assert_eq!(lines_of(run.read_since(since)).await?, numbers(first..1_500));
    }
    run.trim(3).await?;
    assert_eq!(lines_of(run.read_since(middle)).await?, numbers(3..1_500));
    Ok(())
}

async fn namespaces_topics_and_activities_are_streams_apart(world: World) -> Test {
    let elsewhere = world.client.namespace("tenant")?;
    let names = ["a%2Fb", "a/b", "a/b/c", "a/events", "ab"];
    for name in names {
        assert_eq!(world.stream(name).producer().append(name).await?.first, 0);
    }
    elsewhere.stream("a")?.producer().append("tenant's").await?;
    assert_eq!(records(&world.stream("a")).await?, ["a/events"]);
    assert_eq!(records(&elsewhere.stream("a")?).await?, ["tenant's"]);

    let listed = world.client.streams("a/").map_ok(|info| info.stream.to_string());
    assert_eq!(listed.try_collect::<Vec<_>>().await?, ["a/b", "a/b/c", "a/events"]);
    assert_eq!(elsewhere.streams("").count().await, 1);
    refused!(world.client.stream("a//c"), Invalid, "topic");
    refused!(world.client.namespace("a\nb"), Invalid, "control character");
    Ok(())
}

async fn a_list_gives_every_stream_once_in_order_and_no_jobs(world: World) -> Test {
    let names: Vec<_> = (0..2_500).map(|number| format!("run-{number:04}/events")).collect();
    let acks = names.iter().map(|name| world.stream(name).producer().append("a"));
    futures::future::try_join_all(acks).await?;
    world.running("a").await?;
    let listed = world.client.streams("").map_ok(|info| info.stream.to_string());
    assert_eq!(listed.try_collect::<Vec<_>>().await?, names);
    Ok(())
}

async fn a_result_can_be_awaited_before_the_stream_exists_or_long_after(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let (early, _) = try_join!(run.result::<u32>(), async { producer.complete(&7).await })?;
    world.restart().await?;
    assert_eq!((early, run.result::<u32>().await?), (7, 7));
    refused!(producer.append("late").await, Closed { outcome: Outcome::Completed(Some(_)) });

    let (failed, producer) = world.writer("failed");
    producer.fail(Data::text("out of cheese")).await?;
    refused!(failed.result::<u32>().await, Closed { outcome: Outcome::Failed(_) }, "out of cheese");
    assert_eq!(failed.info().await?.state, StreamState::Failed);
    Ok(())
}

async fn a_cancel_closes_one_stream_and_never_replaces_an_outcome(world: World) -> Test {
    let ((run, producer), (child, child_producer)) = (world.writer("run"), world.writer("child"));
    producer.link("kid", &child).await?;
    assert_eq!(run.cancel().await?.streams, 1);
    assert_eq!(run.outcome().await?, Outcome::Cancelled);

    child_producer.close().await?;
    let late = child.cancel().await?;
    assert_eq!((late.streams, late.state), (0, StreamState::Completed));
    Ok(())
}

async fn a_cascade_reaches_linked_streams_and_jobs_at_any_depth(world: World) -> Test {
    for level in 0..7 {
        let (_, producer) = world.writer(&format!("level-{level}"));
        producer.link("down", format!("level-{}", level + 1)).await?;
    }
    world.stream("level-3").producer().close().await?;
    let jobs = Batch::from(JobSpec::new("work", "a").linked("job")).with(JobSpec::new("work", "b"));
    let jobs = world.stream("level-7").producer().append(jobs.link("up", "level-0")).await?.jobs;

    assert_eq!(world.stream("level-0").cancel_cascade().await?.streams, 8);
    world.restart().await?;
    assert_eq!(world.stream("level-3").info().await?.state, StreamState::Completed);
    assert_eq!(world.stream("level-7").info().await?.state, StreamState::Cancelled);
    assert_eq!(world.state(jobs[0]).await?, JobState::Cancelled);
    assert_eq!(world.state(jobs[1]).await?, JobState::Ready);
    Ok(())
}

contract!(
    a_missing_stream_is_not_found_unless_the_reader_waits,
    a_read_starts_and_stops_inside_a_batch,
    a_read_of_the_last_counts_only_data,
    a_read_since_starts_at_the_first_record_of_that_time_or_later,
    namespaces_topics_and_activities_are_streams_apart,
    a_list_gives_every_stream_once_in_order_and_no_jobs,
    a_result_can_be_awaited_before_the_stream_exists_or_long_after,
    a_cancel_closes_one_stream_and_never_replaces_an_outcome,
    a_cascade_reaches_linked_streams_and_jobs_at_any_depth,
);
