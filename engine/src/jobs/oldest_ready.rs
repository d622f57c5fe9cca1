//! Where to start looking for a queue's oldest ready job. The jobs that have been claimed leave
//! tombstones in front of it, and a search from the start would step over them all.

use anabranch_types::{JobId, JobState};

use crate::clock::SteadyTime;
use crate::schema::{Job, Keys, OldestReady, QueueId, keys};

impl OldestReady {
    pub fn note_ready(&mut self, job: &Job, is_alone: bool) {
        // Where groups take turns, the job that is claimed need not be the oldest.
        let priority = job.terms.group.is_none().then_some(job.terms.priority);
        let start = (job.due, job.id.0);
        if is_alone {
            *self = OldestReady { start, priority };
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
        let (index, (SteadyTime(due), id)) = (keys::retained(queue, JobState::Ready), self.start);
        index.all().from(index.clone().number(due).number(id).as_bytes())
    }
}
