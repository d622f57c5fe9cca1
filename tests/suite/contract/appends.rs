//! What one append stores, and what it refuses.

use anabranch::{Batch, Body, Data, Entry, JobSpec, Outcome, StreamLink};
use futures::future::try_join_all;

use crate::harness::*;

async fn a_batch_mixes_values_links_and_jobs_at_consecutive_offsets(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append("first").await?;
    let batch = Batch::from("a").link("kid", "child").with(JobSpec::new("work", "b")).join("kid");
    let ack = producer.append(batch).await?;
    assert_eq!((ack.first, ack.next, ack.duplicate, ack.jobs.len()), (1, 5, false, 1));
    assert_eq!(records(&run).await?, ["first", "a", "open kid", "job b", "join kid"]);
    Ok(())
}

async fn a_record_keeps_its_bytes_type_headers_author_and_time(world: World) -> Test {
    let run = world.stream("run");
    let json = Data::raw_json(r#"{"b":1,"a":123456789012345678901234567890}"#);
    let payloads = [Data::binary(vec![0, 255]).with_header("k", "v"), json, Data::default()];
    run.producer_at("agent", 3, 0).append(Batch::from_iter(payloads.clone())).await?;
    world.clock.advance(MINUTE);
    run.producer().append("later").await?;
    world.restart().await?;

    let stored: Vec<_> = run.read().try_collect().await?;
    for (record, payload) in stored.iter().zip(payloads) {
        let author = record.author.as_ref().unwrap();
        assert_eq!((author.producer.as_str(), author.attempt), ("agent", 3));
        assert_eq!(record.body, Body::Data(payload));
    }
    assert_eq!(stored[3].time.since(stored[0].time), MINUTE);
    Ok(())
}

async fn many_writers_get_disjoint_gapless_ranges_that_survive_a_restart(world: World) -> Test {
    let clients = [world.clone(), world.with_new_client(), world.with_new_client()];
    let appends = (0..64).flat_map(|writer| {
        let (_, producer) = clients[writer % clients.len()].writer("run");
        (0..10).map(move |round| {
            let text = format!("{writer} {round}");
            let ack = producer.append(Batch::from_iter(vec![&text; 1 + round % 3]));
            async move { ack.await.map(|ack| (ack.first, ack.next, text)) }
        })
    });
    let mut ranges = try_join_all(appends).await?;
    ranges.sort();
    let mut expected = Vec::new();
    for (first, next, text) in ranges {
        assert_eq!(first, expected.len() as u64);
        expected.resize(next as usize, text);
    }
    assert_eq!(records(&world.stream("run")).await?, expected);
    world.restart().await?;
    assert_eq!(records(&world.stream("run")).await?, expected);
    Ok(())
}

async fn an_append_is_refused_if_the_stream_is_not_at_the_expected_offset(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from("a").expect_offset(0)).await?;
    refused!(producer.append(Batch::from("b").expect_offset(0)).await, Moved { next: 1 });
    refused!(producer.append(Batch::from("b").expect_offset(2)).await, Moved { next: 1 });
    assert_eq!(records(&run).await?, ["a"]);
    Ok(())
}

async fn a_batch_with_one_bad_entry_writes_nothing_anywhere(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let good = Batch::from("a").link("kid", "child").with(JobSpec::new("work", "b"));
    refused!(
        producer.append(good.clone().link("bad", "flow/events/step")).await,
        Invalid,
        "activity"
    );
    refused!(producer.append(good.clone().link("", "other")).await, Invalid, "empty");
    refused!(producer.append(good.clone().link("bad", "a/b/c/d")).await, Invalid, "WORKFLOW");
    refused!(producer.append(good.with(Outcome::Cancelled).with("late")).await, Invalid, "close");
    refused!(producer.append(Batch::new()).await, Invalid);
    refused!(run.info().await, NotFound);
    refused!(world.stream("child").info().await, NotFound);
    refused!(world.queue().info().await, NotFound);
    Ok(())
}

async fn each_limit_is_refused_by_name_and_the_producer_goes_on(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let many = |count, bytes| Batch::from(vec![Entry::Data(filler(bytes)); count]);
    refused!(producer.append(filler(4 * MIB + 1)).await, TooLarge, "max-record-bytes");
    refused!(producer.append(many(17, MIB)).await, TooLarge, "max-batch-bytes");
    refused!(producer.append(many(48, MIB)).await, TooLarge, "max-batch-bytes");
    refused!(producer.append(many(10_001, 1)).await, TooLarge, "max-batch-records");

    let long = "n".repeat(1_001);
    let link = StreamLink::new(long.parse()?, "child".parse()?);
    refused!(producer.append(link).await, TooLarge, "max-name-bytes");
    refused!(world.stream(&long).producer().append("a").await, TooLarge, "max-name-bytes");
    refused!(run.append_once(&long, "a").await, TooLarge, "max-name-bytes");
    let elsewhere = world.client.namespace(&long)?.stream("run")?;
    refused!(elsewhere.producer().append("a").await, TooLarge, "max-name-bytes");
    assert_eq!(producer.append("a").await?.first, 0);
    Ok(())
}

async fn the_largest_batches_can_be_read_and_followed(world: World) -> Test {
    let name = "n".repeat(1_000);
    let (run, producer) = world.writer(&format!("{name}/{name}"));
    producer.append(vec![Entry::Data(filler(4 * MIB)); 4]).await?;
    producer.append(vec![Entry::Data(filler(1)); 10_000]).await?;
    let sizes: Vec<_> = [4 * MIB; 4].into_iter().chain([1; 10_000]).collect();
    assert!(records(&run).await?.iter().map(String::len).eq(sizes.clone()));
    assert!(view(&run).await?.iter().map(String::len).eq(sizes));
    Ok(())
}

async fn only_a_lease_holder_writes_to_the_streams_of_jobs(world: World) -> Test {
    let job = world.running("a").await?;
    let own = world.client.job(job.id()).stream().clone();
    assert!(own.producer().append("intruder").await.is_err());
    assert!(world.stream("job:unknown").producer().append("intruder").await.is_err());
    assert!(job.output().close().await.is_err());
    assert_eq!(records(&own).await?, ["job a", "started 1"]);
    Ok(())
}

contract!(
    a_batch_mixes_values_links_and_jobs_at_consecutive_offsets,
    a_record_keeps_its_bytes_type_headers_author_and_time,
    many_writers_get_disjoint_gapless_ranges_that_survive_a_restart,
    an_append_is_refused_if_the_stream_is_not_at_the_expected_offset,
    a_batch_with_one_bad_entry_writes_nothing_anywhere,
    each_limit_is_refused_by_name_and_the_producer_goes_on,
    the_largest_batches_can_be_read_and_followed,
    only_a_lease_holder_writes_to_the_streams_of_jobs,
);
