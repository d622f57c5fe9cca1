//! The real binary.

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::Test;

/// With none of the caller's own settings, which could point it at a store that is in real use.
pub fn anabranch(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anabranch-under-test"));
    let is_setting =
        |name: &str| ["ANABRANCH_", "OTEL_", "TRACE"].iter().any(|it| name.starts_with(it));
    for (name, _) in std::env::vars().filter(|(name, _)| is_setting(name)) {
        command.env_remove(name);
    }
    command.env("ANABRANCH_LISTEN", "127.0.0.1:0");
    command.args(words.split_whitespace()).kill_on_drop(true);
    command
}

/// Runs a command that must fail, and gives what it said.
pub async fn refusal(mut command: Command) -> Test<String> {
    let output = command.output().await?;
    assert!(!output.status.success(), "{command:?} succeeded");
    Ok(String::from_utf8(output.stderr)?)
}

/// Starts a `serve` command, and gives the URL of the free port that it took.
pub async fn listening(serve: &mut Command) -> Test<(Child, String)> {
    let (mut child, mut line) = (serve.stdout(Stdio::piped()).spawn()?, String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await?;
    let url = line.trim().strip_prefix("listening on ").context("the server did not start")?;
    Ok((child, url.into()))
}

pub fn address_of(url: &str) -> Test<SocketAddr> {
    Ok(url.trim_start_matches("http://").parse()?)
}
