//! Stateless servers over PostgreSQL. Namespaces hash to shards. A shard is one engine, which one
//! server holds under a lease, and [`Cluster`] takes each call to it.
//!
//! | File | Job |
//! |---|---|
//! | `cluster`, `options`, `shared` | one member: joining, leaving, and what it is given |
//! | `router`, `route` | a call's way to its shard, here or on another server |
//! | `keeper`, `plan` | one server's part in one database: its lease, and which shards it wants |
//! | `holder` | one shard, from taking it to giving it up |
//! | `seat`, `conflict`, `wait_out`, `fitness` | which servers are let in, and which are given no shards |
//! | `lease` | the rule for when a server may serve |
//! | `layout` | which shards there are, and in which database |
//! | `upgrade` | taking over the databases of an earlier release |
//! | `import`, `status` | moving a store in, and showing who holds what |
//! | `postgres` | connections, tables, and the engine's store on them |

mod cluster;
mod conflict;
mod fitness;
mod holder;
mod import;
mod keeper;
mod layout;
mod lease;
mod options;
mod plan;
mod postgres;
mod route;
mod router;
mod seat;
mod shared;
mod status;
mod upgrade;
mod wait_out;

pub use cluster::Cluster;
pub use import::import;
pub use layout::shard_of;
pub use options::{ClusterOptions, Host};
pub use postgres::Database;
pub use postgres::roster::Fingerprints;
pub use status::{ShardStatus, status};
