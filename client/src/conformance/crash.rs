//! The case in which a worker is killed and the back end restarted, in the middle of the work.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anabranch_types::{JobId, JobOptions, Result, Verdict};
use futures::future::{try_join, try_join_all};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::case::{Case, HOUR, Outcome, Subject, dead_jobs, until_empty};
use crate::{IntoData, Job, Queue, WorkerPool};

const LEASE: Duration = Duration::from_secs(1);
const WORKERS: u32 = 8;
/// This many are enqueued before the restart, and as many during it.
const JOBS: usize = 150;

type Done = Arc<Mutex<BTreeSet<JobId>>>;

pub async fn no_job_is_lost_to_a_killed_worker_and_a_restart(
    mut case: Case<'_, impl Subject>,
) -> Outcome {
    let queue = case.open(|it| (it.lease, it.max_attempts) = (LEASE, 100)).await?;
    let enqueue_all = || try_join_all((0..JOBS).map(|_| queue.enqueue("precious")));
    let (mut acknowledged, done) = (BTreeSet::from_iter(enqueue_all().await?), Done::default());

    let killed = CancellationToken::new();
    let mortal = Mortal { queue: queue.clone(), killed: killed.clone() };
    let (_victim, _never) = start_and_stall(mortal, case.random.usize(..JOBS / 3), &done).await?;
    killed.cancel();

    // The survivor's jobs are running while the back end goes down, and so are the enqueues.
    let (survivor, go_on) =
        start_and_stall(queue.clone(), case.random.usize(..JOBS / 3), &done).await?;
    let (during, ()) = try_join(enqueue_all(), case.subject.restart()).await?;
    acknowledged.extend(during);
    go_on.cancel();
    tokio::select! {
        emptied = until_empty(&queue) => emptied?,
        ended = survivor.wait() => return Err(format!("the pool ended with {ended:?}").into()),
    }
    survivor.shutdown(HOUR).await?;

    require_eq!(acknowledged.len(), 2 * JOBS);
    let lost: Vec<_> = acknowledged.difference(&done.lock()).copied().collect();
    require!(lost.is_empty(), "these jobs were acknowledged, and never done: {lost:?}");
    require_eq!(dead_jobs(&queue).await?, []);
    Ok(())
}

/// Starts a pool that does `quota` jobs, and returns once each of its workers is stalled in one more.
/// They go on when the token is cancelled.
async fn start_and_stall(
    queue: impl Queue,
    quota: usize,
    done: &Done,
) -> Outcome<(WorkerPool, CancellationToken)> {
    let (go_on, stalled) = (CancellationToken::new(), Arc::new(Semaphore::new(0)));
    let (shared, started) = ((go_on.clone(), stalled.clone(), done.clone()), AtomicUsize::new(0));
    let pool = WorkerPool::start(queue, WORKERS, move |job: Job| {
        let (go_on, stalled, done) = shared.clone();
        let must_stall = started.fetch_add(1, Ordering::Relaxed) >= quota;
        async move {
            if must_stall {
                stalled.add_permits(1);
                go_on.cancelled().await;
            }
            done.lock().insert(job.id());
            Ok(())
        }
    })?;
    stalled.acquire_many(WORKERS).await?.forget();
    Ok((pool, go_on))
}

/// A worker's way to its queue. After the kill no call leaves it, which is all that a back end sees
/// of a process that was killed.
struct Mortal<Q> {
    queue: Q,
    killed: CancellationToken,
}

impl<Q> Mortal<Q> {
    async fn while_alive<T>(&self, call: impl Future<Output = T>) -> T {
        match self.killed.run_until_cancelled(call).await {
            Some(answer) => answer,
            None => pending().await,
        }
    }
}

impl<Q: Queue> Queue for Mortal<Q> {
    async fn enqueue_with(&self, job: impl IntoData + Send, options: JobOptions) -> Result<JobId> {
        self.while_alive(self.queue.enqueue_with(job, options)).await
    }

    async fn claim(&self, max_jobs: u32, wait: Duration) -> Result<Vec<Job>> {
        self.while_alive(self.queue.claim(max_jobs, wait)).await
    }

    async fn renew(&self, job: &Job) -> Result<()> {
        self.while_alive(self.queue.renew(job)).await
    }

    async fn finish(&self, job: &Job, verdict: Verdict) -> Result<()> {
        self.while_alive(self.queue.finish(job, verdict)).await
    }

    async fn len(&self) -> Result<u64> {
        self.while_alive(self.queue.len()).await
    }
}
