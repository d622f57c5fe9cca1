//! Lets commits go before packs, flushes and compactions when there are too few cores for all.

/// Background work then gets about a third of the time that a thread beside it does. With much less, busy
/// neighbours could hold up a pack until the writer had to wait for it.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

/// Lowers the priority of the calling thread, and of the threads that it starts. It does nothing on other
/// systems than Linux, where a priority belongs to the whole process.
pub fn give_way_to_commits() {
    // Where this is refused, the work only runs at the usual priority.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(NICENESS);
}
