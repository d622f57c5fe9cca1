//! Where time comes from: the system, or a test.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anabranch_types::Timestamp;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;

const PULSE_INTERVAL: Duration = Duration::from_millis(100);
/// A pulse that comes later than this after the last one shows that the process did not run.
const LONGEST_PULSE_GAP: Duration = Duration::from_millis(300);

pub trait Clock: Send + Sync + 'static {
    fn read(&self) -> Reading;

    fn wall(&self) -> Timestamp {
        self.read().wall
    }

    /// Ends once [`Reading::elapsed`] reaches `deadline`. It may end earlier, so callers look again.
    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// The time since some fixed moment. It never goes back.
    pub elapsed: Duration,
    /// The part of that time in which the process was frozen, by a signal or with its machine.
    pub frozen: Duration,
    pub wall: Timestamp,
}

#[derive(Default)]
pub struct SystemClock;

/// The system does not say when a process was frozen. So one thread reads the clock at a steady
/// rate, and whoever reads it first after a long gap counts that gap as a freeze.
struct Pulse {
    began: Instant,
    last: Mutex<Reading>,
    /// Without the thread, a gap says only that the engine was idle.
    is_beating: bool,
}

static PULSE: LazyLock<Pulse> = LazyLock::new(|| {
    let beat = || {
        loop {
            thread::sleep(PULSE_INTERVAL);
            SystemClock.read();
        }
    };
    let is_beating = thread::Builder::new().name("anabranch-pulse".into()).spawn(beat).is_ok();
    Pulse { began: Instant::now(), last: Mutex::default(), is_beating }
});

impl Clock for SystemClock {
    fn read(&self) -> Reading {
        let mut last = PULSE.last.lock();
        let elapsed = PULSE.began.elapsed();
        let gap = elapsed.saturating_sub(last.elapsed);
        if gap > LONGEST_PULSE_GAP && PULSE.is_beating {
            last.frozen += gap - PULSE_INTERVAL;
        }
        (last.elapsed, last.wall) = (elapsed, SystemTime::now().into());
        *last
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(deadline.saturating_sub(PULSE.began.elapsed())))
    }
}

/// A clock that moves only when it is told to, so that tests need not sleep.
pub struct ManualClock(watch::Sender<Reading>);

impl Default for ManualClock {
    fn default() -> ManualClock {
        const START: Timestamp = Timestamp(1_700_000_000_000_000);
        ManualClock(watch::Sender::new(Reading { wall: START, ..Reading::default() }))
    }
}

impl ManualClock {
    pub fn advance(&self, by: Duration) {
        self.pass(by, Duration::ZERO);
    }

    /// Lets time pass as it does for a process that is frozen.
    pub fn freeze(&self, length: Duration) {
        self.pass(length, length);
    }

    /// Sets the wall clock forward, and leaves the other as it is.
    pub fn jump_wall(&self, by: Duration) {
        self.0.send_modify(|Reading { wall, .. }| *wall = wall.after(by));
    }

    /// Sets the wall clock back, and leaves the other as it is.
    pub fn set_wall_back(&self, by: Duration) {
        let Timestamp(micros) = Timestamp(0).after(by);
        self.0.send_modify(|Reading { wall, .. }| wall.0 = wall.0.saturating_sub(micros));
    }

    fn pass(&self, elapsed: Duration, frozen: Duration) {
        self.0.send_modify(|reading| {
            reading.elapsed += elapsed;
            reading.frozen += frozen;
            reading.wall = reading.wall.after(elapsed);
        });
    }
}

impl Clock for ManualClock {
    fn read(&self) -> Reading {
        *self.0.borrow()
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        let mut time = self.0.subscribe();
        Box::pin(async move {
            if time.borrow_and_update().elapsed < deadline && time.changed().await.is_err() {
                std::future::pending().await
            }
        })
    }
}
