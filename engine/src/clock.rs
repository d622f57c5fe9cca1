//! The only source of time. Rules are handed a time; they never read a clock.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anabranch_types::Timestamp;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub trait Clock: Send + Sync + 'static {
    /// Time since some fixed moment. It never goes back.
    fn elapsed(&self) -> Duration;

    fn wall(&self) -> Timestamp;

    /// Ends once [`Clock::elapsed`] reaches `deadline`, or earlier: callers look again.
    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()>;
}

pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> SystemClock {
        SystemClock(Instant::now())
    }
}

impl Clock for SystemClock {
    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    fn wall(&self) -> Timestamp {
        SystemTime::now().into()
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(deadline.saturating_sub(self.elapsed())))
    }
}

/// A clock that moves only when it is told to, so that tests need not sleep.
pub struct ManualClock(watch::Sender<(Duration, Timestamp)>);

impl Default for ManualClock {
    fn default() -> ManualClock {
        const START: Timestamp = Timestamp(1_700_000_000_000_000);
        ManualClock(watch::Sender::new((Duration::ZERO, START)))
    }
}

impl ManualClock {
    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|(elapsed, wall)| (*elapsed, *wall) = (*elapsed + by, wall.after(by)));
    }

    /// Moves the wall clock alone.
    pub fn jump_wall(&self, by: Duration) {
        self.0.send_modify(|(_, wall)| *wall = wall.after(by));
    }
}

impl Clock for ManualClock {
    fn elapsed(&self) -> Duration {
        self.0.borrow().0
    }

    fn wall(&self) -> Timestamp {
        self.0.borrow().1
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        let mut time = self.0.subscribe();
        Box::pin(async move {
            if time.borrow_and_update().0 < deadline && time.changed().await.is_err() {
                std::future::pending().await
            }
        })
    }
}

/// Nanoseconds of running time, summed over every run of the engine on its store. Stamps order
/// batches and measure patience and leases, so neither an outage nor the wall clock affects those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp(pub u64);

impl Stamp {
    pub fn after(self, wait: Duration) -> Stamp {
        Stamp(self.0.saturating_add(wait.as_nanos().try_into().unwrap_or(u64::MAX)))
    }

    pub fn next(self) -> Stamp {
        Stamp(self.0.saturating_add(1))
    }

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Stamp) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Reads a [`Clock`] in stamps.
pub(crate) struct RunningTime {
    clock: Arc<dyn Clock>,
    /// A stamp, and what the clock read at it.
    origin: Mutex<(Stamp, Duration)>,
}

impl RunningTime {
    pub fn starting_at(stamp: Stamp, clock: Arc<dyn Clock>) -> RunningTime {
        RunningTime { origin: Mutex::new((stamp, clock.elapsed())), clock }
    }

    pub fn now(&self) -> Stamp {
        let (stamp, elapsed) = *self.origin.lock();
        stamp.after(self.clock.elapsed().saturating_sub(elapsed))
    }

    pub fn wall(&self) -> Timestamp {
        self.clock.wall()
    }

    /// Makes the present `stamp`, which leaves an outage out of the running time.
    pub fn set(&self, stamp: Stamp) {
        *self.origin.lock() = (stamp, self.clock.elapsed());
    }

    /// Batches that share one reading of the clock are stamped a little ahead of it.
    pub fn skip_ahead(&self, by: Duration) {
        let mut origin = self.origin.lock();
        origin.0 = origin.0.after(by);
    }

    /// Never ends without a deadline. It may end early.
    pub async fn sleep_until(&self, deadline: Option<Stamp>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        let (stamp, elapsed) = *self.origin.lock();
        self.clock.sleep_until(elapsed + deadline.since(stamp)).await;
    }
}
