//! What a case is given, and the short forms that the cases share.

use std::time::Duration;

use anabranch_types::{ErrorKind, QueueSettings, Result};
use futures::TryStreamExt;
use tokio::time::sleep;

use crate::{DeadJob, DeadLetters, Job, Queue};

/// Longer than a case may take, so it stands for "never".
pub const HOUR: Duration = Duration::from_hours(1);
pub const MOMENT: Duration = Duration::from_millis(20);

/// The back end under test.
pub trait Subject {
    /// The back end's type of queue.
    type Queue: DeadLetters + Clone;

    /// Opens a queue. Only `lease`, `timeout`, `max_attempts`, `backoff` and `max_backoff` ever differ
    /// from their defaults.
    fn open(
        &self,
        name: &str,
        settings: QueueSettings,
    ) -> impl Future<Output = Result<Self::Queue>>;

    /// Stops the back end, as abruptly as it claims to survive, and starts it again. The queues that
    /// are open must carry on by themselves.
    fn restart(&self) -> impl Future<Output = Result<()>>;
}

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Ends the case with a fault unless the condition holds.
macro_rules! require {
    ($holds:expr, $($fault:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($fault)+).into());
        }
    };
}

macro_rules! require_eq {
    ($found:expr, $wanted:expr) => {
        let (found, wanted) = (&$found, &$wanted);
        require!(found == wanted, "{} is {found:?}, not {wanted:?}", stringify!($found));
    };
}

pub struct Case<'a, S> {
    pub subject: &'a S,
    pub random: fastrand::Rng,
    queue: String,
}

impl<'a, S: Subject> Case<'a, S> {
    pub fn new(subject: &'a S, name: &str, seed: u64) -> Self {
        Case { subject, random: fastrand::Rng::with_seed(seed), queue: format!("{name}-{seed}") }
    }

    /// Unless the case changes them, no lease runs out and a backoff is over in a moment.
    pub async fn open(&self, change: impl FnOnce(&mut QueueSettings)) -> Result<S::Queue> {
        let (lease, backoff, max_backoff) = (HOUR, MOMENT, MOMENT);
        let mut settings = QueueSettings { lease, backoff, max_backoff, ..Default::default() };
        change(&mut settings);
        self.subject.open(&self.queue, settings).await
    }
}

pub async fn next_job(queue: &impl Queue) -> Outcome<Job> {
    let mut jobs = queue.claim(1, HOUR).await?;
    require_eq!(jobs.len(), 1);
    Ok(jobs.remove(0))
}

pub async fn dead_jobs(queue: &impl DeadLetters) -> Result<Vec<DeadJob>> {
    queue.dead_jobs().try_collect().await
}

pub async fn until_empty(queue: &impl Queue) -> Result<()> {
    while queue.len().await? > 0 {
        sleep(MOMENT).await;
    }
    Ok(())
}

pub fn is_lost(answer: &Result<()>) -> bool {
    answer.as_ref().is_err_and(|error| *error.kind() == ErrorKind::LeaseLost)
}
