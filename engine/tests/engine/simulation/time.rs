//! Moves the engine's clock, and keeps the true time of every reading that its wall clock has shown.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::{Clock, ManualClock};
use anabranch_types::Timestamp;

use super::flaw::Flaw;

/// Every move is in whole milliseconds.
pub struct Time {
    pub clock: Arc<ManualClock>,
    flaw: Option<Flaw>,
    now: Cell<TrueTime>,
    by_wall: RefCell<BTreeMap<Timestamp, TrueTime>>,
}

#[derive(Clone, Copy, Default)]
pub struct TrueTime {
    /// The most time that can have passed, since a step forward of the wall clock may be real.
    pub passed: Duration,
    /// The part of that in which a worker could have renewed its lease.
    pub served: Duration,
}

impl Time {
    pub fn new(flaw: Option<Flaw>) -> Time {
        let (clock, now, by_wall) = Default::default();
        let time = Time { clock, flaw, now, by_wall };
        time.note(Duration::ZERO, Duration::ZERO);
        time
    }

    /// When a record or a job that has this time was written.
    pub fn at(&self, wall: Timestamp) -> TrueTime {
        self.by_wall.borrow()[&wall]
    }

    pub fn advance(&self, by: Duration, is_serving: bool) {
        self.clock.advance(if self.flaw == Some(Flaw::FastClock) { by * 2 } else { by });
        self.note(by, if is_serving { by } else { Duration::ZERO });
    }

    pub fn freeze(&self, length: Duration) {
        match self.flaw {
            Some(Flaw::HidesFreezes) => self.clock.advance(length),
            _ => self.clock.freeze(length),
        }
        self.note(length, Duration::ZERO);
    }

    pub fn jump_wall(&self, by: Duration) {
        self.clock.jump_wall(by);
        self.note(by, Duration::ZERO);
    }

    pub fn set_wall_back(&self, by: Duration) {
        // With the extra microsecond, the wall clock never shows one reading at two times.
        self.clock.set_wall_back(by + Duration::from_micros(1));
        self.note(Duration::ZERO, Duration::ZERO);
    }

    fn note(&self, passed: Duration, served: Duration) {
        self.now
            .update(|now| TrueTime { passed: now.passed + passed, served: now.served + served });
        self.by_wall.borrow_mut().insert(self.clock.wall(), self.now.get());
    }
}
