//! The cluster as a way in: three servers on one PostgreSQL.

use std::sync::OnceLock;

use anabranch::Name;
use anabranch_cluster::ClusterOptions;
use anabranch_engine::{Config, Engine};
use anabranch_proto::Remote;
use anabranch_server::{Membership, Server, ServerOptions};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;

use super::{MINUTE, Postgres, Test};

const SERVERS: usize = 3;

#[derive(Default)]
pub struct Trio {
    url: OnceLock<String>,
    servers: Mutex<Vec<Server>>,
}

impl Trio {
    /// Gives a server that does not hold the default namespace, so that calls are forwarded.
    pub async fn start(&self, engine: Config) -> Test<Remote> {
        let databases = vec![self.url.get_or_init(|| Postgres::shared().new_schema()).parse()?];
        let cluster = ClusterOptions { databases, shards: Some(3), lease: MINUTE, engine };
        let join = |_| Server::join(Membership::from(cluster.clone()), ServerOptions::default());
        let servers = try_join_all((0..SERVERS).map(join)).await?;
        join_all(servers.iter().flat_map(Server::cluster).map(|it| it.settled_on(SERVERS))).await;

        let forwards = |it: &&Server| !it.cluster().unwrap().holds(&Name::DEFAULT_NAMESPACE);
        let address = servers.iter().find(forwards).unwrap().address();
        *self.servers.lock() = servers;
        Ok(Remote::new(&format!("http://{address}"))?)
    }

    pub fn engines(&self) -> Vec<Engine> {
        let servers = self.servers.lock();
        let held = servers.iter().flat_map(Server::cluster).flat_map(|cluster| cluster.engines());
        held.map(|(_, engine)| engine).collect()
    }

    pub async fn stop(&self) {
        let servers = std::mem::take(&mut *self.servers.lock());
        join_all(servers.into_iter().map(Server::shutdown)).await;
    }
}
