//! The settings of a server on PostgreSQL, and the commands that go to the databases directly.

use std::sync::Arc;
use std::time::Duration;

use anabranch::Name;
use anabranch_cluster::{ClusterOptions, Database, ShardStatus, import, shard_of, status};
use anabranch_engine::{Config, RocksStore, Store};
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::task::block_in_place;

use super::GlobalOptions;
use super::maintenance::{MigratedCopy, report};
use super::output::Output;
use super::progress::progress;
use crate::Membership;

/// An import verifies the store, copies it, and verifies the copy.
const PASSES: u64 = 3;

#[derive(clap::Args)]
pub struct Stores {
    /// A PostgreSQL database, as postgres://USER:PASSWORD@HOST/DATABASE. Repeat it for several
    #[arg(long, env = "ANABRANCH_STORE", hide_env_values = true, value_name = "URL")]
    #[arg(num_args = 1..)]
    store: Vec<String>,
}

impl Stores {
    /// Not left to clap, which would quote a bad URL with its password.
    fn databases(&self) -> Result<Vec<Database>> {
        let urls = self.store.iter().flat_map(|urls| urls.split_whitespace());
        let databases = urls.map(str::parse).collect::<Result<Vec<_>, _>>()?;
        ensure!(!databases.is_empty(), "give the cluster's databases with --store");
        Ok(databases)
    }
}

#[derive(clap::Args)]
pub struct Shards {
    /// How many shards a new cluster gets. That cannot be changed later [default: 12]
    #[arg(long, env = "ANABRANCH_SHARDS", value_name = "N", requires = "store")]
    shards: Option<u16>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    #[command(flatten)]
    stores: Stores,
    #[command(flatten)]
    shards: Shards,
    /// Where the other servers reach this one [default: where it listens]
    #[arg(long, env = "ANABRANCH_ADVERTISE", value_name = "URL", requires = "store")]
    advertise: Option<String>,
    /// How long the others wait for this server before they take its shards
    #[arg(long, env = "ANABRANCH_LEASE", value_name = "TIME")]
    #[arg(default_value_t = ClusterOptions::default().lease.into())]
    lease: humantime::Duration,
}

impl ClusterFlags {
    /// `None` for a server that is alone. `configure` is given a shard's default settings.
    pub fn membership(
        self,
        options: &GlobalOptions,
        configure: impl FnOnce(Config) -> Config,
    ) -> Result<Option<Membership>> {
        if self.stores.store.is_empty() {
            return Ok(None);
        }
        ensure!(options.data.is_none(), "give either --store or --data, not both");
        let cluster = ClusterOptions {
            databases: self.stores.databases()?,
            shards: self.shards.shards,
            lease: self.lease.into(),
            engine: configure(ClusterOptions::default().engine),
        };
        Ok(Some(Membership { cluster, advertise: self.advertise, authority: options.authority()? }))
    }
}

#[derive(clap::Subcommand)]
pub enum ClusterCommand {
    /// Show which server holds each shard. With --namespace, only that namespace's shard
    Status(Stores),
    /// Make a new cluster out of a data folder (--data), which is left as it is
    Import {
        #[command(flatten)]
        stores: Stores,
        #[command(flatten)]
        shards: Shards,
    },
}

impl ClusterCommand {
    pub fn run(self, options: GlobalOptions, output: &mut Output) -> Result<()> {
        block_in_place(|| match self {
            Self::Status(stores) => show(&status(&stores.databases()?)?, options.namespace, output),
            Self::Import { stores, shards } => {
                let folder = options.data.context("give the folder to import with --data")?;
                let (databases, source) =
                    (stores.databases()?, Arc::new(RocksStore::inspect(&folder)?));
                let copy = MigratedCopy::of(&source)?;
                if let Some(problem) = copy.as_ref().and_then(|copy| copy.findings.problems.first())
                {
                    bail!("the store must be repaired first: {problem}");
                }
                let source = copy.as_ref().map_or(source, |copy| copy.store.clone());
                let bar = progress("importing", PASSES * source.packed_bytes().unwrap_or(0))?;
                let found = import(source, &databases, shards.shards, &|it| bar.inc(it))?;
                drop(bar);
                report(&found, "imported", output)?;
                if found.push_queues > 0 {
                    output.say(
                        "Push targets stay sealed under the old server's key. Give every server \
                         that ANABRANCH_PUSH_KEY, or else the text of push.key in the data folder.",
                    )?;
                }
                Ok(())
            }
        })
    }
}

fn show(shards: &[ShardStatus], namespace: Option<Name>, output: &mut Output) -> Result<()> {
    let only = namespace.map(|namespace| shard_of(&namespace, shards.len()));
    let longest = shards.iter().flat_map(|shard| &shard.server).map(String::len).max();
    let width = longest.unwrap_or(0).max("embedded".len());
    output.say(&format!("SHARD  {:width$}  EPOCH     RENEWED  DATABASE", "SERVER"))?;
    for status in shards.iter().filter(|it| only.is_none_or(|only| it.shard == only)) {
        let ShardStatus { shard, database, epoch, server, renewed } = status;
        output.json_line(&json!({
            "shard": shard,
            "server": server,
            "epoch": epoch,
            "renewed_ms_ago": renewed.map(|age| age.as_millis() as u64),
            "database": database,
        }))?;
        let server = server.as_deref().unwrap_or(if renewed.is_some() { "embedded" } else { "-" });
        let ago = |age: Duration| format!("{:.1} s ago", age.as_secs_f64());
        let renewed = renewed.map_or("-".into(), ago);
        output
            .say(&format!("{shard:>5}  {server:width$}  {epoch:>5}  {renewed:>10}  {database}"))?;
    }
    Ok(())
}
