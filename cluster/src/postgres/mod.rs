//! All that speaks to PostgreSQL. Every call blocks, and every write is one statement, so a
//! process that stalls has no transaction open.

mod cache;
mod connection;
mod database;
mod pool;
pub mod roster;
pub mod schema;
mod store;

pub use connection::{CALL_TIMEOUT, Connection, column};
pub use database::Database;
pub use pool::Pools;
pub use store::PostgresStore;
