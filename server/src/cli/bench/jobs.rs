use std::sync::Arc;
use std::time::{Duration, Instant};

use anabranch::{Client, Data, Job, JobCounts, JobError, Queue, QueueHandle, WorkerPool};
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::load::{Common, Load};
use super::measured::{Latencies, Measured};
use crate::cli::arguments::positive;

const COUNT_INTERVAL: Duration = Duration::from_millis(2);

#[derive(clap::Args)]
pub struct JobsBench {
    /// How many jobs may run at once
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = positive::<u32>)]
    handlers: u32,
    /// How many jobs may be on their way to a handler at a time
    #[arg(long, value_name = "N", default_value_t = 4_096, value_parser = positive::<u32>)]
    in_flight: u32,
    #[command(flatten)]
    common: Common,
}

/// What the producer and the handlers share. A payload begins with the time that it was sent.
struct Run {
    start: Instant,
    room: Semaphore,
    latencies: Mutex<Latencies>,
}

impl JobsBench {
    pub(super) async fn run(self, client: &Client) -> Result<Measured> {
        let load = Load::new(&self.common);
        let queue = client.queue(&load.name)?;
        let (room, latencies) = (Semaphore::new(self.in_flight as usize), Latencies::new()?.into());
        let run = Arc::new(Run { start: Instant::now(), room, latencies });
        let handlers = run.clone();
        let pool = WorkerPool::start(queue.clone(), self.handlers, move |job: Job| {
            std::future::ready(handlers.handle(&job))
        })?;
        let count = tokio::select! {
            count = self.feed(&queue, &run, &load) => count?,
            Err(error) = pool.wait() => return Err(error.into()),
        };
        let elapsed = run.start.elapsed();
        pool.shutdown(Duration::ZERO).await?;

        let counts = queue.info().await?.counts;
        let expected = JobCounts { succeeded: count, ..JobCounts::default() };
        ensure!(counts == expected, "{count} jobs were enqueued, and the queue has {counts:?}");
        if !self.common.keep {
            queue.delete().await?;
        }
        let latencies = run.latencies.lock().clone();
        Ok(Measured::new("jobs", count, elapsed, "enqueue to handler", latencies))
    }

    /// Enqueues jobs one by one until time is up, and gives their number once all have finished.
    async fn feed(&self, queue: &QueueHandle, run: &Run, load: &Load) -> Result<u64> {
        let payloads = stream::unfold(0, |number| async move {
            run.room.acquire().await.ok()?.forget();
            let now = run.start.elapsed();
            let mut bytes = load.bytes(number).to_vec();
            *bytes.first_chunk_mut()? = (now.as_micros() as u64).to_le_bytes();
            (now < self.common.seconds).then(|| (Data::binary(bytes), number + 1))
        });
        let enqueued =
            payloads.map(|data| queue.enqueue(data)).boxed().buffer_unordered(usize::MAX);
        let count = enqueued.try_fold(0, |count, _| async move { Ok(count + 1) }).await?;
        while queue.len().await? > 0 {
            tokio::time::sleep(COUNT_INTERVAL).await;
        }
        Ok(count)
    }
}

impl Run {
    fn handle(&self, job: &Job) -> Result<(), JobError> {
        self.room.add_permits(1);
        let sent =
            job.data().bytes.first_chunk().ok_or_else(|| JobError::permanent("a cut payload"))?;
        let sent = Duration::from_micros(u64::from_le_bytes(*sent));
        self.latencies.lock().record(self.start.elapsed().saturating_sub(sent));
        Ok(())
    }
}
