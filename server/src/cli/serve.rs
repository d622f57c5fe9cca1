use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anabranch::StopSignals;
use anabranch_engine::{Config, Engine, RocksStore};
use anyhow::{Context, Result};
use humantime::Duration;

use super::arguments::{folder, positive};
use super::cluster::ClusterFlags;
use super::limits::{CapacityFlags, ServerFlags, SizeFlags};
use super::push::PushFlags;
use super::{GlobalOptions, descriptors};
use crate::access::Secret;
use crate::trace::Export;
use crate::{AllowedOrigin, Server, ServerOptions, Tls};

const DATA_VARIABLE: &str = "ANABRANCH_DATA";
const DEFAULT_DATA: &str = "anabranch-data";

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on, which must be loopback unless ANABRANCH_SECRET is set. Port 0 picks a free one
    #[arg(long, env = "ANABRANCH_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7420")]
    listen: SocketAddr,
    /// Speak only TLS, with this PEM certificate chain
    #[arg(long, env = "ANABRANCH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, env = "ANABRANCH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Ping a client that is silent for this long, and drop it after as long again. Also the
    /// heartbeat of a follow over HTTP
    #[arg(long, env = "ANABRANCH_KEEPALIVE", value_name = "TIME")]
    #[arg(default_value_t = ServerOptions::default().keepalive.into())]
    keepalive: Duration,
    /// Close an HTTP/1 connection that is idle for this long. Keep it above a proxy's own time
    #[arg(long, env = "ANABRANCH_IDLE_TIMEOUT", value_name = "TIME")]
    #[arg(default_value_t = ServerOptions::default().idle_timeout.into())]
    idle_timeout: Duration,
    /// How long a shutdown waits for clients to take their last answers
    #[arg(long, env = "ANABRANCH_DRAIN", value_name = "TIME")]
    #[arg(default_value_t = ServerOptions::default().drain.into())]
    drain: Duration,
    /// Refuse a request whose sender pauses for this long
    #[arg(long, env = "ANABRANCH_STALL_TIMEOUT", value_name = "TIME")]
    #[arg(default_value_t = ServerOptions::default().stall_timeout.into())]
    stall_timeout: Duration,
    /// How long a Durable Streams long poll waits for data
    #[arg(long, env = "ANABRANCH_LONG_POLL_TIMEOUT", value_name = "TIME")]
    #[arg(default_value_t = ServerOptions::default().long_poll_timeout.into())]
    long_poll_timeout: Duration,
    /// Let web pages of this origin use the server. Repeat it, or separate origins with commas
    #[arg(long, env = "ANABRANCH_ALLOW_ORIGIN", value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<AllowedOrigin>,
    /// How many bytes of recent writes gather in memory before they move from the journal to the store [default: 32 MiB, or 8 MiB
    /// for each shard of a cluster]
    #[arg(long, env = "ANABRANCH_PACK_BYTES", value_name = "N", value_parser = positive::<usize>)]
    pack_bytes: Option<usize>,
    #[command(flatten)]
    push: PushFlags,
    #[command(flatten)]
    sizes: SizeFlags,
    #[command(flatten)]
    limits: ServerFlags,
    #[command(flatten)]
    capacity: CapacityFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Serve {
    pub async fn run(self, global: GlobalOptions) -> Result<()> {
        // Half-used huge pages inflate memory under load. This holds for all of the process.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        let signals = StopSignals::listen()?;
        let secret = Secret::from_environment()?;
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let tls = tls.map(|(chain, key)| Tls::from_files(chain, key)).transpose()?;
        let limits = self.limits.over(self.sizes.over(Default::default()));
        let mut capacity = self.capacity.over(Default::default());
        capacity.connections = descriptors::make_room(capacity.connections);
        // It is dropped last, so that a shutdown's own spans are sent too.
        let export = Export::from_environment();
        let configure = |default: Config| Config {
            limits,
            pack_bytes: self.pack_bytes.unwrap_or(default.pack_bytes),
            ..default
        };
        let options = |push| ServerOptions {
            listen: self.listen,
            secret,
            tls,
            keepalive: self.keepalive.into(),
            idle_timeout: self.idle_timeout.into(),
            stall_timeout: self.stall_timeout.into(),
            long_poll_timeout: self.long_poll_timeout.into(),
            allowed_origins: self.allow_origin,
            push,
            drain: self.drain.into(),
            capacity,
            tracer: export.as_ref().map(Export::tracer),
        };
        if let Some(membership) = self.cluster.membership(&global, configure)? {
            let options = options(self.push.options(None)?);
            return until_signalled(options, |it| Server::join(membership, it), signals).await;
        }

        // For this command alone: a client in the same shell must not try to open the folder.
        let in_variable = || std::env::var_os(DATA_VARIABLE).map(|path| folder(path.into()));
        let data = global.data.map(Ok).or_else(in_variable).transpose().context(DATA_VARIABLE)?;
        let data = data.unwrap_or(DEFAULT_DATA.into());
        let engine =
            Engine::open(Arc::new(RocksStore::open(&data)?), configure(Config::default()))?;
        // The push key is made only now, so that a folder which is refused gains no file.
        let options = options(self.push.options(Some(&data))?);
        let result =
            until_signalled(options, |it| Server::start(engine.clone(), it), signals).await;
        engine.close().await;
        result
    }
}

async fn until_signalled(
    options: ServerOptions,
    start: impl AsyncFnOnce(ServerOptions) -> anabranch::Result<Server>,
    mut signals: StopSignals,
) -> Result<()> {
    let scheme = options.scheme();
    let server = start(options).await?;
    // A server is of use even if no one reads its output.
    let _ = writeln!(std::io::stdout(), "listening on {scheme}://{}", server.address());
    let (address, version) = (server.address(), env!("CARGO_PKG_VERSION"));
    tracing::info!(%address, version, "serving");
    signals.next().await;
    tracing::info!("shutting down");
    server.shutdown().await;
    Ok(())
}
