//! A queue's row: its settings, its counts, and how many jobs it may give out.

use std::time::Duration;

use anabranch_types::{Error, JobCounts, Name, QueueChanges, QueueSettings, Result, TargetChange};
use serde::{Deserialize, Serialize};

use super::frontier::Frontier;
use super::push::{self, SealedTarget, TargetId};
use crate::clock::Stamp;
use crate::state::{Transaction, View, keys};

/// A worker could not renew a shorter one in time.
const MIN_LEASE: Duration = Duration::from_millis(10);
const MAX_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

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
    let old = &queue.settings;
    queue.settings = QueueSettings {
        lease: changes.lease.unwrap_or(old.lease),
        timeout: changes.timeout.unwrap_or(old.timeout),
        max_attempts: changes.max_attempts.unwrap_or(old.max_attempts),
        backoff: changes.backoff.unwrap_or(old.backoff),
        max_backoff: changes.max_backoff.unwrap_or(old.max_backoff),
        concurrency: changes.concurrency.unwrap_or(old.concurrency),
        rate: changes.rate.unwrap_or(old.rate),
        rate_period: changes.rate_period.unwrap_or(old.rate_period),
        keep_finished: changes.keep_finished.unwrap_or(old.keep_finished),
        paused: changes.paused.unwrap_or(old.paused),
    };
    check_settings(&queue.settings)?;
    if target.is_some() || changes.target == Some(TargetChange::Remove) {
        push::replace(transaction, namespace, &mut queue, target)?;
    }
    queue.save(transaction, namespace)
}

fn check_settings(settings: &QueueSettings) -> Result<()> {
    check_lease(settings.lease)?;
    check_retries(Some(settings.max_attempts), Some(settings.backoff), Some(settings.max_backoff))?;
    check_duration("timeout", settings.timeout)?;
    check_duration("keep_finished", settings.keep_finished)?;
    check_duration("rate_period", settings.rate_period)?;
    if settings.rate_period.is_zero() {
        return Err(Error::invalid("rate_period must be longer than zero"));
    }
    Ok(())
}

pub fn check_lease(lease: Duration) -> Result<()> {
    if lease < MIN_LEASE {
        return Err(Error::invalid(format!("a lease must be at least {MIN_LEASE:?}")));
    }
    check_duration("lease", lease)
}

pub fn check_retries(
    max_attempts: Option<u32>,
    backoff: Option<Duration>,
    max_backoff: Option<Duration>,
) -> Result<()> {
    if max_attempts == Some(0) {
        return Err(Error::invalid("max_attempts must be at least 1"));
    }
    if let Some((first, most)) = backoff.zip(max_backoff).filter(|(first, most)| first > most) {
        return Err(Error::invalid(format!(
            "backoff ({first:?}) cannot be longer than max_backoff ({most:?})"
        )));
    }
    check_duration("backoff", backoff.unwrap_or_default())?;
    check_duration("max_backoff", max_backoff.unwrap_or_default())
}

pub fn check_duration(setting: &str, duration: Duration) -> Result<()> {
    if duration > MAX_DURATION {
        return Err(Error::invalid(format!("{setting} cannot be longer than 100 years")));
    }
    Ok(())
}
