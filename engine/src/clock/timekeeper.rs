//! Turns the readings of a clock into the engine's kinds of time.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::moment::{Moment, Stamp, SteadyTime};
use super::source::{Clock, Reading};

/// After a freeze this long, workers may have lost their connections, as they do in a restart.
const LONG_FREEZE: Duration = Duration::from_secs(1);
/// The two clocks are not read at one instant, so a smaller difference between them is no step.
const SMALLEST_STEP: Duration = Duration::from_millis(50);

pub struct Timekeeper {
    clock: Arc<dyn Clock>,
    last: Mutex<Last>,
}

/// The latest reading, and what was made of it.
struct Last {
    reading: Reading,
    moment: Moment,
    /// How far steady time was found to be ahead of the wall clock at its last step.
    lead: Duration,
}

impl Timekeeper {
    /// Goes on from the times of the store's last commit.
    pub fn resume(
        clock: Arc<dyn Clock>,
        stamp: Stamp,
        steady: SteadyTime,
        lead: Duration,
    ) -> Timekeeper {
        let reading = clock.read();
        let (wall, run_began) = (reading.wall, stamp.next());
        // The wall clock tells how long the engine was down, unless it was set back meanwhile.
        let steady = steady.max(SteadyTime(wall.0).after(lead));
        let moment = Moment { stamp, steady, wall, run_began, resumed: run_began };
        Timekeeper { clock, last: Mutex::new(Last { reading, moment, lead: moment.lead() }) }
    }

    pub fn now(&self) -> Moment {
        self.change(|_| ())
    }

    /// Makes `stamp` the present, which leaves the time since then out of the running time.
    pub fn rewind_to(&self, stamp: Stamp) {
        self.change(|now| now.stamp = stamp);
    }

    /// Notes that workers can reach the engine again.
    pub fn note_resumed(&self) {
        self.change(|now| now.resumed = now.stamp.next());
    }

    /// Batches that share one reading of the clock are stamped a little ahead of it.
    pub fn skip_ahead(&self, by: Duration) {
        let moment = &mut self.last.lock().moment;
        moment.stamp = moment.stamp.after(by);
    }

    /// Never ends without a deadline. It may end early, so callers look again.
    pub async fn sleep_until(&self, deadline: Option<Stamp>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        let elapsed = {
            let last = self.last.lock();
            last.reading.elapsed + deadline.since(last.moment.stamp)
        };
        self.clock.sleep_until(elapsed).await;
    }

    fn change(&self, change: impl FnOnce(&mut Moment)) -> Moment {
        let mut last = self.last.lock();
        last.advance_to(self.clock.read());
        change(&mut last.moment);
        last.moment
    }
}

impl Last {
    fn advance_to(&mut self, reading: Reading) {
        let elapsed = reading.elapsed.saturating_sub(self.reading.elapsed);
        let frozen = reading.frozen.saturating_sub(self.reading.frozen);
        let now = &mut self.moment;
        now.stamp = now.stamp.after(elapsed.saturating_sub(frozen));
        if frozen >= LONG_FREEZE {
            now.resumed = now.stamp.next();
        }

        // A step forward past the lead is taken as real, since a suspended machine wakes to one.
        let (expected, wall) = (now.steady.after(elapsed), SteadyTime(reading.wall.0));
        if expected.since(wall).abs_diff(self.lead) >= SMALLEST_STEP {
            self.lead = expected.since(wall);
        }
        (now.steady, now.wall) = (now.steady.max(wall.after(self.lead)), reading.wall);
        self.reading = reading;
    }
}
