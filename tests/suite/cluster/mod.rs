//! Server processes on a real PostgreSQL. The contract suite runs through a cluster too.

mod access;
mod bounded_work;
mod database_faults;
mod forwarding;
mod health;
pub mod hook;
mod import;
mod load;
mod managed;
mod misfits;
mod poolers;
mod server_faults;
pub mod servers;
mod set_up;

use std::time::Duration;

use crate::harness::Test;

/// For what only a look at the database can tell.
pub async fn until(mut is_so: impl AsyncFnMut() -> Test<bool>) -> Test {
    while !is_so().await? {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
