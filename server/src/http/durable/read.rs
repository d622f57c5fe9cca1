//! `GET` catches up, long-polls, or opens an event stream.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anabranch_types::{Error, ErrorKind, Result};
use axum::extract::Query;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::call::{Call, Reply, is_absent};
use super::chunks::{Chunk, Chunks};
use super::position::Position;
use super::{content, fork, headers, sse};
use crate::http::Refusal;

/// Cursors count intervals from 2024-10-09, as the protocol has it.
const CURSOR_EPOCH: Duration = Duration::from_secs(1_728_432_000);
const CURSOR_INTERVAL_SECONDS: u64 = 20;
const CURSOR_JITTER_INTERVALS: u64 = 3_600 / CURSOR_INTERVAL_SECONDS;

#[derive(Deserialize)]
struct Parameters {
    offset: Option<String>,
    live: Option<Live>,
    cursor: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Live {
    LongPoll,
    Sse,
}

pub async fn read(call: &mut Call) -> Reply {
    let Query(Parameters { offset, live, cursor }) = Query::try_from_uri(&call.request.uri)
        .map_err(|rejection| Error::invalid(rejection.body_text()))?;
    if live.is_some() && offset.is_none() {
        return Err(Error::invalid("a live read needs an offset").into());
    }
    let offset = offset.as_deref().unwrap_or("-1");
    let (mut chunks, mut chunk) = start(call, offset).await.map_err(refusal)?;
    let Call { app, request, .. } = &*call;
    match live {
        None => {}
        Some(Live::Sse) => return Ok(sse::respond(call, chunks, chunk, next_cursor(cursor))),
        Some(Live::LongPoll) => {
            let polled = chunks.long_poll(chunk, app.options.long_poll_timeout);
            chunk = app.stopping.cut(Duration::ZERO, polled).await.map_err(refusal)?;
        }
    }
    let cursor = live.filter(|_| !chunk.next.is_final).map(|_| next_cursor(cursor));
    let progress = (
        chunk.next,
        chunk.is_up_to_date.then_some([(headers::UP_TO_DATE, "true")]),
        cursor.map(|cursor| [(headers::CURSOR, cursor)]),
    );
    if live.is_some() && chunk.payloads.is_empty() && chunk.is_up_to_date {
        return Ok((StatusCode::NO_CONTENT, progress, ()).into_response());
    }
    // Any stream can be deleted and any token can expire, so a cache must always ask.
    let tag = (offset != "now").then(|| chunk.tag());
    let is_cached = tag.as_ref().is_some_and(|tag| has_tag(&request.headers, tag));
    let caching = tag.map(|tag| ([(ETAG, tag)], [(CACHE_CONTROL, "private, no-cache")]));
    if is_cached {
        return Ok((StatusCode::NOT_MODIFIED, progress, caching, ()).into_response());
    }
    let body = content::render(chunk.format(), &chunk.payloads)?;
    Ok((progress, caching, [(CONTENT_TYPE, content::type_of(&chunk.info))], body).into_response())
}

/// Nearly every path has the name that it spells, so that is read before any other is looked for.
async fn start(call: &mut Call, offset: &str) -> Result<(Chunks, Chunk)> {
    let chunks_of = |Call { caller, stream, .. }: &Call| {
        Chunks::new(caller.backend.clone(), caller.namespace.clone(), stream.clone())
    };
    let started = chunks_of(call).start(offset).await;
    let failure = match started {
        Ok((_, ref chunk)) if call.path.owns(&chunk.info) => return started,
        Ok(_) => call.not_found(),
        Err(error) if is_absent(&error) => error,
        Err(error) => return Err(error),
    };
    let Some(info) = call.locate().await? else { return Err(failure) };
    if let Ok(position) = Position::parse(offset)
        && let Some(inherited) = fork::inherited(call, &info, position).await?
    {
        return chunks_of(call).start(&inherited.to_string()).await;
    }
    if call.stream == call.path.name { Err(failure) } else { chunks_of(call).start(offset).await }
}

fn has_tag(headers: &HeaderMap, tag: &str) -> bool {
    let lists = headers.get_all(IF_NONE_MATCH).into_iter().filter_map(|list| list.to_str().ok());
    let mut held = lists.flat_map(|list| list.split(',')).map(str::trim);
    held.any(|held| held == "*" || held.trim_start_matches("W/") == tag)
}

/// Always past the client's own, so that its next request is one that no cache has seen.
fn next_cursor(sent: Option<u64>) -> u64 {
    let age = SystemTime::now().duration_since(UNIX_EPOCH + CURSOR_EPOCH).unwrap_or_default();
    let present = age.as_secs() / CURSOR_INTERVAL_SECONDS;
    match sent.filter(|sent| *sent >= present) {
        Some(sent) => sent.saturating_add(fastrand::u64(1..=CURSOR_JITTER_INTERVALS)),
        None => present,
    }
}

/// The protocol keeps 410 for offsets that retention has passed.
pub fn refusal(error: Error) -> Refusal {
    match error.kind() {
        ErrorKind::Deleted => Refusal { status: StatusCode::NOT_FOUND, error },
        _ => error.into(),
    }
}
