//! A queue's rate limit. No period, wherever it begins, holds more starts than the rate.
//!
//! Starts are kept in steady time, so a restart or a freeze neither spends a period nor renews one.

use crate::clock::SteadyTime;
use crate::schema::{Queue, Starts};

/// Starts within one such part of the period are kept together, which bounds the queue's row at any
/// rate. A start is then held back by at most one part.
const PARTS_PER_PERIOD: u64 = 64;

impl Queue {
    /// How many jobs the rate limit lets start at `now`, or else when it will next let any.
    pub fn allowance(&self, now: SteadyTime) -> Result<u64, SteadyTime> {
        let (rate, period) = (u64::from(self.settings.rate), self.settings.rate_period);
        if rate == 0 {
            return Ok(u64::MAX);
        }
        let mut started = 0;
        for starts in self.starts.iter().rev().take_while(|it| it.latest.after(period) > now) {
            started += u64::from(starts.count);
            if started >= rate {
                return Err(starts.latest.after(period));
            }
        }
        Ok(rate - started)
    }

    pub fn note_started(&mut self, count: u32, now: SteadyTime) {
        let period = self.settings.rate_period;
        self.starts.retain(|starts| starts.latest.after(period) > now);
        if self.settings.rate == 0 || count == 0 {
            return;
        }
        let part_micros = (SteadyTime(0).after(period).0 / PARTS_PER_PERIOD).max(1);
        match self.starts.last_mut() {
            Some(last) if last.latest.0 / part_micros >= now.0 / part_micros => {
                *last = Starts {
                    latest: last.latest.max(now),
                    count: last.count.saturating_add(count),
                };
            }
            _ => self.starts.push(Starts { latest: now, count }),
        }
    }
}
