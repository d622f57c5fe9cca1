//! A real Redis or NATS server on loopback. It ends when it is dropped, or with this process.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::postgres::start_on_a_free_port;
use super::{Proxy, Test};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/brokers");

/// How to start one kind of server.
#[derive(Clone, Copy)]
pub struct Program {
    pub scheme: &'static str,
    /// In these words, `PORT` stands for the port.
    words: &'static str,
    ready: &'static str,
}

pub const REDIS: Program = Program {
    scheme: "redis",
    words: "redis-server --bind 127.0.0.1 --port PORT --appendonly yes --appendfsync always",
    ready: "Ready to accept",
};

pub const NATS: Program = Program {
    scheme: "nats",
    words: "nats-server --addr 127.0.0.1 --port PORT --jetstream --store_dir .",
    ready: "Server is ready",
};

pub struct BrokerServer {
    program: Program,
    options: String,
    process: Mutex<Child>,
    /// It keeps the address, while each start takes a port that is free.
    pub proxy: Proxy,
    pub folder: TempDir,
}

impl BrokerServer {
    pub async fn start(program: Program, options: &str) -> Test<BrokerServer> {
        BrokerServer::start_in(tempfile::tempdir()?, program, options).await
    }

    /// `options` may name files in `folder`.
    pub async fn start_in(folder: TempDir, program: Program, options: &str) -> Test<BrokerServer> {
        let (process, address) = launch(folder.path(), program, options)?;
        let (options, proxy) = (options.into(), Proxy::start(address).await?);
        Ok(BrokerServer { program, options, process: process.into(), proxy, folder })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.program.scheme, self.proxy.host())
    }

    /// Kills the server with SIGKILL, and starts another on its files.
    pub fn crash(&self) -> Test {
        let mut process = self.process.lock();
        self.proxy.point_at(None);
        // Waiting closes its input.
        process.wait()?;
        let address;
        (*process, address) = launch(self.folder.path(), self.program, &self.options)?;
        self.proxy.point_at(Some(address));
        Ok(())
    }
}

fn launch(folder: &Path, program: Program, options: &str) -> Test<(Child, SocketAddr)> {
    start_on_a_free_port(program.ready, |port| {
        let words = format!("run {} {options}", program.words).replace("PORT", &port.to_string());
        let mut command = Command::new(SCRIPT);
        command.args(words.split_whitespace()).current_dir(folder);
        command
    })
}

impl Drop for BrokerServer {
    fn drop(&mut self) {
        let _ = self.process.get_mut().wait();
    }
}
