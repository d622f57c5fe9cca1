//! The real binary, behind a proxy that keeps its address the same across restarts.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;

use anabranch::Client;
use anyhow::Context;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::proxy::Proxy;
use crate::harness::Test;

pub const BINARY: &str = env!("CARGO_BIN_EXE_anabranch-under-test");

pub struct ServerProcess {
    child: Child,
    proxy: Proxy,
    folder: TempDir,
}

impl ServerProcess {
    pub async fn start() -> Test<ServerProcess> {
        let folder = tempfile::tempdir()?;
        let (child, address) = serve(folder.path()).await?;
        Ok(ServerProcess { child, proxy: Proxy::start(address).await?, folder })
    }

    pub fn url(&self) -> String {
        self.proxy.url()
    }

    /// Sends SIGKILL, and starts another on the same folder.
    pub async fn crash(&mut self) -> Test {
        self.kill().await?;
        let (child, address) = serve(self.folder.path()).await?;
        self.child = child;
        self.proxy.point_at(Some(address));
        Ok(())
    }

    /// Sends SIGKILL, and opens what it left in this process.
    pub async fn autopsy(&mut self) -> Test<Client> {
        self.kill().await?;
        Ok(Client::open(self.folder.path()).await?)
    }

    async fn kill(&mut self) -> Test {
        // Once it is free, its port may become another test's.
        self.proxy.point_at(None);
        Ok(self.child.kill().await?)
    }
}

async fn serve(folder: &Path) -> Test<(Child, SocketAddr)> {
    listening(Command::new(BINARY).args(["serve", "--log", "warn", "--data"]).arg(folder)).await
}

/// Starts a `serve` command on a free port.
pub async fn listening(serve: &mut Command) -> Test<(Child, SocketAddr)> {
    serve.args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped());
    let mut child = serve.kill_on_drop(true).spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await?;
    let address =
        line.trim().strip_prefix("listening on http://").context("the server did not start")?;
    Ok((child, address.parse()?))
}
