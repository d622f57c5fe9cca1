//! One port: accepts connections, serves the routes on each, and drains them at the end.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_proto::{CONNECTION_WINDOW_BYTES, MAX_FRAME_BYTES};
use anabranch_types::{Error, Result};
use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::DropGuard;

use crate::grpc;
use crate::stopping::Stopping;

/// How far one call's requests may run ahead of the server: room for a full pipeline of appends.
const CALL_WINDOW_BYTES: u32 = 4 << 20;
/// A client has one connection, and each follow and each waiting worker is a call on it.
const CALLS_PER_CONNECTION: u32 = 100_000;
/// Accepting fails while the process is out of file descriptors, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct ServerOptions {
    /// A loopback address. Port 0, the default, picks a free one.
    pub listen: SocketAddr,
    /// A client that is silent for this long is pinged, and has as long again to answer.
    pub keepalive: Duration,
    /// How long a shutdown waits for clients to take their last answers.
    pub drain: Duration,
}

impl Default for ServerOptions {
    fn default() -> ServerOptions {
        ServerOptions {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            keepalive: Duration::from_secs(20),
            drain: Duration::from_secs(3),
        }
    }
}

/// Dropping it starts a shutdown without waiting for it.
pub struct Server {
    address: SocketAddr,
    stop: DropGuard,
    serving: JoinHandle<()>,
}

impl Server {
    pub async fn start(engine: Engine, options: ServerOptions) -> Result<Server> {
        let listen = options.listen;
        if !listen.ip().to_canonical().is_loopback() {
            return Err(Error::invalid(format!(
                "cannot listen on {listen}: the server has no access control, so it takes only a \
                 loopback address"
            )));
        }
        if options.keepalive.is_zero() {
            return Err(Error::invalid("the keepalive interval cannot be zero"));
        }
        let failed = |error| Error::unavailable(format!("cannot listen on {listen}: {error}"));
        let listener = TcpListener::bind(listen).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let stopping = Stopping::default();
        let routes = grpc::routes(engine, stopping.clone())?;
        let stop = stopping.0.clone().drop_guard();
        let serving = tokio::spawn(serve(listener, routes, options, stopping));
        Ok(Server { address, stop, serving })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers the writes in flight, and ends follows and long polls as unavailable. The engine
    /// stays open.
    pub async fn shutdown(self) {
        drop(self.stop);
        let _ = self.serving.await;
    }
}

async fn serve(listener: TcpListener, routes: Router, options: ServerOptions, stopping: Stopping) {
    let protocol = protocol(options.keepalive);
    let graceful = GracefulShutdown::new();
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            () = stopping.0.cancelled() => break,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((socket, _)) => {
                // It fails only on a connection that is broken already.
                let _ = socket.set_nodelay(true);
                let service = TowerToHyperService::new(routes.clone());
                let connection = protocol.serve_connection(TokioIo::new(socket), service);
                connections.spawn(graceful.watch(connection.into_owned()));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(options.drain, graceful.shutdown()).await.is_err() {
        tracing::info!("closing the connections of clients that are not reading");
    }
    connections.shutdown().await;
}

fn protocol(keepalive: Duration) -> Builder<TokioExecutor> {
    // Any web page can post HTTP/1 to loopback, and no browser speaks HTTP/2 without TLS.
    let mut builder = Builder::new(TokioExecutor::new()).http2_only();
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(keepalive)
        .keep_alive_timeout(keepalive)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .initial_stream_window_size(CALL_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .max_pending_accept_reset_streams(CALLS_PER_CONNECTION as usize);
    builder
}
