//! The real binary, several times over.

use anabranch::{Backend, Client, Name};
use anabranch_cluster::{ShardStatus, shard_of, status};
use anabranch_proto::Remote;
use anabranch_types::GetStream;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::until;
use crate::harness::*;

/// So that a takeover comes soon.
pub const SHORT_LEASE: &str = "--lease 1s --shards 3 --pack-bytes 20000";
/// So that a test hangs if anything waits for a lease.
pub const ENDLESS_LEASE: &str = "--lease 1h --shards 3 --pack-bytes 20000";

pub fn serve(store: &str, flags: &str) -> Command {
    anabranch(&format!("serve --store {store} {flags}"))
}

pub fn with(mut command: Command, variable: &str, value: &str) -> Command {
    command.env(variable, value);
    command
}

pub struct Node {
    pub url: String,
    child: Child,
}

impl Node {
    pub async fn start(mut command: Command) -> Test<Node> {
        let (child, url) = listening(&mut command).await?;
        Ok(Node { url, child })
    }

    /// Makes no retries, and tries no other server.
    pub fn remote(&self) -> Remote {
        Remote::new(&self.url).unwrap()
    }

    pub fn signal(&self, signal: Signal) -> Test {
        Ok(kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), signal)?)
    }

    pub async fn stop(&mut self) -> Test {
        self.signal(Signal::TERM)?;
        self.exits().await
    }

    pub async fn exits(&mut self) -> Test {
        assert!(self.child.wait().await?.success());
        Ok(())
    }

    pub async fn until_health(&self, status: u16) -> Test {
        let start = format!("HTTP/1.1 {status}");
        until(async || Ok(self.http("GET /healthz", "", "").await?.starts_with(&start))).await
    }

    /// Gives the whole reply. Each of the `headers` ends its own line.
    pub async fn http(&self, request: &str, headers: &str, body: &str) -> Test<String> {
        let address = address_of(&self.url)?;
        let (mut socket, mut reply) = (TcpStream::connect(address).await?, String::new());
        let request = format!(
            "{request} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n{headers}\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes()).await?;
        socket.read_to_string(&mut reply).await?;
        Ok(reply)
    }
}

/// Asks one server, once, how many records the stream `marker` has.
pub fn marks(node: &Node) -> impl Future<Output = anabranch::Result<u64>> + use<> {
    let (remote, stream) = (node.remote(), "marker".parse().unwrap());
    async move { Ok(remote.get_stream(&Name::DEFAULT_NAMESPACE, GetStream { stream }).await?.next) }
}

/// Adds one, and gives how many there are then.
pub async fn mark(node: &Node) -> Test<u64> {
    Ok(Client::connect(&node.url).await?.stream("marker")?.producer().append("mark").await?.next)
}

pub struct Servers {
    pub nodes: Vec<Node>,
    stores: Vec<String>,
}

impl Servers {
    pub async fn three(store: &str, flags: &str) -> Test<Servers> {
        Servers::start(&[store], (0..3).map(|_| serve(store, flags))).await
    }

    /// `stores` is the test's own way to their databases.
    pub async fn start(stores: &[&str], commands: impl Iterator<Item = Command>) -> Test<Servers> {
        let nodes = futures::future::try_join_all(commands.map(Node::start)).await?;
        let servers = Servers { nodes, stores: stores.iter().map(|url| url.to_string()).collect() };
        servers.spread_evenly().await?;
        Ok(servers)
    }

    pub async fn status(&self) -> Test<Vec<ShardStatus>> {
        let databases = self.stores.iter().map(|url| url.parse()).collect::<Result<Vec<_>, _>>()?;
        Ok(tokio::task::spawn_blocking(move || status(&databases)).await??)
    }

    pub async fn spread_evenly(&self) -> Test {
        until(async || {
            let shards = self.status().await?;
            let held = |node: &Node| {
                shards.iter().filter(|shard| shard.server.as_ref() == Some(&node.url)).count()
            };
            Ok(self.nodes.iter().all(|node| held(node) == shards.len() / self.nodes.len()))
        })
        .await
    }

    /// Waits until one of the nodes holds the default namespace, and takes that one out.
    pub async fn take_owner(&mut self) -> Test<Node> {
        let index = self.owner().await?;
        Ok(self.nodes.remove(index))
    }

    /// Waits until one of the nodes holds the default namespace.
    pub async fn owner(&self) -> Test<usize> {
        let mut owner = None;
        until(async || {
            let shards = self.status().await?;
            let server = &shards[shard_of(&Name::DEFAULT_NAMESPACE, shards.len())].server;
            owner = self.nodes.iter().position(|node| server.as_ref() == Some(&node.url));
            Ok(owner.is_some())
        })
        .await?;
        Ok(owner.unwrap())
    }

    /// A client for each node, which starts there and knows the others.
    pub async fn clients(&self) -> Test<Vec<Client>> {
        let mut urls: Vec<_> = self.nodes.iter().map(|node| node.url.as_str()).collect();
        let mut clients = Vec::new();
        for _ in &self.nodes {
            clients.push(Client::connect(&urls.join(",")).await?);
            urls.rotate_left(1);
        }
        Ok(clients)
    }
}
