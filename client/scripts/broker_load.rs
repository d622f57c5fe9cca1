//! As `anabranch bench jobs`, on a broker: `broker-load KIND URL SECONDS` prints the jobs a second.
//!
//! `KIND` is `redis` or `nats` for a worker pool, or `bare-nats` for `async-nats` with nothing on top.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anabranch::{Data, DeadLetters, Job, NatsQueue, RedisQueue, WorkerPool};
use anyhow::{Context, Result, bail, ensure};
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::{Config, RetentionPolicy};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

const HANDLERS: u32 = 256;
const IN_FLIGHT: usize = 4_096;
const PAYLOAD_BYTES: usize = 256;
const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::main]
async fn main() -> Result<()> {
    let [kind, url, seconds] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("give redis, nats or bare-nats, then a URL and the seconds");
    };
    let time = Duration::try_from_secs_f64(seconds.parse()?)?;
    let load = Arc::new(Load { time, room: Semaphore::new(IN_FLIGHT), handled: 0.into() });
    let measuring = async {
        match kind.as_str() {
            "redis" => on_a_pool(RedisQueue::connect(url, "bench").await?, load).await,
            "nats" => on_a_pool(NatsQueue::connect(url, "bench").await?, load).await,
            "bare-nats" => on_bare_nats(url, load).await,
            _ => bail!("there is no kind {kind}"),
        }
    };
    println!("{}", timeout(time + PATIENCE, measuring).await.context("some jobs never ended")??);
    Ok(())
}

async fn on_a_pool(queue: impl DeadLetters + Clone, load: Arc<Load>) -> Result<f64> {
    let handlers = load.clone();
    let pool = WorkerPool::start(queue.clone(), HANDLERS, move |_: Job| {
        handlers.handle();
        std::future::ready(Ok(()))
    })?;
    let enqueue = async |bytes| Ok(queue.enqueue(Data::binary(bytes)).await.map(drop)?);
    let rate = load.measure(enqueue, async || Ok(queue.len().await?)).await?;
    pool.shutdown(Duration::ZERO).await?;
    ensure!(queue.dead_jobs().try_next().await?.is_none(), "a job is dead");
    Ok(rate)
}

/// A work queue as JetStream has it: one subject, and acks that nothing waits for or fences.
async fn on_bare_nats(url: &str, load: Arc<Load>) -> Result<f64> {
    let context = async_nats::jetstream::new(async_nats::connect(url).await?);
    let config =
        Config { name: "bench".into(), retention: RetentionPolicy::WorkQueue, ..Config::default() };
    let jobs = context.create_stream(config).await?;
    let config = pull::Config { durable_name: Some("workers".into()), ..pull::Config::default() };
    let consumer = jobs.create_consumer(config).await?;
    let mut messages =
        consumer.stream().max_messages_per_batch(HANDLERS as usize).messages().await?;
    let handlers = load.clone();
    tokio::spawn(async move {
        while let Some(Ok(message)) = messages.next().await {
            handlers.handle();
            let _ = message.ack().await;
        }
    });
    let enqueue = async |bytes| Ok(context.publish("bench", bytes).await?.await.map(drop)?);
    load.measure(enqueue, async || Ok(jobs.get_info().await?.state.messages)).await
}

struct Load {
    time: Duration,
    /// A permit for each job that may still set out for a handler.
    room: Semaphore,
    handled: AtomicUsize,
}

impl Load {
    fn handle(&self) {
        self.room.add_permits(1);
        self.handled.fetch_add(1, Ordering::Relaxed);
    }

    /// Enqueues jobs one by one until time is up, and gives their rate once the broker has none left.
    async fn measure(
        &self,
        enqueue: impl AsyncFn(Bytes) -> Result<()>,
        count_left: impl AsyncFn() -> Result<u64>,
    ) -> Result<f64> {
        let start = Instant::now();
        let payloads = stream::unfold((), |()| async {
            self.room.acquire().await.ok()?.forget();
            let mut bytes = vec![0; PAYLOAD_BYTES];
            fastrand::fill(&mut bytes);
            (start.elapsed() < self.time).then(|| (Bytes::from(bytes), ()))
        });
        let enqueues = payloads.map(|bytes| enqueue(bytes)).buffer_unordered(usize::MAX);
        let enqueued = enqueues.try_fold(0, |count, ()| async move { Ok(count + 1) }).await?;
        while count_left().await? > 0 {
            sleep(Duration::from_millis(2)).await;
        }
        let handled = self.handled.load(Ordering::Relaxed);
        ensure!(enqueued == handled, "{enqueued} jobs were enqueued, and {handled} handled");
        Ok(enqueued as f64 / start.elapsed().as_secs_f64())
    }
}
