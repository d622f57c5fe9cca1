//! When the writer stays awake, and when it hands a sync to another thread. Both choices weigh the
//! cost of waking a thread, which on a virtual machine is a third of that of a quick sync.

use std::thread;
use std::time::{Duration, Instant};

use super::inbox::Inbox;

/// A caller on the same machine who waits for each answer is back within this time.
const QUICK_RETURN: Duration = Duration::from_micros(250);
/// Syncing on another thread costs two hand-overs, and a wake-up for each request that comes
/// meanwhile. That pays only when requests make this many changes each.
const BULK_CHANGES: u64 = 48;
/// With no core to spare, the other thread only takes turns with the callers. It then pays only if it
/// mostly waits for the disk, as it does in a sync this long.
const SLOW_SYNC: Duration = Duration::from_millis(1);
/// One core is for the writer, and one for its callers.
const BUSY_CORES: usize = 2;

pub struct Pace {
    cores: usize,
    /// Whether the writer's last wait was no longer than [`QUICK_RETURN`].
    was_wait_short: bool,
}

impl Pace {
    pub fn new() -> Pace {
        Pace {
            cores: thread::available_parallelism().map_or(1, usize::from),
            was_wait_short: false,
        }
    }

    /// Looks out for a request for a moment, if the last came that soon. A writer whose callers are
    /// slower, or have gone, sleeps at once and so uses no CPU.
    pub fn look_out(&self, inbox: &mut Inbox, idle_since: Instant) {
        if self.was_wait_short && self.cores >= BUSY_CORES {
            while !inbox.has_arrival() && idle_since.elapsed() < QUICK_RETURN {
                thread::yield_now();
            }
        }
    }

    pub fn note_wait(&mut self, waited: Duration) {
        self.was_wait_short = waited <= QUICK_RETURN;
    }

    /// Whether the writer should go on while a group is being synced.
    pub fn overlaps(&self, changes_per_request: u64, last_sync: Duration) -> bool {
        changes_per_request >= BULK_CHANGES && (self.cores > BUSY_CORES || last_sync >= SLOW_SYNC)
    }
}
