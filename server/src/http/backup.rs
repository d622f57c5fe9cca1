//! `GET /v1/backup`: the whole store as of one moment, while writes go on.

use std::time::Duration;

use anabranch_types::{Error, Result};
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{App, Caller, Refusal};
use crate::archive;
use crate::log::Log;

pub const BACKUP_PATH: &str = "/v1/backup";
/// A guess at the body's length, for a progress bar.
pub const ESTIMATE_HEADER: &str = "anabranch-estimated-bytes";
/// A backup keeps deleted data on disk, so a client that has stopped reading is dropped.
const PAGE_TIMEOUT: Duration = Duration::from_mins(1);

pub async fn download(State(app): State<App>, caller: Caller) -> Result<Response, Refusal> {
    caller.require_admin()?;
    let Log::Alone(engine) = app.log.clone() else {
        return Err(Error::invalid("a cluster is backed up with PostgreSQL's own tools").into());
    };
    let turn = app.backups.take_one()?;
    let estimate = tokio::task::spawn_blocking({
        let engine = engine.clone();
        move || engine.backup_bytes()
    });
    let (sender, mut pieces) = mpsc::channel::<Result<Bytes>>(2);
    tokio::task::spawn_blocking(move || {
        let send = |piece| {
            let sent = Handle::current().block_on(sender.send_timeout(piece, PAGE_TIMEOUT));
            sent.map_err(|_| Error::unavailable("the client stopped reading"))
        };
        let outcome = engine.backup(archive::writer(|bytes| send(Ok(bytes))));
        drop(turn);
        match outcome {
            Ok(()) => tracing::info!("sent a backup"),
            Err(error) => {
                tracing::warn!(%error, "a backup failed");
                let _ = send(Err(error));
            }
        }
    });
    // Until the first bytes, a failure can still have its status. Later ones break off the body.
    let cut_off = || Error::unavailable("the backup was cut off");
    let first = pieces.recv().await.ok_or_else(cut_off)??;
    let rest = stream::poll_fn(move |context| pieces.poll_recv(context));
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (CACHE_CONTROL, "no-store")];
    let estimate = [(ESTIMATE_HEADER, estimate.await.unwrap_or(0).to_string())];
    let body = Body::from_stream(stream::iter([Ok(first)]).chain(rest));
    Ok((headers, estimate, body).into_response())
}
