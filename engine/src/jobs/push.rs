//! The engine's part in push queues: it keeps each target, which a server has sealed, and gives
//! jobs to whoever delivers for it.
//!
//! A target never changes. Setting one makes a new row with a higher id, so a server learns of
//! each by reading on from the last that it saw, and a claim that names an old one is refused. No
//! job can start towards a target once its replacement or removal has been acknowledged.

use std::time::Duration;

use anabranch_types::{
    Claim, Claimed, ConfigureQueue, Error, JobState, Name, QueueInfo, QueueSettings, Result,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Job, Queue, attempts, claim};
use crate::Engine;
use crate::state::{Topic, Transaction, View, keys};

const DEFAULT_CONCURRENCY: u32 = 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(3);
const TARGETS_PER_READ: usize = 1_000;

/// The most deliveries that one queue has running, whatever its concurrency.
pub const MAX_DELIVERIES: u32 = 1_000;

/// The default is before every target's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetId(pub(crate) u64);

/// All that the engine sees of a target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedTarget {
    /// What replies say of it.
    pub shown: String,
    pub ciphertext: Bytes,
}

/// A target's row. It lies apart from the queue's, which every change of a job rewrites.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PushQueue {
    pub id: TargetId,
    pub namespace: Name,
    pub queue: Name,
    pub target: SealedTarget,
}

impl Engine {
    /// Configures a queue with `target` in place of whatever the request says of one.
    pub async fn configure_push_queue(
        &self,
        namespace: &Name,
        request: ConfigureQueue,
        target: SealedTarget,
    ) -> Result<QueueInfo> {
        self.configure(namespace, request, Some(target)).await
    }

    /// Waits until there are targets, in any namespace, that were set after `last`, and gives the
    /// oldest of them. Safe to cancel.
    pub async fn next_push_queues(&self, last: TargetId) -> Result<Vec<PushQueue>> {
        let later = move |view: View| {
            let rows =
                view.scan(keys::targets().numbers(last.0 + 1..u64::MAX), TARGETS_PER_READ)?;
            Ok(rows.into_iter().map(|(_, row)| row).collect::<Vec<_>>())
        };
        self.long_poll(Topic::TARGETS, Duration::MAX, later, |found| !found.is_empty()).await
    }

    /// Waits for jobs until `give_up` ends, at no cost while there are none. It fails as not found
    /// as soon as the queue no longer has this target.
    pub async fn claim_to_push(
        &self,
        push: &PushQueue,
        max_jobs: u32,
        give_up: impl Future<Output = ()>,
    ) -> Result<Claimed> {
        let request = Claim {
            queue: push.queue.clone(),
            max_jobs,
            wait: Duration::MAX,
            lease: None,
            id: None,
        };
        claim::claim_until(self, &push.namespace, request, Some(push.id), give_up).await
    }

    /// Fails the queue's attempts that began before this run of the engine. Deliveries end with
    /// their server, so there is no worker to wait for.
    pub async fn fail_interrupted(&self, push: &PushQueue) -> Result<()> {
        let (namespace, name) = (push.namespace.clone(), push.queue.clone());
        self.commit(0, move |transaction| {
            let queue = Queue::find(transaction.view(), &namespace, &name)?;
            let running = keys::retained(queue.id, JobState::Running).all();
            let most = queue.counts.running.min(MAX_DELIVERIES.into()) as usize;
            for (_, id) in transaction.view().scan(running, most)? {
                attempts::interrupt(transaction, Job::indexed(transaction.view(), id)?)?;
            }
            Ok(())
        })
        .await
    }
}

/// What a queue's settings become when it gets its first target.
pub fn with_defaults(mut settings: QueueSettings) -> QueueSettings {
    if settings.concurrency == 0 {
        settings.concurrency = DEFAULT_CONCURRENCY;
    }
    if settings.timeout.is_zero() {
        settings.timeout = DEFAULT_TIMEOUT;
    }
    settings
}

/// The caller must then save the queue, or delete it.
pub fn replace(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &mut Queue,
    target: Option<SealedTarget>,
) -> Result<()> {
    if let Some(old) = queue.target.take() {
        transaction.delete(keys::targets().number(old.0));
        transaction.wake_workers(namespace, &queue.name);
    }
    let Some(target) = target else { return Ok(()) };
    let id = TargetId(transaction.allocate_id());
    queue.target = Some(id);
    let row = PushQueue { id, namespace: namespace.clone(), queue: queue.name.clone(), target };
    transaction.insert(keys::targets().number(id.0), &row)
}

pub fn check_current(queue: Option<&Queue>, target: TargetId) -> Result<()> {
    if queue.and_then(|queue| queue.target) != Some(target) {
        return Err(Error::not_found("the queue no longer has this target"));
    }
    Ok(())
}

pub fn shown(view: View, namespace: &Name, queue: &Queue) -> Result<Option<String>> {
    let Some(id) = queue.target else { return Ok(None) };
    if let Some(row) = view.get(&keys::targets().number(id.0))? {
        return Ok(Some(row.target.shown));
    }
    // It has been replaced since the queue's row was read.
    match Queue::get(view, namespace, &queue.name)? {
        Some(newer) if newer.target == Some(id) => Err(Error::corrupt(format!(
            "the store is damaged: the target of queue {} is missing",
            queue.name
        ))),
        Some(newer) => shown(view, namespace, &newer),
        None => Ok(None),
    }
}
