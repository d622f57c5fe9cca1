//! Clients that run the engine in their own process.

use std::sync::Arc;

use anabranch_engine::{Config, Engine, MemoryStore, Store};
use anabranch_types::{Error, Result};

use crate::Client;

impl Client {
    /// Runs the engine in this process on a data folder, which is created if it is missing.
    #[cfg(feature = "embedded")]
    pub async fn open(folder: impl AsRef<std::path::Path>) -> Result<Client> {
        let folder = folder.as_ref().to_owned();
        embed(move || anabranch_engine::RocksStore::open(&folder)).await
    }

    /// Runs the engine in this process on PostgreSQL, and sets up its schema if that is missing. As
    /// with a data folder, no other program may use the schema while this client is open.
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: &str) -> Result<Client> {
        use anabranch_cluster::{Cluster, ClusterOptions, Host};

        struct Alone;
        impl Host for Alone {}

        let options = ClusterOptions { databases: vec![url.parse()?], ..ClusterOptions::default() };
        let cluster = Cluster::join(options, Alone).await?;
        Ok(Client::owning(cluster.backend(), Some(Box::pin(async move { cluster.leave().await }))))
    }

    /// Runs the engine in this process and keeps nothing on disk.
    pub async fn memory() -> Result<Client> {
        embed(|| Ok(MemoryStore::default())).await
    }
}

async fn embed<S: Store>(store: impl FnOnce() -> Result<S> + Send + 'static) -> Result<Client> {
    let engine =
        tokio::task::spawn_blocking(|| Engine::open(Arc::new(store()?), Config::default()))
            .await
            .map_err(|error| Error::unavailable(format!("the store did not open: {error}")))??;
    let backend = Arc::new(engine.clone());
    Ok(Client::owning(backend, Some(Box::pin(async move { engine.close().await }))))
}
