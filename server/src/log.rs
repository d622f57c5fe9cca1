//! What a server serves: one engine, or its part in a cluster.

use anabranch_cluster::Cluster;
use anabranch_engine::Engine;
use anabranch_types::{Limits, Result};

#[derive(Clone)]
pub enum Log {
    Alone(Engine),
    Shared(Cluster),
}

impl Log {
    pub fn limits(&self) -> &Limits {
        match self {
            Log::Alone(engine) => engine.limits(),
            Log::Shared(cluster) => cluster.limits(),
        }
    }

    /// Fails, with the cause, while the server cannot take writes.
    pub fn health(&self) -> Result<()> {
        match self {
            Log::Alone(engine) => engine.health(),
            Log::Shared(cluster) => cluster.health(),
        }
    }

    /// The engines that run in this server now, each with the number of its shard.
    pub fn engines(&self) -> Vec<(u32, Engine)> {
        match self {
            Log::Alone(engine) => vec![(0, engine.clone())],
            Log::Shared(cluster) => cluster.engines(),
        }
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Log::Alone(_) => None,
            Log::Shared(cluster) => Some(cluster),
        }
    }
}
