//! Changes a queue's settings and its push target.

use anabranch_types::{Name, QueueChanges, QueueSettings, Result, TargetChange};

use super::push;
use crate::schema::{Queue, SealedTarget};
use crate::state::Transaction;

/// `target` stands in for the one that `changes` may set, which only a server can seal.
pub fn configure(
    transaction: &mut Transaction,
    namespace: &Name,
    name: &Name,
    changes: &QueueChanges,
    target: Option<SealedTarget>,
) -> Result<()> {
    if changes.must_exist {
        Queue::find(transaction.view(), namespace, name)?;
    }
    Queue::change_or_create(transaction, namespace, name, |transaction, queue| {
        if target.is_some() && queue.target.is_none() {
            push::apply_defaults(&mut queue.settings);
        }
        let group_limits =
            |it: &QueueSettings| (it.group_concurrency, it.group_rate, it.rate_period);
        let old_limits = group_limits(&queue.settings);
        queue.settings = queue.settings.changed_by(changes);
        queue.groups.limits_version += u64::from(group_limits(&queue.settings) != old_limits);
        queue.settings.check()?;
        if target.is_some() || changes.target == Some(TargetChange::Remove) {
            push::replace(transaction, namespace, queue, target)?;
        }
        // The queue's own row may be all that changes.
        transaction.tick();
        Ok(())
    })
}
