//! A real PostgreSQL on loopback. It ends when it is dropped, or with this process.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use anyhow::{bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::Test;

pub(super) const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres");
/// Another test may take a free port before the server does.
const PORTS_TO_TRY: usize = 3;

pub struct Postgres {
    pub address: SocketAddr,
    settings: Vec<String>,
    process: Option<Child>,
    folder: TempDir,
    /// Removes the folder if this is never dropped.
    janitor: Child,
}

impl Postgres {
    /// For the tests that leave the database itself alone.
    pub fn shared() -> &'static Postgres {
        static SHARED: LazyLock<Postgres> =
            LazyLock::new(|| Postgres::start(&["max_connections=1000"]).unwrap());
        &SHARED
    }

    pub fn start(settings: &[&str]) -> Test<Postgres> {
        let mut postgres = Postgres::create(settings)?;
        postgres.resume()?;
        Ok(postgres)
    }

    /// Its files, with nothing running on them yet.
    pub fn create(settings: &[&str]) -> Test<Postgres> {
        let postgres = Postgres::empty(settings)?;
        succeed(Command::new(SCRIPT).arg("init").arg(postgres.folder()))?;
        Ok(postgres)
    }

    fn empty(settings: &[&str]) -> Test<Postgres> {
        let folder = tempfile::tempdir()?;
        let janitor = Command::new("sh")
            .args(["-c", r#"cat; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let settings = settings.iter().map(|setting| setting.to_string()).collect();
        Ok(Postgres {
            address: ([127, 0, 0, 1], 0).into(),
            settings,
            process: None,
            folder,
            janitor,
        })
    }

    /// A copy that follows this database.
    pub fn standby(&self) -> Test<Postgres> {
        let mut standby = Postgres::empty(&[])?;
        let flags = ["-D", "data", "-R", "--checkpoint=fast", "--no-sync", "-d", &self.url()];
        succeed(standby.tool("pg_basebackup").args(flags))?;
        standby.resume()?;
        Ok(standby)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.address)
    }

    /// The URL of a schema that nothing has used.
    pub fn new_schema(&self) -> String {
        format!("{}?schema=test_{}", self.url(), fastrand::u64(..))
    }

    /// Starts it on a new port, and waits until it has recovered.
    pub fn resume(&mut self) -> Test {
        let (process, address) = start_on_a_free_port("ready to accept", |port| {
            let mut command = Command::new(SCRIPT);
            command.arg("run").arg(self.folder()).arg(port.to_string()).args(&self.settings);
            command
        })?;
        (self.process, self.address) = (Some(process), address);
        Ok(())
    }

    /// Suspends all its processes until the result is dropped. Its port still accepts connections.
    pub fn freeze(&self) -> Test<Frozen> {
        let lock_file = std::fs::read_to_string(self.folder().join("data/postmaster.pid"))?;
        let (parent, mut frozen) = (lock_file.lines().next().unwrap(), Frozen(Vec::new()));
        frozen.add(parent)?;
        for child in succeed(Command::new("pgrep").args(["-P", parent]))?.lines() {
            frozen.add(child)?;
        }
        Ok(frozen)
    }

    /// Stops it at once, with no checkpoint.
    pub fn crash(&mut self) {
        // Waiting closes its input.
        self.process.take().map(|mut process| process.wait());
    }

    pub fn tool(&self, program: &str) -> Command {
        let mut command = Command::new(SCRIPT);
        command.arg("tool").arg(self.folder()).arg(program);
        command
    }

    pub fn sql(&self, sql: &str) -> Test<String> {
        succeed(self.tool("psql").args(["-XAtq", "-d", &self.url(), "-c", sql]))
    }

    /// Runs `sql` in a transaction that stays open, with its locks, until the result is dropped.
    pub fn hold(&self, sql: &str) -> Test<OpenTransaction> {
        self.hold_at(&self.url(), sql)
    }

    /// The same, by way of another URL.
    pub fn hold_at(&self, url: &str, sql: &str) -> Test<OpenTransaction> {
        let mut psql = self.tool("psql");
        psql.args(["-XAtq", "-vON_ERROR_STOP=1", "-d", url]);
        let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        writeln!(psql.stdin.as_mut().unwrap(), "BEGIN; {sql}; SELECT 'held';")?;
        let mut lines = BufReader::new(psql.stdout.as_mut().unwrap()).lines();
        ensure!(lines.any(|line| line.is_ok_and(|line| line == "held")), "{sql} failed");
        Ok(OpenTransaction(psql))
    }
}

/// Starts a server that runs until its input closes, and waits for its log to say `ready`.
pub(super) fn start_on_a_free_port(
    ready: &str,
    command: impl Fn(u16) -> Command,
) -> Test<(Child, SocketAddr)> {
    let mut log = String::new();
    for _ in 0..PORTS_TO_TRY {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = command(address.port());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn()?;
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        while let Some(line) = lines.next().transpose()? {
            if line.contains(ready) {
                std::thread::spawn(|| lines.count());
                return Ok((process, address));
            }
            log += &format!("{line}\n");
        }
        process.wait()?;
    }
    bail!("a server did not start:\n{log}")
}

pub struct Frozen(Vec<Pid>);

impl Frozen {
    fn add(&mut self, process: &str) -> Test {
        let process = Pid::from_raw(process.parse()?).unwrap();
        self.0.push(process);
        Ok(kill_process(process, Signal::STOP)?)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for process in &self.0 {
            let _ = kill_process(*process, Signal::CONT);
        }
    }
}

pub struct OpenTransaction(Child);

impl OpenTransaction {
    pub fn commit(mut self) -> Test {
        Ok(writeln!(self.0.stdin.as_mut().unwrap(), "COMMIT;")?)
    }
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.0.wait();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
        let _ = self.janitor.wait();
    }
}

/// Of a URL from [`Postgres::new_schema`], or the last of several.
pub fn schema_of(store: &str) -> &str {
    store.rsplit_once('=').unwrap().1
}

/// Gives what it printed.
pub fn succeed(command: &mut Command) -> Test<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
