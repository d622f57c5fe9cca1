//! What an operator watches of the write path. No meter moves for each append.

use std::time::Instant;

use anabranch_types::JournalEvent;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

const BUCKET_SECONDS: [f64; 16] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0,
];

#[derive(Default)]
pub struct Meters {
    /// The time from when the writer takes a group of requests until it can answer them.
    pub commits: Stopwatch,
    /// The time of one write of the journal, with its sync.
    pub syncs: Stopwatch,
    pub packs: Stopwatch,
    pub journal_bytes: Counter,
    pub outages: Counter,
    /// The entries that have been added to jobs' journals, in the order of [`JournalEvent::ALL`].
    pub journal_entries: [Counter; JournalEvent::ALL.len()],
}

/// A histogram of durations by the real clock. No rule reads it, so a simulation still repeats.
#[derive(Clone)]
pub struct Stopwatch(pub Histogram);

impl Default for Stopwatch {
    fn default() -> Stopwatch {
        Stopwatch(Histogram::new(BUCKET_SECONDS))
    }
}

impl Stopwatch {
    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let (began, result) = (Instant::now(), work());
        self.stop(began);
        result
    }

    pub(crate) fn stop(&self, began: Instant) {
        self.0.observe(began.elapsed().as_secs_f64());
    }
}
