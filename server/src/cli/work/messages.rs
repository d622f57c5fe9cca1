//! What a worker and a keeper say to each other, over the socket between them.

use std::ffi::OsString;
use std::io;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The program is a keeper when it is started under this name. The name differs from the worker's,
/// so that killing every process called `anabranch` spares the keepers.
pub const KEEPER_NAME: &str = "job-keeper";

#[derive(Serialize, Deserialize)]
pub enum Order {
    Run(Run),
    /// Sends SIGTERM to the command and its descendants. Closing the socket sends them SIGKILL.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<OsString>,
    /// A variable with no value is removed, since the worker may itself be a job's command.
    pub variables: Vec<(String, Option<String>)>,
    pub payload: Bytes,
    pub max_result_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    CannotStart(String),
    /// Gives the command's process id.
    Started(i32),
    Stdout(String),
    Stderr(String),
    Ended {
        status: i32,
        /// What the command wrote to its result file, or why that cannot be its result.
        result: Result<Bytes, String>,
        /// This is false if a descendant could not be killed. The keeper is then not used again.
        is_keeper_free: bool,
    },
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: impl Serialize) -> io::Result<()> {
    let encoded = postcard::to_stdvec(&message).map_err(io::Error::other)?;
    to.write_all(&[&(encoded.len() as u64).to_be_bytes(), &encoded[..]].concat()).await
}

pub async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let (length, mut encoded) = (from.read_u64().await?, Vec::new());
    from.take(length).read_to_end(&mut encoded).await?;
    postcard::from_bytes(&encoded).map_err(io::Error::other)
}
