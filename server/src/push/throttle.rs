//! Pauses a queue's deliveries while its target says that it has too many.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// A target that names no wait is given the first of these, doubled each time that it refuses
/// again, up to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// Clones share one queue's pause.
#[derive(Clone, Default)]
pub struct Throttle(watch::Sender<Pauses>);

#[derive(Default)]
struct Pauses {
    /// When the latest pause ends, or ended.
    until: Option<Instant>,
    /// How many pauses have begun since the target last took a job.
    in_a_row: u32,
}

impl Pauses {
    fn end(&self) -> Option<Instant> {
        self.until.filter(|until| *until > Instant::now())
    }
}

impl Throttle {
    /// Begins or lengthens a pause, for the time that the target `asked`. Gives how long the job
    /// that was refused should wait.
    pub fn pause(&self, asked: Option<Duration>) -> Duration {
        let mut wait = FIRST_PAUSE;
        self.0.send_modify(|pauses| {
            // Deliveries that were running together are refused together, and count once.
            pauses.in_a_row = pauses.in_a_row.saturating_add(pauses.end().is_none().into());
            let doubled = FIRST_PAUSE * 2u32.saturating_pow(pauses.in_a_row.saturating_sub(1));
            wait = asked.unwrap_or(doubled.min(LONGEST_PAUSE));
            pauses.until = pauses.until.max(Some(Instant::now() + wait));
        });
        wait
    }

    /// Notes that the target took a job, so that its next pause is a short one again.
    pub fn relax(&self) {
        self.0.send_if_modified(|pauses| {
            pauses.in_a_row = 0;
            false
        });
    }

    pub fn is_paused(&self) -> bool {
        self.0.borrow().end().is_some()
    }

    /// Waits for a pause to begin.
    pub async fn paused(&self) {
        // It fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(|pauses| pauses.end().is_some()).await;
    }

    /// Waits until there is no pause.
    pub async fn resumed(&self) {
        let end = || self.0.borrow().end();
        while let Some(end) = end() {
            sleep_until(end).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_doubles_once_for_each_round_of_refusals_until_a_job_is_taken() {
        let throttle = Throttle::default();
        let round = || {
            let waits = [throttle.pause(None), throttle.pause(None)];
            assert!(waits[0] == waits[1] && throttle.is_paused());
            throttle.0.send_modify(|pauses| pauses.until = None);
            waits[0].as_secs()
        };
        assert_eq!([(); 8].map(|()| round()), [1, 2, 4, 8, 16, 32, 60, 60]);
        assert!((0..100).all(|_| round() == 60));
        throttle.relax();
        assert_eq!(round(), 1);
    }
}
