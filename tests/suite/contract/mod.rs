//! What every way in must do. Each case is written once, against the SDK.

mod appends;
mod bulk_retention;
mod consumers;
mod dead_jobs;
mod dedupe;
mod durable;
mod fairness;
mod feed;
mod filters;
mod finding;
mod follows;
mod forks;
mod jobs;
mod leases;
mod links;
mod patience;
mod positions;
mod producers;
mod queues;
mod retention;
mod retries;
mod schedules;
mod streams;
mod trimmed_views;
mod turnovers;
mod whole_views;
mod workers;
mod workflow_jobs;

use std::time::Duration;

use anabranch::{Job, JobCounts, JobId, JobOptions, JobState, Queue, QueueChanges, QueueHandle};

use crate::harness::*;

/// The queue that the cases on jobs use.
impl World {
    fn queue(&self) -> QueueHandle {
        self.client.queue("work").unwrap()
    }

    /// Waits for one job.
    async fn claim(&self) -> Test<Job> {
        let claimed = self.queue().claim(1, MINUTE).await?.pop();
        claimed.ok_or_else(|| anyhow::anyhow!("no job became ready"))
    }

    /// Claims all that are ready, and gives their payloads.
    async fn claim_ready(&self) -> Test<Vec<String>> {
        Ok(self.queue().claim(100, Duration::ZERO).await?.iter().map(text).collect())
    }

    /// Enqueues a job and claims it.
    async fn running(&self, payload: &str) -> Test<Job> {
        self.queue().enqueue(payload).await?;
        self.claim().await
    }

    async fn configure(&self, change: impl FnOnce(&mut QueueChanges)) -> anabranch::Result<()> {
        let mut changes = QueueChanges::default();
        change(&mut changes);
        self.queue().configure(changes).await.map(drop)
    }

    async fn counts(&self) -> Test<JobCounts> {
        Ok(self.queue().info().await?.counts)
    }

    async fn state(&self, job: JobId) -> Test<JobState> {
        Ok(self.client.job(job).info().await?.state)
    }

    /// Lets the job's lease run out, and then its backoff.
    async fn expire(&self, job: &Job) -> Test {
        self.clock.advance(job.lease_time() + SECOND);
        shows(self.client.job(job.id()).stream(), &format!("failed {}", job.attempt())).await?;
        self.clock.advance(2 * HOUR);
        Ok(())
    }
}

fn text(job: &Job) -> String {
    job.payload().unwrap()
}

fn options(change: impl FnOnce(&mut JobOptions)) -> JobOptions {
    let mut options = JobOptions::default();
    change(&mut options);
    options
}

fn keyed(key: &str) -> JobOptions {
    options(|job| job.key = key.parse().ok())
}

fn for_good(error: &str) -> anabranch::Verdict {
    anabranch::Verdict::Fail { error: error.into() }
}
