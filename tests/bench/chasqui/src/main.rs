//! As `anabranch bench jobs`, on ChasquiMQ: `chasqui-load PORT SECONDS` prints the jobs a second.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use chasquimq::{Consumer, ConsumerConfig, Producer, ProducerConfig};
use fred::prelude::{Builder, ClientLike, Config, StreamsInterface};
use futures_util::future::try_join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

const HANDLERS: usize = 256;
const IN_FLIGHT: usize = 4_096;
const BULK: usize = 256;
const PAYLOAD_BYTES: usize = 256;
const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let url = format!("redis://127.0.0.1:{}", arguments.next().context("give a port")?);
    let time = Duration::from_secs_f64(arguments.next().context("give the seconds")?.parse()?);
    let redis = Builder::from_config(Config::from_url(&url)?).build()?;
    redis.init().await?;
    let producer = Producer::<Bytes>::connect(&url, ProducerConfig::default()).await?;

    let (room, handled) = (Arc::new(Semaphore::new(IN_FLIGHT)), Arc::new(AtomicUsize::new(0)));
    let handler = {
        let (room, handled) = (room.clone(), handled.clone());
        move |_| {
            room.add_permits(1);
            handled.fetch_add(1, Ordering::Relaxed);
            std::future::ready(Ok(Bytes::new()))
        }
    };
    // In its favour, it writes no events and keeps no results.
    let config = ConsumerConfig {
        concurrency: HANDLERS,
        batch: HANDLERS,
        events_enabled: false,
        ..ConsumerConfig::default()
    };
    tokio::spawn(Consumer::<Bytes>::new(&url, config).run(handler, CancellationToken::new()));

    let start = Instant::now();
    let feeders = (0..IN_FLIGHT / BULK).map(|_| feed(&producer, &room, start + time));
    let fed = tokio::time::timeout(time + PATIENCE, try_join_all(feeders)).await??;
    // A job leaves its stream when its completion is stored.
    while redis.xlen::<u64, _>(producer.stream_key()).await? > 0 {
        ensure!(start.elapsed() < time + PATIENCE, "some jobs never completed");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let elapsed = start.elapsed();
    let (enqueued, handled) = (fed.iter().sum::<usize>(), handled.load(Ordering::Relaxed));
    ensure!(enqueued == handled, "{enqueued} jobs were enqueued, and {handled} handled");
    println!("{}", enqueued as f64 / elapsed.as_secs_f64());
    Ok(())
}

/// Enqueues until `end`, and says how many jobs that was.
async fn feed(producer: &Producer<Bytes>, room: &Semaphore, end: Instant) -> Result<usize> {
    let mut count = 0;
    while Instant::now() < end {
        room.acquire_many(BULK as u32).await?.forget();
        count += producer.add_bulk((0..BULK).map(|_| payload()).collect()).await?.len();
    }
    Ok(count)
}

fn payload() -> Bytes {
    let mut bytes = vec![0; PAYLOAD_BYTES];
    fastrand::fill(&mut bytes);
    bytes.into()
}
