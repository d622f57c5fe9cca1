//! Lets commits and packs go before compactions when there are too few cores for all.
//!
//! Packs and their flushes keep the usual priority, because the writer has to wait for one that is late.

use std::thread;

use anabranch_types::{Error, Result};
use rocksdb::{DB, Env};

/// Each thread of a compaction then gets about a third of the time that a thread beside it does. With much
/// less, it would fall so far behind that RocksDB slowed the packs down.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

/// RocksDB starts the threads that it lacks as it opens, and they inherit the priority of the opener. So
/// the thread for flushes is started here, and `open` then runs at a lower priority. That is done only on
/// Linux, since elsewhere a priority belongs to the whole process.
pub fn open_with_yielding_compactions(open: impl FnOnce() -> Result<DB> + Send) -> Result<DB> {
    if let Ok(mut shared) = Env::new() {
        shared.set_high_priority_background_threads(1);
    }
    thread::scope(|scope| {
        let opening = thread::Builder::new().spawn_scoped(scope, || {
            // Where this is refused, compactions only run at the usual priority.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(NICENESS);
            open()
        });
        let opening = opening
            .map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        opening.join().map_err(|_| Error::unavailable("the store did not open"))?
    })
}
