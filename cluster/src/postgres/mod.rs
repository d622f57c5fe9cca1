//! All that speaks to PostgreSQL. Every call blocks, and every write is sent whole, so a
//! process that stalls has no transaction open.

mod cache;
mod causes;
mod connection;
mod database;
mod dial;
mod endpoint;
mod pool;
mod pooler;
mod probe;
mod reclaim;
pub mod roster;
pub mod schema;
mod store;
mod tls;
mod url;
mod write_health;

use anabranch_types::{Error, Result};
pub use connection::{CALL_TIMEOUT, Connection, column};
pub use database::Database;
pub use pool::{Pools, Purpose};
pub use probe::probe_writes;
pub use store::PostgresStore;
pub use write_health::WriteHealth;

/// For an async caller.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| Error::unavailable(format!("the work did not finish: {error}")))?
}
