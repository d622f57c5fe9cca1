//! A store of format 1, and the answers that the release which wrote it gave.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::cluster::hook::Hook;
use crate::cluster::until;
use crate::harness::*;

pub const NAMESPACES: [&str; 2] = ["default", "tenant"];
/// The fixtures' push targets are sealed, so their address cannot be chosen by a test.
const PUSH_ADDRESS: &str = "127.74.20.1:17420";

/// How many records the first release gave in a follow from the position of its consumer `reader`.
const RECORDS_AFTER_CONSUMER: u64 = 18;

pub struct Fixture {
    folder: TempDir,
    calls: Vec<Call>,
}

/// A call of the JSON API. Its answer leaves out what depends on the moment of the call.
#[derive(Deserialize)]
struct Call {
    path: String,
    /// `None` for a GET.
    body: Option<String>,
    status: u16,
    /// One value for each line.
    answer: Value,
}

pub fn unpack(name: &str) -> Test<TempDir> {
    let archives = Path::new(env!("CARGO_MANIFEST_DIR")).join("suite/migration/fixtures");
    let (archive, folder) = (archives.join(format!("{name}.tar.gz")), tempfile::tempdir()?);
    succeed(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(folder.path()))?;
    Ok(folder)
}

impl Fixture {
    pub fn unpack(name: &str) -> Test<Fixture> {
        let folder = unpack(name)?;
        let mut calls: Vec<Call> =
            serde_json::from_slice(&fs::read(folder.path().join("answers.json"))?)?;
        assert!(calls.len() > 200, "the fixture has lost its answers");
        // The first release counted only the 12 records in the streams that this consumer had open.
        for call in calls.iter_mut().filter(|call| call.path.starts_with("/v1/list_consumers")) {
            let lag = &mut call.answer[0]["items"][0]["lag"];
            assert_eq!(lag.take(), 12);
            *lag = RECORDS_AFTER_CONSUMER.into();
        }
        Ok(Fixture { folder, calls })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn push_key(&self) -> Test<String> {
        Ok(fs::read_to_string(self.path("push.key"))?)
    }

    /// Makes every recorded call, and has each push queue deliver. Some of the calls write, so a
    /// store can be checked only once.
    pub async fn check(&self, url: &str) -> Test {
        for namespace in NAMESPACES {
            check_feed(url, namespace).await.context("the feed")?;
            check_runs(url, namespace).await.context("the list of runs")?;
        }
        for Call { path, body, status, answer } in &self.calls {
            let found = send(url, path, body.as_deref()).await?;
            let call = || format!("{path} {}", body.as_deref().unwrap_or_default());
            ensure!(found.0 == *status, "{} gave {found:?}, and not {status}", call());
            compare(answer, &found.1).with_context(call)?;
        }
        check_deliveries(url).await
    }
}

/// An object may have more fields than it had in the earlier release.
fn compare(expected: &Value, found: &Value) -> Test {
    match (expected, found) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, expected) in fields {
                let field = found.get(name).with_context(|| format!("no {name} in {found}"))?;
                compare(expected, field).with_context(|| format!("in {name}"))?;
            }
        }
        (Value::Array(expected), Value::Array(found)) if expected.len() == found.len() => {
            for (index, (expected, found)) in expected.iter().zip(found).enumerate() {
                compare(expected, found).with_context(|| format!("in item {index}"))?;
            }
        }
        _ => ensure!(expected == found, "expected {expected}, and found {found}"),
    }
    Ok(())
}

/// The feed must have the old records of every workflow, and its times must never go back.
async fn check_feed(url: &str, namespace: &str) -> Test {
    let (_, lines) = send(url, &format!("/v1/feed?wait=false&namespace={namespace}"), None).await?;
    let lines = lines.as_array().context("the feed has no lines")?;
    let records: Vec<_> = lines.iter().filter(|line| line["offset"].is_u64()).collect();
    ensure!(records.is_sorted_by_key(|record| record["time"].as_str()), "it is out of order");

    // An age limit may trim meanwhile, so the streams are listed afterwards.
    let (_, page) = send(url, &format!("/v1/list_streams?namespace={namespace}"), None).await?;
    for info in page[0]["items"].as_array().filter(|it| !it.is_empty()).context("no streams")? {
        let [floor, next] = ["floor", "next"].map(|field| info[field].as_u64().unwrap());
        let own = records.iter().filter(|record| record["stream"] == info["stream"]);
        let offsets = own.flat_map(|record| record["offset"].as_u64()).filter(|it| *it >= floor);
        ensure!(offsets.eq(floor..next), "it does not have each record of {info} once");
    }
    Ok(())
}

/// The list must have the old roots and the plain job that wrote output, and none of their children.
async fn check_runs(url: &str, namespace: &str) -> Test {
    let (_, page) = send(url, &format!("/v1/list_runs?namespace={namespace}"), None).await?;
    let runs = page[0]["items"].as_array().context("it has no items")?;
    ensure!(runs.is_sorted_by(|a, b| a["id"].as_u64() > b["id"].as_u64()), "it is out of order");
    let state_of =
        |name: &str| runs.iter().find(|run| run["stream"] == name).map(|run| &run["state"]);
    let states = ["run/events", "stopped/events", "child/events", "leaf/notes"].map(state_of);
    ensure!(json!(states) == json!(["open", "cancelled", null, null]), "it has {runs:?}");
    let jobs = runs.iter().filter(|run| run.get("job").is_some());
    ensure!(jobs.count() == 1, "it has {runs:?}");
    Ok(())
}

async fn check_deliveries(url: &str) -> Test {
    // The tests take turns at the address, and let no queue deliver unless they listen there.
    let mut listener = None;
    until(async || match TcpListener::bind(PUSH_ADDRESS).await {
        Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => Ok(false),
        bound => Ok(listener.replace(bound?).is_none()),
    })
    .await?;
    let hook = Hook::on(listener.unwrap());
    for namespace in NAMESPACES {
        let pause = async |paused: bool| {
            let path = format!("/v1/configure_queue?namespace={namespace}");
            let body = json!({ "queue": "hooks", "paused": paused, "max_attempts": 1 });
            let (status, answer) = send(url, &path, Some(&body.to_string())).await?;
            ensure!(status == 200, "{answer}");
            Ok(())
        };
        pause(false).await?;
        hook.gets_its_sealed_header().await?;
        pause(true).await?;
    }
    Ok(())
}

/// Gives the status, and an array of the answer's lines. HTTP/1.0 has no chunks to take apart.
pub async fn send(url: &str, path: &str, body: Option<&str>) -> Test<(u16, Value)> {
    let (method, body) = body.map_or(("GET", ""), |body| ("POST", body));
    let (address, length) = (address_of(url)?, body.len());
    let request = format!(
        "{method} {path} HTTP/1.0\r\nhost: {address}\r\ncontent-type: application/json\r\n\
         content-length: {length}\r\n\r\n{body}"
    );
    let (mut socket, mut reply) = (TcpStream::connect(address).await?, String::new());
    socket.write_all(request.as_bytes()).await?;
    socket.read_to_string(&mut reply).await?;
    let (head, lines) = reply.split_once("\r\n\r\n").context("the reply has no body")?;
    let status = head.split(' ').nth(1).context("the reply has no status")?.parse()?;
    Ok((status, lines.lines().map(serde_json::from_str::<Value>).collect::<Result<_, _>>()?))
}
