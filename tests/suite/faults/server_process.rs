//! The real binary, behind a proxy that keeps its address the same across restarts.

use std::net::SocketAddr;
use std::path::Path;

use anabranch::Client;
use tempfile::TempDir;
use tokio::process::Child;

use crate::harness::*;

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
    let (child, url) = listening(anabranch("serve --log warn --data").arg(folder)).await?;
    Ok((child, address_of(&url)?))
}
