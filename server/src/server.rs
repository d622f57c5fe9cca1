//! One port: accepts connections, and drains them at the end.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anabranch_cluster::Cluster;
use anabranch_engine::Engine;
use anabranch_types::{Error, Result};
use futures::future::OptionFuture;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::DropGuard;

use crate::ServerOptions;
use crate::app::App;
use crate::connection::Connections;
use crate::log::Log;
use crate::peers::{Member, Membership};
use crate::push::{Delivery, Push};

/// Accepting fails while the process is out of file descriptors, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it starts a shutdown without waiting for it.
pub struct Server {
    address: SocketAddr,
    stop: DropGuard,
    serving: JoinHandle<()>,
    log: Log,
    /// In a cluster each shard has its own, for as long as it is held.
    delivery: Option<Delivery>,
}

impl Server {
    pub async fn start(engine: Engine, options: ServerOptions) -> Result<Server> {
        let (listener, address) = bind(&options).await?;
        let push = Push::new(options.push.clone(), address.ip(), options.tracer.clone());
        let delivery = Some(push.deliver(engine.clone(), options.drain));
        let app = App::new(Log::Alone(engine.clone()), push.backend(engine), options);
        Server::serve(listener, address, app, delivery)
    }

    /// Starts as one server of a cluster.
    pub async fn join(membership: Membership, options: ServerOptions) -> Result<Server> {
        let (listener, address) = bind(&options).await?;
        let push = Push::new(options.push.clone(), address.ip(), options.tracer.clone());
        let member = Member::new(&membership, &options, address, push)?;
        let cluster = Cluster::join(membership.cluster, member).await?;
        let app = App::new(Log::Shared(cluster.clone()), cluster.backend(), options);
        Server::serve(listener, address, app, None)
    }

    fn serve(
        listener: TcpListener,
        address: SocketAddr,
        app: App,
        delivery: Option<Delivery>,
    ) -> Result<Server> {
        let connections = Arc::new(Connections::new(&app)?);
        let (stop, log) = (app.stopping.0.clone().drop_guard(), app.log.clone());
        let serving = tokio::spawn(serve(listener, connections, app));
        Ok(Server { address, stop, serving, log, delivery })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.log.cluster()
    }

    /// Answers the writes in flight, and ends follows and long polls as unavailable. An engine
    /// that it was given stays open. Shards are handed over first, while it can still be reached.
    pub async fn shutdown(self) {
        OptionFuture::from(self.log.cluster().map(Cluster::hand_over)).await;
        drop(self.stop);
        let _ = tokio::join!(self.serving, OptionFuture::from(self.delivery.map(Delivery::stop)));
        OptionFuture::from(self.log.cluster().map(Cluster::leave)).await;
    }
}

async fn bind(options: &ServerOptions) -> Result<(TcpListener, SocketAddr)> {
    options.check()?;
    let listen = options.listen;
    let failed = |error| Error::unavailable(format!("cannot listen on {listen}: {error}"));
    let listener = TcpListener::bind(listen).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    Ok((listener, address))
}

async fn serve(listener: TcpListener, connections: Arc<Connections>, app: App) {
    let graceful = GracefulShutdown::new();
    let mut open = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            () = app.stopping.0.cancelled() => break,
            Some(_) = open.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((socket, _)) => {
                // Tasks start in any order, and a newcomer must not give way to those that came before it.
                if let Some(slot) = app.admission.slot() {
                    open.spawn(connections.clone().serve(socket, slot, graceful.watcher()));
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(app.options.drain, graceful.shutdown()).await.is_err() {
        tracing::info!("closing the connections of clients that are not reading");
    }
    open.shutdown().await;
}
