//! When the writer stays awake, when it hands a sync to another thread, and how large its groups get. The
//! first two weigh the cost of waking a thread, which on a virtual machine is a third of that of a quick sync.

use std::thread;
use std::time::{Duration, Instant};

use super::group::{GROUP_BYTES, GroupLimit};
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

/// A group this small is still large enough that a quick sync costs little beside it.
const SMALL_GROUP_BYTES: usize = 384 << 10;
/// Its callers' work goes by the changes that it makes, so a group of large records has room for this many.
const SMALL_GROUP_CHANGES: usize = 1_500;
/// The limit on groups never holds the writer below this rate, unless they are as large as they get.
const BYTES_PER_MICROSECOND: u128 = 700;

/// A group that takes all that its callers have in flight leaves them idle until it is answered. With
/// several smaller ones, they work on one answer while the next is synced. A slow disk needs large groups.
pub fn group_limit(last_sync: Duration, bytes_per_change: usize) -> GroupLimit {
    let for_disk =
        (last_sync.as_micros() * BYTES_PER_MICROSECOND).min(GROUP_BYTES as u128) as usize;
    let for_callers = bytes_per_change.saturating_mul(SMALL_GROUP_CHANGES);
    let bytes = for_disk.max(for_callers).clamp(SMALL_GROUP_BYTES, GROUP_BYTES);
    GroupLimit { requests: usize::MAX, bytes }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_shrink_on_a_quick_disk_and_stay_large_on_a_slow_one() {
        // The disk writes 1,000 bytes in a microsecond, after its own delay.
        let settled_bytes = |delay_micros: usize| {
            let sync = |bytes| Duration::from_micros((delay_micros + bytes / 1_000) as u64);
            let first = group_limit(Duration::MAX, 0).bytes;
            (0..30).fold(first, |bytes, _| group_limit(sync(bytes), 200).bytes)
        };
        assert_eq!(settled_bytes(100), SMALL_GROUP_BYTES);
        assert!(settled_bytes(1_000) > 2 << 20);
        assert_eq!(settled_bytes(5_000), GROUP_BYTES);
    }

    #[test]
    fn groups_of_large_records_stay_large_on_a_quick_disk() {
        assert_eq!(group_limit(Duration::from_micros(100), 8 << 10).bytes, GROUP_BYTES);
    }
}
