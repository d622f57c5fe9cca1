//! Real processes and real sockets, killed, cut and stalled.

mod crashes;
#[cfg(target_os = "linux")]
mod disk;
mod network;
pub mod proxy;
mod server_process;
mod workers;

use std::time::Duration;

use crate::harness::{MINUTE, Test};

/// Runs a test on several threads, with a time limit that is there only so that a hang ends.
pub fn run(test: impl Future<Output = Test>) -> Test {
    const TIMEOUT: Duration = MINUTE.saturating_mul(10);
    tokio::runtime::Runtime::new()?.block_on(async { tokio::time::timeout(TIMEOUT, test).await? })
}
