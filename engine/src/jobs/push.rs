//! The engine's part in push queues: it keeps each target, which a server has sealed, and gives
//! jobs to whoever delivers for it.
//!
//! A target never changes. Setting one makes a new row with a higher id, so a server learns of
//! each by reading on from the last that it saw, and a claim that names an old one is refused. No
//! job can start towards a target once its replacement or removal has been acknowledged.

use std::time::Duration;

use anabranch_types::{Error, JobState, Name, QueueSettings, Result};

use super::attempts;
use crate::schema::{Job, PushQueue, Queue, QueueName, SealedTarget, TargetId, keys};
use crate::state::{Transaction, View, Wake};

const DEFAULT_CONCURRENCY: u32 = 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(3);
const TARGETS_PER_READ: usize = 1_000;

/// The most deliveries that one queue has running, whatever its concurrency.
pub const MAX_DELIVERIES: u32 = 1_000;

/// The oldest of the targets, in any namespace, that were set after `last`.
pub fn targets_after(view: View, last: TargetId) -> Result<Vec<PushQueue>> {
    let rows =
        view.scan(keys::targets().numbers(last.0.saturating_add(1)..u64::MAX), TARGETS_PER_READ)?;
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// Fails the queue's attempts that began before this run of the engine.
pub fn fail_interrupted(transaction: &mut Transaction, name: &QueueName) -> Result<()> {
    let queue = Queue::find(transaction.view(), &name.namespace, &name.queue)?;
    let running = keys::retained(queue.id, JobState::Running).all();
    let most = queue.counts.running.min(MAX_DELIVERIES.into()) as usize;
    let running = transaction.view().scan(running, most)?;
    Job::prefetch(transaction, running.iter().map(|(_, id)| *id));
    for (_, id) in running {
        attempts::interrupt(transaction, Job::indexed(transaction.view(), id)?)?;
    }
    Ok(())
}

/// Gives a queue the limits that it lacks when it gets its first target.
pub fn apply_defaults(settings: &mut QueueSettings) {
    if settings.concurrency == 0 {
        settings.concurrency = DEFAULT_CONCURRENCY;
    }
    if settings.timeout.is_zero() {
        settings.timeout = DEFAULT_TIMEOUT;
    }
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
        transaction.wake_line(QueueName::new(namespace, &queue.name), Wake::All);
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
