//! Finds, changes and saves a queue's row.

use anabranch_types::{Error, Name, Result};

use crate::schema::{DelayAlarm, Queue, QueueId, QueueName, keys};
use crate::state::{Transaction, View, Wake};

impl Queue {
    pub fn get(view: View, namespace: &Name, name: &Name) -> Result<Option<Queue>> {
        view.get(&keys::queue(namespace, name))
    }

    pub fn find(view: View, namespace: &Name, name: &Name) -> Result<Queue> {
        Queue::get(view, namespace, name)?.ok_or_else(|| not_found(name))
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
        match Queue::get(transaction.view(), namespace, name)? {
            Some(queue) => queue.edit(transaction, namespace, |it, queue| rule(it, Some(queue))),
            None => rule(transaction, None),
        }
    }

    /// Does the same, but makes a queue that does not exist. If the rule writes nothing, it is not kept.
    pub fn change_or_create<T>(
        transaction: &mut Transaction,
        namespace: &Name,
        name: &Name,
        rule: impl FnOnce(&mut Transaction, &mut Queue) -> Result<T>,
    ) -> Result<T> {
        let queue = Queue::get(transaction.view(), namespace, name)?.unwrap_or_else(|| {
            let (id, name) = (QueueId(transaction.allocate_id()), name.clone());
            let (settings, counts, oldest_ready, target, starts, alarm, groups, minute) =
                Default::default();
            Queue {
                id,
                name,
                settings,
                counts,
                oldest_ready,
                target,
                starts,
                alarm,
                groups,
                minute,
            }
        });
        queue.edit(transaction, namespace, rule)
    }

    fn edit<T>(
        mut self,
        transaction: &mut Transaction,
        namespace: &Name,
        rule: impl FnOnce(&mut Transaction, &mut Queue) -> Result<T>,
    ) -> Result<T> {
        let changes = transaction.changes();
        let ended = self.turn_minute(transaction.now.steady);
        let answer = rule(transaction, &mut self)?;
        if transaction.changes() != changes {
            if self.available() > 0 {
                transaction.wake_line(QueueName::new(namespace, &self.name), Wake::InTurn);
            }
            if let Some(minute) = ended {
                transaction.put(keys::queue_minute(self.id, &minute), &minute)?;
            }
            transaction.put(keys::queue(namespace, &self.name), &self)?;
        }
        Ok(answer)
    }

    /// How many jobs could start, the rate and the limits for groups aside.
    pub fn available(&self) -> u64 {
        match self.settings.concurrency {
            _ if self.settings.paused => 0,
            0 => self.counts.ready,
            most => self.counts.ready.min(u64::from(most).saturating_sub(self.counts.running)),
        }
    }

    /// Replaces the queue's [`DelayAlarm`] with this one. The caller saves the queue.
    pub fn set_alarm(
        &mut self,
        transaction: &mut Transaction,
        namespace: &Name,
        alarm: DelayAlarm,
    ) -> Result<()> {
        self.clear_alarm(transaction);
        let alarm = self.alarm.insert(alarm);
        transaction.insert(keys::delay_alarm(alarm), &QueueName::new(namespace, &self.name))
    }

    pub fn clear_alarm(&mut self, transaction: &mut Transaction) {
        if let Some(alarm) = self.alarm.take() {
            transaction.delete(keys::delay_alarm(&alarm));
        }
    }
}

pub fn not_found(name: &Name) -> Error {
    Error::not_found(format!("queue {name} does not exist"))
}
