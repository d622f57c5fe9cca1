//! Keeps a runtime's timers and sockets going while a handler blocks one of its threads.
//!
//! In an idle tokio runtime one thread waits for timers and sockets, and the others sleep. If that
//! thread then runs a handler that blocks, nothing wakes the others, and no lease is renewed. A
//! task that is spawned from outside the runtime does wake one.

use std::sync::Weak;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

const INTERVAL: Duration = Duration::from_millis(100);

/// One thread serves them all, since a server has a pool for each push queue. It runs while there
/// are any.
static POOLS: Mutex<Vec<Pool>> = Mutex::new(Vec::new());

struct Pool {
    runtime: Handle,
    free: Weak<Semaphore>,
    workers: usize,
}

/// Has the present runtime woken whenever this pool has a job. `free` counts its free workers.
pub(super) fn nudge_runtime(free: Weak<Semaphore>, workers: usize) {
    let runtime = Handle::current();
    if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread {
        return;
    }
    let mut pools = POOLS.lock();
    if pools.is_empty()
        && let Err(error) = thread::Builder::new().name("anabranch-pools".into()).spawn(nudge_all)
    {
        return tracing::warn!(%error, "a handler that blocks its thread may stall this pool");
    }
    pools.push(Pool { runtime, free, workers });
}

fn nudge_all() {
    loop {
        thread::sleep(INTERVAL);
        let mut pools = POOLS.lock();
        pools.retain(|pool| {
            let Some(free) = pool.free.upgrade() else { return false };
            if free.available_permits() < pool.workers {
                pool.runtime.spawn(async {});
            }
            true
        });
        if pools.is_empty() {
            return;
        }
    }
}
