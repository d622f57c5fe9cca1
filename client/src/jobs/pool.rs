//! Claiming jobs for a fixed number of handlers.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, Result};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::attempt::Workers;
use super::nudge::nudge_runtime;
use crate::{Job, JobHandler, Queue, StopSignals};

/// How long one claim waits, unless a job or a shutdown ends it. Proxies commonly cut off a call
/// that has been silent for 30 s or more.
const CLAIM_WAIT: Duration = Duration::from_secs(20);
/// A claim that is dropped may strand the jobs that it has just taken, so a shutdown waits for its
/// answer. This bounds that wait when the server does not answer.
const LAST_CLAIM_PATIENCE: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// A large pool claims in parts, so that the server works on one while the handlers do on another.
const MAX_CLAIM_JOBS: u32 = 96;
/// How long a shutdown waits for a server that does not answer. Leases then do the rest.
const SHUTDOWN_SLACK: Duration = Duration::from_secs(5);

/// Claims a queue's jobs and runs a handler on each, up to a fixed number at once.
///
/// The pool renews the jobs' leases, and keeps trying through any outage of the server. Dropping it
/// starts a [shutdown](Self::shutdown) with no grace, which goes on in the background.
#[must_use = "a pool stops when it is dropped"]
pub struct WorkerPool {
    stop_claiming: CancellationToken,
    hand_back: CancellationToken,
    done: Shared<BoxFuture<'static, Result<()>>>,
}

impl WorkerPool {
    /// Starts a pool in the background, which runs `handler` on up to `workers` jobs at once. The
    /// call fails if `workers` is 0.
    pub fn start(queue: impl Queue, workers: u32, handler: impl JobHandler) -> Result<WorkerPool> {
        if workers == 0 {
            return Err(Error::invalid("a worker pool needs at least one worker"));
        }
        let (stop_claiming, hand_back): (CancellationToken, CancellationToken) = Default::default();
        let dispatcher = Dispatcher {
            workers: Arc::new(Workers {
                queue,
                handler,
                stop_claiming: stop_claiming.clone(),
                hand_back: hand_back.clone(),
            }),
            free: Arc::new(Semaphore::new(workers as usize)),
        };
        nudge_runtime(Arc::downgrade(&dispatcher.free), workers as usize);
        let task = tokio::spawn(dispatcher.run(workers));
        let lost = |error| Err(Error::unavailable(format!("the worker pool was lost: {error}")));
        let done = task.map(move |ended| ended.unwrap_or_else(lost)).boxed().shared();
        Ok(WorkerPool { stop_claiming, hand_back, done })
    }

    /// Waits until the pool ends by itself, and gives the error that ended it. That happens only
    /// when a claim is refused for good, as it is for a token without the right to work on the
    /// queue.
    pub async fn wait(&self) -> Result<()> {
        self.done.clone().await
    }

    /// Works until the process gets one of the [`StopSignals`], and then
    /// [shuts down](Self::shutdown) with this `grace`. A second signal ends the grace early.
    pub async fn run(self, grace: Duration) -> Result<()> {
        let mut signals = StopSignals::listen()?;
        tokio::select! {
            ended = self.wait() => return ended,
            () = signals.next() => {}
        }
        self.shut_down_unless_hurried(grace, signals.next()).await
    }

    /// Stops claiming jobs, and gives the running ones `grace` to finish. Handlers that are still
    /// running after that are told to stop, and their jobs go back to the queue without counting as
    /// failures.
    pub async fn shutdown(self, grace: Duration) -> Result<()> {
        self.shut_down_unless_hurried(grace, pending()).await
    }

    async fn shut_down_unless_hurried(
        self,
        grace: Duration,
        hurry: impl Future<Output = ()>,
    ) -> Result<()> {
        self.stop_claiming.cancel();
        tokio::select! {
            biased;
            ended = self.wait() => return ended,
            _ = timeout(grace, hurry) => {}
        }
        self.hand_back.cancel();
        timeout(SHUTDOWN_SLACK, self.wait()).await.unwrap_or_else(|_| {
            Err(Error::unavailable(
                "the pool could not hand back every job; they return when their leases run out",
            ))
        })
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.stop_claiming.cancel();
        self.hand_back.cancel();
    }
}

struct Dispatcher<Q, H> {
    workers: Arc<Workers<Q, H>>,
    /// A permit for each worker that holds no job.
    free: Arc<Semaphore>,
}

impl<Q: Queue, H: JobHandler> Dispatcher<Q, H> {
    async fn run(self, workers: u32) -> Result<()> {
        let ended = self.dispatch().await;
        self.workers.stop_claiming.cancel();
        let _all_free = self.free.acquire_many(workers).await;
        ended
    }

    async fn dispatch(&self) -> Result<()> {
        while let Some(Ok(first)) =
            self.workers.stop_claiming.run_until_cancelled(self.free.acquire()).await
            // A worker can come free in the same moment as the pool is stopped.
            && !self.workers.stop_claiming.is_cancelled()
        {
            drop(first);
            let jobs = self.claim(MAX_CLAIM_JOBS.min(self.free.available_permits() as u32)).await?;
            for job in jobs {
                let (workers, worker) =
                    (self.workers.clone(), self.free.clone().acquire_owned().await);
                tokio::spawn(async move {
                    workers.work(job).await;
                    drop(worker);
                });
            }
        }
        Ok(())
    }

    async fn claim(&self, max_jobs: u32) -> Result<Vec<Job>> {
        let Workers { queue, stop_claiming, .. } = &*self.workers;
        let overdue = async {
            stop_claiming.cancelled().await;
            sleep(LAST_CLAIM_PATIENCE).await;
        };
        tokio::select! {
            biased;
            claimed = queue.claim_until(max_jobs, CLAIM_WAIT, stop_claiming.cancelled()) => match claimed {
                Err(error) if error.is_retryable() => {
                    tracing::warn!(%error, "cannot claim jobs; trying again");
                    stop_claiming.run_until_cancelled(sleep(PAUSE_AFTER_FAILURE)).await;
                    Ok(Vec::new())
                }
                claimed => claimed,
            },
            () = overdue => Ok(Vec::new()),
        }
    }
}
