//! Queues: their settings and counts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{JobState, Name, PageRequest, TargetChange};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueSettings {
    /// How long a claim or a renewal holds a job.
    pub lease: Duration,
    /// How long one attempt may take. Zero is no limit.
    pub timeout: Duration,
    /// How many attempts may fail before a job is dead.
    pub max_attempts: u32,
    /// The wait after a first failure. It doubles with each further one, and is jittered.
    pub backoff: Duration,
    pub max_backoff: Duration,
    /// How many jobs may run at once, over all workers. Zero is no limit.
    pub concurrency: u32,
    /// How many attempts may start in each `rate_period`. Zero is no limit.
    pub rate: u32,
    pub rate_period: Duration,
    /// How long a plain job is kept once it has succeeded or been cancelled.
    pub keep_finished: Duration,
    /// A paused queue takes jobs, and gives none out.
    pub paused: bool,
}

impl Default for QueueSettings {
    fn default() -> QueueSettings {
        QueueSettings {
            lease: Duration::from_secs(30),
            timeout: Duration::ZERO,
            max_attempts: 12,
            backoff: Duration::from_secs(1),
            max_backoff: Duration::from_hours(1),
            concurrency: 0,
            rate: 0,
            rate_period: Duration::from_secs(1),
            keep_finished: Duration::from_hours(7 * 24),
            paused: false,
        }
    }
}

/// The [`QueueSettings`] to change. The others stay as they are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueChanges {
    pub lease: Option<Duration>,
    pub timeout: Option<Duration>,
    pub max_attempts: Option<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
    pub concurrency: Option<u32>,
    pub rate: Option<u32>,
    pub rate_period: Option<Duration>,
    pub keep_finished: Option<Duration>,
    pub paused: Option<bool>,
    /// Only a server takes a target, since it is what delivers.
    pub target: Option<TargetChange>,
}

/// Changes a queue's settings, and creates it if it does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigureQueue {
    pub queue: Name,
    pub changes: QueueChanges,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueRef {
    pub queue: Name,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListQueues {
    pub page: PageRequest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueInfo {
    pub name: Name,
    pub settings: QueueSettings,
    pub counts: JobCounts,
    /// How long the oldest ready job has been ready.
    pub oldest_ready: Option<Duration>,
    /// For a push queue, the URL of its target up to the query.
    pub target: Option<String>,
}

/// How many jobs a queue retains in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobCounts {
    pub delayed: u64,
    pub ready: u64,
    pub running: u64,
    pub succeeded: u64,
    pub dead: u64,
    pub cancelled: u64,
}

impl JobCounts {
    pub fn of(&mut self, state: JobState) -> &mut u64 {
        match state {
            JobState::Delayed => &mut self.delayed,
            JobState::Ready => &mut self.ready,
            JobState::Running => &mut self.running,
            JobState::Succeeded => &mut self.succeeded,
            JobState::Dead => &mut self.dead,
            JobState::Cancelled => &mut self.cancelled,
        }
    }

    pub fn unfinished(&self) -> u64 {
        self.delayed + self.ready + self.running
    }
}
