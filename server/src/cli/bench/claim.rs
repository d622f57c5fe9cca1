use std::time::{Duration, Instant};

use anabranch::{Client, Job, JobCounts, JobOptions, PlainJob, Queue, QueueHandle};
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::load::{Common, Load};
use super::measured::{Latencies, Measured};

/// How many jobs one call enqueues or claims while the queue is filled, and how many such calls
/// are under way.
const FILL_JOBS: u64 = 500;
const FILLS_AT_ONCE: usize = 4;
/// How many ready jobs are enqueued at a time for the timed claims.
const READY_JOBS: u64 = 100;
const DELAY: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
pub struct ClaimBench {
    /// How many jobs go through the queue first
    #[arg(long, value_name = "N", default_value_t = 0)]
    finished: u64,
    /// How many jobs wait in it, due in a day
    #[arg(long, value_name = "N", default_value_t = 0)]
    delayed: u64,
    #[command(flatten)]
    common: Common,
}

struct Run {
    queue: QueueHandle,
    load: Load,
}

impl ClaimBench {
    pub(super) async fn run(self, client: &Client) -> Result<Measured> {
        let load = Load::new(&self.common);
        let run = Run { queue: client.queue(&load.name)?, load };
        fill(self.finished, |first, count| run.pass_through(first, count)).await?;
        fill(self.delayed, |first, count| run.enqueue(first, count, DELAY)).await?;

        let (start, mut count, mut latencies) = (Instant::now(), 0, Latencies::new()?);
        while start.elapsed() < self.common.seconds {
            run.enqueue(count, READY_JOBS, Duration::ZERO).await?;
            for _ in 0..READY_JOBS {
                let began = Instant::now();
                let jobs = run.claim(1).await?;
                latencies.record(began.elapsed());
                run.complete(&jobs).await?;
            }
            count += READY_JOBS;
        }
        let elapsed = start.elapsed();

        let counts = run.queue.info().await?.counts;
        let (succeeded, delayed) = (self.finished + count, self.delayed);
        let expected = JobCounts { succeeded, delayed, ..JobCounts::default() };
        ensure!(counts == expected, "the queue has {counts:?}, and should have {expected:?}");
        if !self.common.keep {
            run.queue.delete().await?;
        }
        Ok(Measured::new("claims", count, elapsed, "claim to answer", latencies))
    }
}

/// Splits `jobs` among calls of `part`, which takes the number of its first job and their count.
async fn fill<F: Future<Output = Result<()>>>(
    jobs: u64,
    part: impl Fn(u64, u64) -> F,
) -> Result<()> {
    let firsts = stream::iter((0..jobs).step_by(FILL_JOBS as usize));
    let parts = firsts.map(|first| part(first, FILL_JOBS.min(jobs - first)));
    parts.buffer_unordered(FILLS_AT_ONCE).try_collect().await
}

impl Run {
    async fn enqueue(&self, first: u64, count: u64, delay: Duration) -> Result<()> {
        let options = JobOptions { delay, ..JobOptions::default() };
        let job =
            |number| PlainJob { payload: self.load.payload(number), options: options.clone() };
        let jobs: Vec<_> = (first..first + count).map(job).collect();
        self.queue.enqueue_all(&jobs).await?;
        Ok(())
    }

    async fn claim(&self, max_jobs: u64) -> Result<Vec<Job>> {
        let jobs = self.queue.claim(max_jobs as u32, Duration::ZERO).await?;
        ensure!(!jobs.is_empty(), "a claim got nothing, though jobs were ready");
        Ok(jobs)
    }

    async fn complete(&self, jobs: &[Job]) -> Result<()> {
        try_join_all(jobs.iter().map(|job| self.queue.complete(job, ()))).await?;
        Ok(())
    }

    async fn pass_through(&self, first: u64, mut count: u64) -> Result<()> {
        self.enqueue(first, count, Duration::ZERO).await?;
        while count > 0 {
            let jobs = self.claim(count).await?;
            self.complete(&jobs).await?;
            count = count.saturating_sub(jobs.len() as u64);
        }
        Ok(())
    }
}
