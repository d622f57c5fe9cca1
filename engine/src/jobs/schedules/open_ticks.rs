//! Which ticks can still get a job.
//!
//! A clock that is wrongly set a year forward looks like a year's outage. Once it is corrected, a
//! schedule must neither be silent for that year nor repeat a tick. So it remembers the stretches
//! that it passed over, and goes back to them if the clock does.

use std::ops::Range;

use anabranch_types::Timestamp;

use crate::schema::OpenTicks;

/// The earliest stretches are forgotten, which can never double a tick.
const MOST_STRETCHES: usize = 8;

impl OpenTicks {
    pub fn starting_at(first: Timestamp) -> OpenTicks {
        OpenTicks(Vec::from([first..Timestamp(u64::MAX)]))
    }

    /// Gives `tick` if it is open, or else the next that is.
    pub fn first_from(&self, tick: Timestamp) -> Timestamp {
        self.0.iter().find(|open| tick < open.end).map_or(tick, |open| tick.max(open.start))
    }

    pub fn close(&mut self, ticks: Range<Timestamp>) {
        let around = |open: &Range<Timestamp>| {
            [open.start..open.end.min(ticks.start), open.start.max(ticks.end)..open.end]
        };
        self.0 = self.0.iter().flat_map(around).filter(|open| !open.is_empty()).collect();
        self.0.drain(..self.0.len().saturating_sub(MOST_STRETCHES));
    }

    /// The last moment of the latest stretch that lies wholly before `time`.
    pub fn last_before(&self, time: Timestamp) -> Option<Timestamp> {
        let stretch = self.0.iter().rfind(|open| open.end <= time)?;
        Some(Timestamp(stretch.end.0.saturating_sub(1)))
    }
}
