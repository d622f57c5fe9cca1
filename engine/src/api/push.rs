//! The calls by which a server delivers the jobs of push queues.

use std::time::Duration;

use anabranch_types::{Claim, Claimed, ConfigureQueue, Lease, Name, QueueInfo, Result};

use super::claims;
use super::engine::Engine;
use super::reads::{Wait, long_poll};
use crate::jobs::{attempts, inspect, push, settings};
use crate::schema::{PushQueue, QueueName, SealedTarget, TargetId};
use crate::state::{Subject, View};

impl Engine {
    /// Configures a queue with `target` in place of whatever the request says of one.
    pub async fn configure_push_queue(
        &self,
        namespace: &Name,
        request: ConfigureQueue,
        target: SealedTarget,
    ) -> Result<QueueInfo> {
        configure(self, namespace, request, Some(target)).await
    }

    /// Waits until there are targets, in any namespace, that were set after `last`, and gives the
    /// oldest of them. It is safe to cancel.
    pub async fn next_push_queues(&self, last: TargetId) -> Result<Vec<PushQueue>> {
        let later = move |view: View| push::targets_after(view, last);
        long_poll(self, Wait::endless(Subject::TARGETS), later, |found| !found.is_empty()).await
    }

    /// Waits for jobs until `give_up` ends, at no cost while there are none. It fails as not found
    /// as soon as the queue no longer has this target.
    pub async fn claim_to_push(
        &self,
        push: &PushQueue,
        max_jobs: u32,
        give_up: impl Future<Output = ()>,
    ) -> Result<Claimed> {
        let queue = push.queue.clone();
        let request = Claim { queue, max_jobs, wait: Duration::MAX, lease: None, id: None };
        claims::claim_until(self, &push.namespace, request, Some(push.id), give_up).await
    }

    /// Ends a delivery whose target asked for a wait. With an `error` the attempt fails, and the
    /// next comes after the longer of `wait` and the backoff. Without one, no attempt is spent.
    /// A failure that is reported for this attempt afterwards changes nothing.
    pub async fn put_off(&self, lease: Lease, wait: Duration, error: Option<String>) -> Result<()> {
        self.runner()
            .commit(0, move |it| attempts::put_off(it, lease, wait, error.as_deref()))
            .await
    }

    /// Fails the queue's attempts that began before this run of the engine. Deliveries end with
    /// their server, so there is no worker to wait for.
    pub async fn fail_interrupted(&self, push: &PushQueue) -> Result<()> {
        let queue = QueueName::new(&push.namespace, &push.queue);
        self.runner()
            .commit(0, move |transaction| push::fail_interrupted(transaction, &queue))
            .await
    }
}

/// Changes a queue's settings, and its target if one is given, and says how the queue then stands.
pub async fn configure(
    engine: &Engine,
    namespace: &Name,
    ConfigureQueue { queue, changes }: ConfigureQueue,
    target: Option<SealedTarget>,
) -> Result<QueueInfo> {
    engine.limits().check_name(&queue)?;
    engine.limits().check_name(namespace)?;
    let (runner, name) = (engine.runner(), QueueName::new(namespace, &queue));
    let changed = name.clone();
    runner
        .commit(0, move |it| {
            settings::configure(it, &changed.namespace, &changed.queue, &changes, target)
        })
        .await?;
    let now = runner.time.now();
    runner.query(move |view| inspect::named_queue(view, &name, &now)).await
}
