//! A real PgBouncer on loopback. It ends when it is dropped, or with this process.

use std::net::SocketAddr;
use std::process::{Child, Command};

use super::Test;
use super::postgres::{Postgres, SCRIPT, start_on_a_free_port, succeed};

pub struct PgBouncer<'a> {
    address: SocketAddr,
    postgres: &'a Postgres,
    process: Child,
}

impl<'a> PgBouncer<'a> {
    /// Each of the `settings` is written `NAME=VALUE`.
    pub fn start(postgres: &'a Postgres, settings: &[&str]) -> Test<PgBouncer<'a>> {
        let (process, address) = start_on_a_free_port("process up", |port| {
            let mut command = Command::new(SCRIPT);
            command.arg("pool").arg(postgres.folder()).arg(port.to_string());
            command.arg(postgres.address.port().to_string()).args(settings);
            command
        })?;
        Ok(PgBouncer { address, postgres, process })
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.address)
    }

    /// Runs `sql` as another application would, through the pooler.
    pub fn sql(&self, sql: &str) -> Test<String> {
        succeed(self.postgres.tool("psql").args(["-XAtq", "-d", &self.url(), "-c", sql]))
    }
}

impl Drop for PgBouncer<'_> {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.process.wait();
    }
}
