//! Where to start looking for a queue's oldest ready job. The jobs that have been claimed leave
//! tombstones in front of it, and a search from the start would step over them all.

use anabranch_types::{JobId, JobState, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Job, QueueId};
use crate::state::keys::{self, Keys};

#[derive(Default, Serialize, Deserialize)]
pub struct Frontier {
    /// No ready job has an earlier due time and id.
    start: (Timestamp, u64),
    /// The priority that all ready jobs share. Only then is the one that is claimed the oldest.
    priority: Option<i32>,
}

impl Frontier {
    pub fn note_ready(&mut self, job: &Job, is_alone: bool) {
        let (start, priority) = ((job.due, job.id.0), Some(job.terms.priority));
        if is_alone {
            *self = Frontier { start, priority };
        }
        self.start = self.start.min(start);
        self.priority = self.priority.filter(|_| self.priority == priority);
    }

    pub fn note_claimed(&mut self, job: &Job) {
        if self.priority.is_some() {
            self.start = (job.due, job.id.0);
        }
    }

    /// The queue's ready jobs, oldest first.
    pub fn ready(&self, queue: QueueId) -> Keys<JobId> {
        let (index, (Timestamp(due), id)) = (keys::retained(queue, JobState::Ready), self.start);
        index.all().from(index.clone().number(due).number(id).as_bytes())
    }
}
