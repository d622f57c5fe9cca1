//! The rate limit of a queue or of a group. No period, wherever it begins, holds more starts than
//! the rate.
//!
//! Starts are kept in steady time, so a restart or a freeze neither spends a period nor renews one.

use std::time::Duration;

use anabranch_types::QueueSettings;

use crate::clock::SteadyTime;
use crate::schema::Starts;

/// Starts within one such part of the period are kept together, which bounds the row that has them
/// at any rate. A start is then held back by at most one part.
const PARTS_PER_PERIOD: u64 = 64;

#[derive(Clone, Copy)]
pub struct Rate {
    /// Zero is no limit.
    most: u64,
    period: Duration,
}

impl Rate {
    pub fn of_queue(settings: &QueueSettings) -> Rate {
        Rate { most: settings.rate.into(), period: settings.rate_period }
    }

    pub fn of_each_group(settings: &QueueSettings) -> Rate {
        Rate { most: settings.group_rate.into(), period: settings.rate_period }
    }

    /// How many jobs may start at `now`, after these `starts`, or else when any next may.
    pub fn allowance(self, starts: &[Starts], now: SteadyTime) -> Result<u64, SteadyTime> {
        let Rate { most, period } = self;
        if most == 0 {
            return Ok(u64::MAX);
        }
        let mut started = 0;
        for starts in starts.iter().rev().take_while(|it| it.latest.after(period) > now) {
            started += u64::from(starts.count);
            if started >= most {
                return Err(starts.latest.after(period));
            }
        }
        Ok(most - started)
    }

    pub fn note_started(self, starts: &mut Vec<Starts>, count: u32, now: SteadyTime) {
        starts.retain(|starts| starts.latest.after(self.period) > now);
        if self.most == 0 || count == 0 {
            return;
        }
        let part_micros = (SteadyTime(0).after(self.period).0 / PARTS_PER_PERIOD).max(1);
        match starts.last_mut() {
            Some(last) if last.latest.0 / part_micros >= now.0 / part_micros => {
                *last = Starts {
                    latest: last.latest.max(now),
                    count: last.count.saturating_add(count),
                };
            }
            _ => starts.push(Starts { latest: now, count }),
        }
    }
}
