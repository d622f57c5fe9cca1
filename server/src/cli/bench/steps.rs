use std::time::{Duration, Instant};

use anabranch::{Client, Job, JobError, JobState, Queue, QueueHandle, WorkerPool};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::load::{Common, Load};
use super::measured::{Latencies, Measured};
use crate::cli::arguments::positive;

const SIGNAL: &str = "go";
const SIGNAL_TIMEOUT: Duration = Duration::from_hours(24);
const ENQUEUES_AT_ONCE: usize = 4_096;
const COUNT_INTERVAL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct StepsBench {
    /// How many jobs run at once
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = positive::<u32>)]
    handlers: u32,
    /// Steps in each job, one after another
    #[arg(long, value_name = "N", default_value_t = 10)]
    steps: u64,
    /// Leave this many jobs waiting for a signal. Each of their steps writes --size bytes of output
    #[arg(long, value_name = "N", requires = "keep")]
    suspend: Option<u64>,
    /// Time the resume of a job that --suspend left, with the same --seed and --steps
    #[arg(long, requires = "seed", conflicts_with = "suspend")]
    resume: bool,
    #[command(flatten)]
    common: Common,
}

/// A job's payload is its number of steps, and the bytes of output in each if it is to wait at the end.
async fn handle(job: Job) -> Result<u64, JobError> {
    let ((steps, output_bytes), mut sum): ((u64, Option<usize>), _) = (job.payload()?, 0);
    for step in 0..steps {
        let work = async {
            if let Some(bytes) = output_bytes {
                job.output()
                    .send(&String::from_iter((0..bytes).map(|_| fastrand::alphanumeric())))
                    .await?;
            }
            Ok(step)
        };
        sum += job.step("count", work).await?;
    }
    if output_bytes.is_some() {
        job.wait_signal::<()>(SIGNAL, Some(SIGNAL_TIMEOUT)).await?;
    }
    Ok(sum)
}

impl StepsBench {
    pub(super) async fn run(self, client: &Client) -> Result<Measured> {
        let queue = client.queue(Load::new(&self.common).name)?;
        let pool = WorkerPool::start(queue.clone(), self.handlers, handle)?;
        let work = async {
            match self.suspend {
                Some(jobs) => self.suspend(&queue, jobs).await,
                None if self.resume => self.resume(client, &queue).await,
                None => self.run_jobs(client, &queue).await,
            }
        };
        let measured = tokio::select! {
            measured = work => measured?,
            Err(error) = pool.wait() => return Err(error.into()),
        };
        pool.shutdown(Duration::ZERO).await?;
        if !self.common.keep {
            queue.delete().await?;
        }
        Ok(measured)
    }

    fn check(&self, sum: u64) -> Result<()> {
        ensure!(sum == (0..self.steps).sum::<u64>(), "a job's steps came to {sum}");
        Ok(())
    }

    /// Each handler has a caller, who enqueues a job and awaits its result before the next.
    async fn run_jobs(&self, client: &Client, queue: &QueueHandle) -> Result<Measured> {
        let (start, latencies) = (Instant::now(), Mutex::new(Latencies::new()?));
        let caller = async |_| {
            let mut jobs = 0;
            while start.elapsed() < self.common.seconds {
                let (sent, id) = (Instant::now(), queue.enqueue(&(self.steps, ())).await?);
                self.check(client.job(id).result().await?)?;
                latencies.lock().record(sent.elapsed());
                jobs += 1;
            }
            anyhow::Ok(jobs)
        };
        let steps =
            self.steps * try_join_all((0..self.handlers).map(caller)).await?.iter().sum::<u64>();
        Ok(Measured::new(
            "steps",
            steps,
            start.elapsed(),
            "enqueue to result",
            latencies.into_inner(),
        ))
    }

    async fn suspend(&self, queue: &QueueHandle, jobs: u64) -> Result<Measured> {
        let (start, payload, mut latencies) =
            (Instant::now(), (self.steps, self.common.size), Latencies::new()?);
        let enqueued = stream::iter(0..jobs).map(|_| queue.enqueue(&payload)).boxed();
        enqueued.buffer_unordered(ENQUEUES_AT_ONCE).try_for_each(async |_| Ok(())).await?;
        while let counts = queue.info().await?.counts
            && counts.waiting < jobs
        {
            ensure!(
                counts.unfinished() >= jobs,
                "some jobs ended before they could wait: {counts:?}"
            );
            tokio::time::sleep(COUNT_INTERVAL).await;
        }
        latencies.record(start.elapsed());
        Ok(Measured::new("waiting jobs", jobs, start.elapsed(), "until all wait", latencies))
    }

    async fn resume(&self, client: &Client, queue: &QueueHandle) -> Result<Measured> {
        let waiting = queue.jobs(&[JobState::Waiting]).try_next().await?;
        let job = client.job(waiting.context("no job is waiting; run with --suspend first")?.id);
        let (start, mut latencies) = (Instant::now(), Latencies::new()?);
        job.signal(SIGNAL, &()).await?;
        self.check(job.result().await?)?;
        latencies.record(start.elapsed());
        Ok(Measured::new(
            "replayed steps",
            self.steps,
            start.elapsed(),
            "signal to result",
            latencies,
        ))
    }
}
