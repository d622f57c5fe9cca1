//! What is particular to NATS.

use std::time::Duration;

use anabranch::{JobOptions, NatsQueue, Queue, QueueSettings};
use async_nats::HeaderMap;
use async_nats::jetstream::stream::Config;
use async_nats::jetstream::{self, Context};

use super::{STRANGERS, dead_jobs, next_job, strangers_are_set_aside};
use crate::cluster::until;
use crate::harness::*;

const JOBS: &str = "anabranch-jobs-work";

async fn start() -> Test<(BrokerServer, NatsQueue, Context)> {
    let server = BrokerServer::start(NATS, "").await?;
    let queue = NatsQueue::connect(&server.url(), "work").await?;
    let context = jetstream::new(async_nats::connect(server.url()).await?);
    Ok((server, queue, context))
}

#[tokio::test]
async fn a_message_that_is_not_a_job_goes_to_the_dead_letters() -> Test {
    let (_server, queue, context) = start().await?;
    for (number, body) in STRANGERS.into_iter().enumerate() {
        context.publish(format!("anabranch.work.jobs.{number}"), body.into()).await?.await?;
    }
    strangers_are_set_aside(queue, &STRANGERS).await
}

#[tokio::test]
async fn a_job_whose_worker_stopped_while_burying_it_is_buried_by_the_next() -> Test {
    let (_server, queue, context) = start().await?;
    let id = queue.enqueue("half buried").await?;
    let stored = context.get_stream(JOBS).await?.get_raw_message(1).await?;
    let mut mark = HeaderMap::new();
    mark.insert("Anabranch-Dead", "1");
    context.publish_with_headers(stored.subject, mark, stored.payload).await?.await?;

    assert!(queue.claim(1, Duration::ZERO).await?.is_empty());
    assert_eq!((dead_jobs(&queue).await?[0].id, queue.len().await?), (Some(id), 0));
    Ok(())
}

#[tokio::test]
async fn a_delay_counts_from_the_enqueue_though_no_worker_was_there() -> Test {
    let (_server, queue, context) = start().await?;
    let delay = Duration::from_micros(1);
    queue.enqueue_with("due", JobOptions { delay, ..JobOptions::default() }).await?;
    next_job(&queue).await?;
    // One delivery of the delayed message and one of its replacement, with no nak between them.
    let consumer = context.get_stream(JOBS).await?.consumer_info("workers").await?;
    assert_eq!(consumer.delivered.consumer_sequence, 2);
    Ok(())
}

#[tokio::test]
async fn a_producer_leaves_the_workers_lease_time_alone() -> Test {
    let (server, producer, context) = start().await?;
    let settings = QueueSettings { lease: HOUR, ..QueueSettings::default() };
    let worker = NatsQueue::connect_with(&server.url(), "work", settings).await?;
    worker.claim(1, Duration::ZERO).await?;
    producer.enqueue("one").await?;
    assert_eq!(NatsQueue::connect(&server.url(), "work").await?.len().await?, 1);
    let consumer = context.get_stream(JOBS).await?.consumer_info("workers").await?;
    assert_eq!(consumer.config.ack_wait, HOUR);
    Ok(())
}

#[tokio::test]
async fn a_stream_that_would_drop_old_jobs_or_could_fill_up_is_refused() -> Test {
    let (server, _, context) = start().await?;
    let usual = context.get_stream(JOBS).await?.cached_info().config.clone();
    for (setting, config) in [
        ("max_age", Config { max_age: HOUR, ..usual.clone() }),
        ("max_bytes", Config { max_bytes: 1 << 20, ..usual.clone() }),
        ("max_msgs", Config { max_messages: 1_000, ..usual.clone() }),
    ] {
        context.update_stream(config).await?;
        refused!(NatsQueue::connect(&server.url(), "work").await, Unusable, setting);
    }
    Ok(())
}

#[tokio::test]
async fn an_ack_that_an_old_server_lost_in_a_crash_is_sent_again() -> Test {
    let (server, _, context) = start().await?;
    if context.client().is_server_compatible(2, 10, 0) {
        return Ok(());
    }
    let settings = QueueSettings { lease: HOUR, ..QueueSettings::default() };
    let queue = NatsQueue::connect_with(&server.url(), "work", settings).await?;
    let after_a_crash = async || -> Test<_> {
        server.crash()?;
        let context = jetstream::new(async_nats::connect(server.url()).await?);
        Ok(context.get_stream(JOBS).await?)
    };
    for payload in ["first", "second"] {
        queue.enqueue(payload).await?;
    }
    until(async || {
        queue.claim(2, SECOND / 5).await?;
        // The server stores the deliveries while this one waits.
        queue.claim(2, SECOND / 5).await?;
        Ok(after_a_crash().await?.consumer_info("workers").await?.num_ack_pending == 2)
    })
    .await?;

    // The second message is deleted for good, and the consumer is put back to before it learned of that.
    let state = server.folder.path().join(format!("jetstream/$G/streams/{JOBS}/obs/workers/o.dat"));
    let both_pending = std::fs::read(&state)?;
    until(async || {
        let stream = after_a_crash().await?;
        Ok(stream.delete_message(2).await.is_err())
    })
    .await?;
    std::fs::write(state, both_pending)?;
    let stream = after_a_crash().await?;
    assert_eq!(stream.consumer_info("workers").await?.num_ack_pending, 2);

    queue.claim(1, Duration::ZERO).await?;
    until(async || Ok(stream.consumer_info("workers").await?.num_ack_pending == 1)).await
}

#[tokio::test]
async fn a_consumer_that_was_deleted_is_created_again() -> Test {
    let (_server, queue, context) = start().await?;
    queue.claim(1, Duration::ZERO).await?;
    context.get_stream(JOBS).await?.delete_consumer("workers").await?;
    let id = queue.enqueue("after").await?;
    assert_eq!(next_job(&queue).await?.id(), id);

    context.delete_stream(JOBS).await?;
    refused!(queue.claim(1, MINUTE).await, NotFound, "stream not found");
    Ok(())
}
