//! A queue's row: its settings, its counts, and how many jobs it may give out.

use anabranch_types::{Error, JobCounts, Name, QueueChanges, QueueSettings, Result, TargetChange};
pub use anabranch_types::{check_duration, check_lease, check_retries};
use serde::{Deserialize, Serialize};

use super::frontier::Frontier;
use super::push::{self, SealedTarget, TargetId};
use crate::clock::Stamp;
use crate::state::{Transaction, View, keys};

/// Tells a queue from any earlier or later one of the same name.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct QueueId(pub u64);

#[derive(Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub name: Name,
    pub settings: QueueSettings,
    pub counts: JobCounts,
    pub frontier: Frontier,
    pub target: Option<TargetId>,
    /// A rate period begins with the first claim after the last period ended.
    period_began: Stamp,
    started_in_period: u32,
}

impl Queue {
    pub fn get(view: View, namespace: &Name, name: &Name) -> Result<Option<Queue>> {
        view.get(&keys::queues(namespace).name(name))
    }

    pub fn find(view: View, namespace: &Name, name: &Name) -> Result<Queue> {
        Queue::get(view, namespace, name)?.ok_or_else(|| not_found(name))
    }

    /// A new queue exists only once it is saved.
    pub fn get_or_new(
        transaction: &mut Transaction,
        namespace: &Name,
        name: &Name,
    ) -> Result<Queue> {
        if let Some(queue) = Queue::get(transaction.view(), namespace, name)? {
            return Ok(queue);
        }
        let (id, name) = (QueueId(transaction.allocate_id()), name.clone());
        let (settings, counts, frontier, target, period_began, started_in_period) =
            Default::default();
        Ok(Queue { id, name, settings, counts, frontier, target, period_began, started_in_period })
    }

    /// Runs a rule that changes jobs with [`update_in`](super::index::update_in), and then saves
    /// their queue once, over anything else that the rule wrote to its row. The rule gets `None` for a
    /// queue that does not exist.
    pub fn change<T>(
        transaction: &mut Transaction,
        namespace: &Name,
        name: &Name,
        rule: impl FnOnce(&mut Transaction, Option<&mut Queue>) -> Result<T>,
    ) -> Result<T> {
        let (mut queue, changes) =
            (Queue::get(transaction.view(), namespace, name)?, transaction.changes());
        let answer = rule(transaction, queue.as_mut())?;
        if let Some(queue) = queue.filter(|_| transaction.changes() != changes) {
            queue.save(transaction, namespace)?;
        }
        Ok(answer)
    }

    pub fn save(&self, transaction: &mut Transaction, namespace: &Name) -> Result<()> {
        if self.available() > 0 {
            transaction.wake_workers(namespace, &self.name);
        }
        transaction.put(keys::queues(namespace).name(&self.name), self)
    }

    /// How many jobs could start, the rate limit aside.
    pub fn available(&self) -> u64 {
        match self.settings.concurrency {
            _ if self.settings.paused => 0,
            0 => self.counts.ready,
            most => self.counts.ready.min(u64::from(most).saturating_sub(self.counts.running)),
        }
    }

    /// How many jobs the rate limit lets start at `now`, or when it will next let any.
    pub fn allowance(&self, now: Stamp) -> Result<u64, Stamp> {
        match self.settings.rate {
            0 => Ok(u64::MAX),
            rate if now >= self.period_ends() => Ok(rate.into()),
            rate if self.started_in_period < rate => Ok((rate - self.started_in_period).into()),
            _ => Err(self.period_ends()),
        }
    }

    pub fn note_started(&mut self, jobs: u32, now: Stamp) {
        if self.started_in_period == 0 || now >= self.period_ends() {
            (self.period_began, self.started_in_period) = (now, 0);
        }
        self.started_in_period = self.started_in_period.saturating_add(jobs);
    }

    fn period_ends(&self) -> Stamp {
        self.period_began.after(self.settings.rate_period)
    }
}

pub fn not_found(name: &Name) -> Error {
    Error::not_found(format!("queue {name} does not exist"))
}

pub fn configure(
    transaction: &mut Transaction,
    namespace: &Name,
    name: &Name,
    changes: &QueueChanges,
    target: Option<SealedTarget>,
) -> Result<()> {
    let mut queue = Queue::get_or_new(transaction, namespace, name)?;
    if target.is_some() && queue.target.is_none() {
        queue.settings = push::with_defaults(queue.settings);
    }
    queue.settings = queue.settings.changed_by(changes);
    queue.settings.check()?;
    if target.is_some() || changes.target == Some(TargetChange::Remove) {
        push::replace(transaction, namespace, &mut queue, target)?;
    }
    queue.save(transaction, namespace)
}
