//! The real binary, on a disk that can fill up, fail and lose power.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anabranch::Client;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::model::{Loss, Model, changes};
use crate::harness::*;

static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // Other test processes may be using the last one.
    let draft = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/suite/faults/disk/shim.c");
    let mut cc = std::process::Command::new("cc");
    cc.args(["-shared", "-fPIC", "-U_FORTIFY_SOURCE", source, "-o"]).arg(&draft);
    assert!(cc.status().unwrap().success(), "the shim did not compile");
    draft.persist(folder.join("shim.so")).unwrap();
    folder.join("shim.so")
});

pub struct Machine {
    server: Option<Child>,
    /// Keeps the address the same across restarts.
    proxy: Proxy,
    address: SocketAddr,
    pack_bytes: usize,
    /// The disk as it was when the trace began.
    base: Model,
    home: PathBuf,
    _folder: TempDir,
}

impl Machine {
    pub async fn boot(pack_bytes: usize) -> Test<Machine> {
        Machine::boot_with_capacity(pack_bytes, 0).await
    }

    /// With a capacity of 0, the disk is as large as the real one.
    pub async fn boot_with_capacity(pack_bytes: usize, capacity: usize) -> Test<Machine> {
        let folder = tempfile::tempdir()?;
        let home = folder.path().canonicalize()?;
        fs::create_dir(home.join("disk"))?;
        File::create(home.join("trace"))?;
        fs::write(home.join("capacity"), capacity.to_string())?;
        let base = Model::of(&home.join("disk"))?;
        let (server, address) = serve(&home, pack_bytes).await?;
        let (server, proxy) = (Some(server), Proxy::start(address).await?);
        Ok(Machine { server, proxy, address, pack_bytes, base, home, _folder: folder })
    }

    pub fn url(&self) -> String {
        self.proxy.url()
    }

    pub async fn client(&self) -> Test<Client> {
        Ok(Client::connect(&self.url()).await?)
    }

    pub fn data(&self) -> PathBuf {
        self.home.join("disk/data")
    }

    /// Another command of the binary, on this disk.
    pub fn command(&self, name: &str) -> Command {
        command(&self.home, name)
    }

    /// Turns on one of the shim's faults, for the paths that contain `text`.
    pub fn fault(&self, fault: &str, text: &str) -> Test {
        fs::write(self.home.join("draft"), text)?;
        Ok(fs::rename(self.home.join("draft"), self.home.join(fault))?)
    }

    /// Takes all the free space, as another program would, and gives the file that holds it. The
    /// shim counts the length of a file, so a hole will do.
    pub fn fill_disk(&self) -> Test<PathBuf> {
        let capacity: u64 = fs::read_to_string(self.home.join("capacity"))?.parse()?;
        let path = self.home.join("disk/filler");
        let filler = File::options().create(true).append(true).open(&path)?;
        let free = capacity.saturating_sub(used_bytes(&self.home.join("disk")));
        filler.set_len(filler.metadata()?.len() + free)?;
        Ok(path)
    }

    pub fn has_fault(&self, fault: &str) -> bool {
        self.home.join(fault).exists()
    }

    pub fn mend(&self, fault: &str) -> Test {
        Ok(fs::remove_file(self.home.join(fault))?)
    }

    /// How far the trace has come, which is this disk's clock.
    pub fn now(&self) -> usize {
        fs::metadata(self.home.join("trace")).unwrap().len() as usize
    }

    pub async fn kill(&mut self) -> Test {
        self.proxy.point_at(None);
        if let Some(mut server) = self.server.take() {
            server.kill().await?;
        }
        Ok(())
    }

    pub async fn stop_cleanly(&mut self) -> Test {
        self.proxy.point_at(None);
        let mut server = self.server.take().unwrap();
        kill_process(Pid::from_raw(server.id().unwrap() as i32).unwrap(), Signal::TERM)?;
        assert!(server.wait().await?.success());
        Ok(())
    }

    pub async fn start(&mut self) -> Test {
        let (server, address) = serve(&self.home, self.pack_bytes).await?;
        (self.server, self.address) = (Some(server), address);
        self.proxy.point_at(Some(address));
        Ok(())
    }

    /// Ends the server, and gives the trace with the disk that it began from.
    pub async fn history(&mut self) -> Test<(Model, Vec<u8>)> {
        self.kill().await?;
        let trace = fs::read(self.home.join("trace"))?;
        Ok((self.begin_trace()?, trace))
    }

    /// Takes what is on the disk as synced, and gives the disk that the last trace began from.
    pub fn begin_trace(&mut self) -> Test<Model> {
        File::create(self.home.join("trace"))?;
        Ok(std::mem::replace(&mut self.base, Model::of(&self.home.join("disk"))?))
    }

    /// Leaves the machine off.
    pub async fn cut_power(&mut self, loss: Loss) -> Test {
        let (mut disk, trace) = self.history().await?;
        changes(&trace).iter().for_each(|change| disk.apply(change));
        disk.cut_power(&self.home.join("disk"), loss)?;
        self.begin_trace().map(drop)
    }

    pub async fn is_healthy(&self) -> Test<bool> {
        let (mut socket, mut reply) = (TcpStream::connect(self.address).await?, String::new());
        socket.write_all(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n").await?;
        socket.read_to_string(&mut reply).await?;
        Ok(reply.split(' ').nth(1) == Some("200"))
    }

    /// Health sends no signal, so this asks until it passes.
    pub async fn becomes_healthy(&self) -> Test {
        let mut ticks = tokio::time::interval(Duration::from_millis(20));
        while !self.is_healthy().await? {
            ticks.tick().await;
        }
        Ok(())
    }
}

/// Counts whole blocks, as the shim does.
fn used_bytes(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| used_bytes(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len().next_multiple_of(4096)),
    }
}

fn command(home: &Path, name: &str) -> Command {
    let mut command = anabranch(name);
    command.env("LD_PRELOAD", &*SHIM).env("SHIM_HOME", home);
    command.arg("--data").arg(home.join("disk/data"));
    command
}

async fn serve(home: &Path, pack_bytes: usize) -> Test<(Child, SocketAddr)> {
    let mut command = command(home, "serve");
    // The log's disk may be the full one, so here no line of it can be written.
    command.stderr(File::create("/dev/full")?);
    let (child, url) = listening(command.args(["--pack-bytes", &pack_bytes.to_string()])).await?;
    Ok((child, address_of(&url)?))
}
