//! Makes delayed jobs ready. Each queue has one alarm and an index of its own, and a turn takes a
//! bounded number of its jobs. So a million that fall due together delay no other queue.

use std::time::Duration;

use anabranch_types::{ErrorKind, Result};

use super::index;
use crate::clock::SteadyTime;
use crate::schema::{DelayAlarm, Job, Phase, Queue, QueueName, keys};
use crate::state::{Backlog, Transaction};

const JOBS_PER_TURN: usize = 128;
/// While packs are falling behind, a queue with more due jobs rests this long between turns.
pub const BACKLOG_PAUSE: Duration = Duration::from_millis(100);

/// Takes the turn of a queue whose alarm has gone off, and sets its next alarm.
pub fn take_turn(transaction: &mut Transaction, name: &QueueName) -> Result<()> {
    Queue::change(transaction, &name.namespace, &name.queue, |transaction, queue| {
        let Some((alarm, queue)) = queue.and_then(|queue| Some((queue.alarm?, queue))) else {
            return Ok(());
        };
        let (index, now) = (keys::delayed(queue.id), transaction.now.steady);
        let start = index.clone().number(alarm.start.0.0).number(alarm.start.1);
        let mut due =
            transaction.view().scan(index.all().from(start.as_bytes()), JOBS_PER_TURN + 1)?;
        let due_at = |key: &[u8]| SteadyTime(keys::second_number(key));
        let count = due.partition_point(|(key, _)| due_at(key) <= now).min(JOBS_PER_TURN);
        let next = due.split_off(count).into_iter().next();

        transaction.prefetch(due.iter().map(|(_, id)| keys::job(*id)));
        for (key, id) in due {
            match Job::indexed(transaction.view(), id) {
                Ok(job) if job.phase == Phase::Delayed => {
                    let ready = Job { phase: Phase::Ready, ..job.clone() };
                    index::update_in(transaction, Some(queue), Some(&job), Some(&ready))?;
                }
                Err(error) if *error.kind() != ErrorKind::Corrupt => return Err(error),
                // A repair indexes the job again or drops it. Until then the others go on.
                damaged => {
                    let error = damaged.err().map(tracing::field::display);
                    tracing::error!(error, job = %id, "a delayed job is set aside until the store is repaired");
                    transaction.delete(key);
                }
            }
        }
        queue.clear_alarm(transaction);
        let Some((key, id)) = next else { return Ok(()) };
        // An alarm for now goes behind those of the other queues that are due.
        let is_behind = due_at(&key) <= now && transaction.backlog() == Backlog::NearlyAPack;
        let at = if is_behind { now.after(BACKLOG_PAUSE) } else { due_at(&key).max(now) };
        let alarm = DelayAlarm { at, id: transaction.allocate_id(), start: (due_at(&key), id.0) };
        queue.set_alarm(transaction, &name.namespace, alarm)
    })
}
