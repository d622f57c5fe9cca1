//! What the router, the keepers and the holders of one member have in common.

use anabranch_types::Name;
use tokio_util::sync::CancellationToken;

use crate::layout::shard_of;
use crate::options::{ClusterOptions, Host};
use crate::route::Routing;

pub struct Shared {
    pub id: String,
    pub options: ClusterOptions,
    pub host: Box<dyn Host>,
    /// One for each shard.
    pub routes: Vec<Routing>,
    pub leaving: CancellationToken,
    pub closed: CancellationToken,
}

impl Shared {
    pub fn routing(&self, namespace: &Name) -> &Routing {
        &self.routes[shard_of(namespace, self.routes.len())]
    }
}
