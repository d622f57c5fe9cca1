//! Tells when a live response has been silent for long enough to say that it is alive.

use std::future::pending;
use std::pin::Pin;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// Beats come early by up to one such part of the period, so that the server wakes once for all
/// that fall in the same part.
const PARTS: u32 = 8;
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Heartbeat {
    period: Duration,
    /// It is moved only when it goes off, so a busy response does not set a timer for each update.
    timer: Pin<Box<Sleep>>,
}

impl Heartbeat {
    pub fn new(period: Duration) -> Heartbeat {
        Heartbeat { period, timer: Box::pin(sleep(Duration::ZERO)) }
    }

    /// `None` if a beat is due before `work` ends.
    pub async fn or<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let began = Instant::now();
        let beat = async {
            self.timer.as_mut().await;
            let Some(due) = due(began, self.period) else { return pending().await };
            self.timer.as_mut().reset(due);
            self.timer.as_mut().await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = beat => None,
        }
    }
}

/// When a silence that `began` calls for a beat. `None` is never.
fn due(began: Instant, period: Duration) -> Option<Instant> {
    let into_part =
        began.duration_since(*EPOCH).as_nanos().checked_rem((period / PARTS).as_nanos());
    began.checked_add(period - Duration::from_nanos_u128(into_part.unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn beats_are_never_late_and_fall_together() {
        let (period, mut moments) = (Duration::from_secs(20), BTreeSet::new());
        for began in (0..2_000).map(|step| *EPOCH + Duration::from_millis(10 * step)) {
            let due = due(began, period).unwrap();
            assert!((period - period / PARTS..=period).contains(&(due - began)));
            moments.insert(due);
        }
        assert_eq!(moments.len(), PARTS as usize);
    }
}
