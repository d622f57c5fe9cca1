//! Runs a worker pool for each target, from when it is set until the engine refuses its claims.
//! An idle one is two parked tasks: it has no timer and makes no calls.

use std::sync::Arc;
use std::time::Duration;

use anabranch::{Client, WorkerPool};
use anabranch_engine::{Engine, MAX_DELIVERIES, PushQueue, TargetId};
use anabranch_types::{
    Backend, Claim, Claimed, Error, ErrorKind, Finish, FinishAndClaim, FinishedAndClaimed, Name,
    Result,
};
use futures::FutureExt;
use opentelemetry_sdk::trace::SdkTracer;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::attempt::Courier;
use super::overlay::{Overlaid, Overlay};
use super::sealing::Targets;
use super::throttle::Throttle;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// One engine's deliveries. Dropping it stops them without waiting.
#[must_use = "delivery stops when this is dropped"]
pub struct Delivery {
    stop: DropGuard,
    running: JoinHandle<()>,
}

impl Delivery {
    pub(super) fn start(
        targets: Targets,
        tracer: Option<SdkTracer>,
        engine: Engine,
        grace: Duration,
    ) -> Delivery {
        let stop = CancellationToken::new();
        let running =
            tokio::spawn(Pools { targets, tracer, engine, stop: stop.clone(), grace }.run());
        Delivery { stop: stop.drop_guard(), running }
    }

    /// Running deliveries have the grace time to finish, and the rest are handed back without
    /// spending their budget. That takes the engine, so close it afterwards.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.running.await;
    }
}

#[derive(Clone)]
struct Pools {
    targets: Targets,
    tracer: Option<SdkTracer>,
    engine: Engine,
    stop: CancellationToken,
    grace: Duration,
}

impl Pools {
    async fn run(self) {
        let pools = TaskTracker::new();
        self.stop.run_until_cancelled(self.start_pools(&pools)).await;
        pools.close();
        pools.wait().await;
    }

    async fn start_pools(&self, pools: &TaskTracker) {
        let mut last = TargetId::default();
        loop {
            match self.engine.next_push_queues(last).await {
                Ok(queues) => {
                    for queue in queues {
                        last = queue.id;
                        pools.spawn(self.clone().serve(Arc::new(queue)));
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot list the push queues; trying again");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    async fn serve(self, queue: Arc<PushQueue>) {
        match self.run_pool(&queue).await {
            Err(error) if *error.kind() != ErrorKind::NotFound => {
                let PushQueue { namespace, queue, .. } = &*queue;
                tracing::error!(%namespace, %queue, %error, "a push queue's jobs are left waiting");
            }
            _ => {}
        }
    }

    async fn run_pool(&self, queue: &Arc<PushQueue>) -> Result<()> {
        let throttle = Throttle::default();
        let courier = Courier {
            sender: self.targets.sender.clone(),
            queue: queue.clone(),
            target: self.targets.open(queue)?,
            engine: self.engine.clone(),
            throttle: throttle.clone(),
            tracer: self.tracer.clone(),
        };
        // If this fails, those jobs come back when their leases run out.
        let _ = self.engine.fail_interrupted(queue).await;

        let stop = self.stop.child_token();
        let claims = Claims { engine: self.engine.clone(), queue: queue.clone(), stop, throttle };
        let client = Client::new(Arc::new(Overlaid(claims))).namespace(&queue.namespace)?;
        // The engine holds the queue to its concurrency, so a change of that needs no new pool.
        let pool = WorkerPool::start(client.queue(&queue.queue)?, MAX_DELIVERIES, courier)?;
        match self.stop.run_until_cancelled(pool.wait()).await {
            Some(ended) => ended,
            None => pool.shutdown(self.grace).await,
        }
    }
}

/// The engine as one target's pool sees it: a claim waits for as long as it takes, and is refused
/// as not found once the pool has no more to do. No job is claimed while the queue is paused.
struct Claims {
    engine: Engine,
    queue: Arc<PushQueue>,
    stop: CancellationToken,
    throttle: Throttle,
}

impl Overlay for Claims {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    async fn claim(&self, _: &Name, request: Claim) -> Result<Claimed> {
        self.stop.run_until_cancelled(self.throttle.resumed()).await;
        if self.stop.is_cancelled() {
            return Err(Error::not_found("delivery has stopped"));
        }
        let give_up = self.stop.run_until_cancelled(self.throttle.paused()).map(drop);
        self.engine.claim_to_push(&self.queue, request.max_jobs, give_up).await
    }

    async fn finish_and_claim(
        &self,
        namespace: &Name,
        request: FinishAndClaim,
    ) -> Result<FinishedAndClaimed> {
        if !self.throttle.is_paused() {
            return self.engine.finish_and_claim(namespace, request).await;
        }
        let finish = Finish { queue: request.queue, attempts: request.attempts };
        let answers = self.engine.finish(namespace, finish).await?.answers;
        Ok(FinishedAndClaimed { answers, jobs: Vec::new() })
    }
}
