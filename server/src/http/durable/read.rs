//! `GET` catches up, long-polls, or opens an event stream.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anabranch_types::{
    Backend, Data, Error, ErrorKind, Name, Offset, Read, Result, StreamId, StreamInfo, StreamRef,
};
use axum::extract::Query;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;
use tokio::time::Instant;

use super::call::{Call, Reply};
use super::content::{self, Format};
use super::position::Position;
use super::{headers, sse};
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

/// Reads one stream, a chunk after another.
pub struct Chunks {
    backend: Arc<dyn Backend>,
    namespace: Name,
    stream: StreamRef,
    id: Option<StreamId>,
    from: Option<Offset>,
}

pub struct Chunk {
    pub payloads: Vec<Data>,
    pub next: Position,
    pub is_up_to_date: bool,
    pub info: StreamInfo,
    first: Offset,
}

pub async fn read(call: &Call) -> Reply {
    let Call { app, caller, stream, request } = call;
    let Query(Parameters { offset, live, cursor }) = Query::try_from_uri(&request.uri)
        .map_err(|rejection| Error::invalid(rejection.body_text()))?;
    if live.is_some() && offset.is_none() {
        return Err(Error::invalid("a live read needs an offset").into());
    }
    let offset = offset.as_deref().unwrap_or("-1");
    let chunks = Chunks::new(caller.backend.clone(), caller.namespace.clone(), stream.clone());
    let (mut chunks, mut chunk) = chunks.start(offset).await.map_err(refusal)?;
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

impl Chunks {
    pub fn new(backend: Arc<dyn Backend>, namespace: Name, stream: StreamRef) -> Chunks {
        Chunks { backend, namespace, stream, id: None, from: None }
    }

    pub fn after(self, position: Position) -> Chunks {
        Chunks { id: Some(position.stream), from: Some(position.offset), ..self }
    }

    /// Does not wait, as a stream that does not exist is refused at once.
    async fn start(self, offset: &str) -> Result<(Chunks, Chunk)> {
        let mut chunks = match offset {
            "-1" => self,
            "now" => Chunks { from: Some(Offset::MAX), ..self },
            _ => self.after(Position::parse(offset)?),
        };
        let Chunks { id, from, .. } = chunks;
        let chunk = chunks.next(Duration::ZERO).await?;
        if id.is_some() && from > Some(chunk.next.offset) {
            return Err(Error::invalid(format!("offset {offset} is past the end of the stream")));
        }
        Ok((chunks, chunk))
    }

    pub async fn next(&mut self, wait: Duration) -> Result<Chunk> {
        let (stream, stream_id, from) = (self.stream.clone(), self.id, self.from);
        let request = Read { stream, stream_id, from, limit: None, wait };
        let page = self.backend.read(&self.namespace, request).await?.decode()?;
        let end = Position::end_of(&page.info);
        let is_up_to_date = page.next >= end.offset;
        let next = if is_up_to_date {
            end
        } else {
            Position { offset: page.next, is_final: false, ..end }
        };
        (self.id, self.from) = (Some(next.stream), Some(next.offset));
        let first = page.records.first().map_or(next.offset, |record| record.offset);
        Ok(Chunk {
            payloads: content::payloads(page.records),
            next,
            is_up_to_date,
            info: page.info,
            first,
        })
    }

    /// Reads on past links and jobs, until there is data, the stream closes or time is up.
    async fn long_poll(&mut self, mut chunk: Chunk, timeout: Duration) -> Result<Chunk> {
        let deadline = Instant::now() + timeout;
        while chunk.payloads.is_empty() && !chunk.next.is_final && Instant::now() < deadline {
            chunk = self.next(deadline - Instant::now()).await?;
        }
        Ok(chunk)
    }
}

impl Chunk {
    pub fn format(&self) -> Format {
        Format::of(content::type_of(&self.info))
    }

    /// Changes with all that a cache would hand back, the headers included.
    fn tag(&self) -> String {
        let reach = match (self.next.is_final, self.is_up_to_date) {
            (true, _) => "closed",
            (false, true) => "end",
            (false, false) => "part",
        };
        // The empty target of a link keeps its id when a create gives it a type.
        let typed = if self.info.settings.content_type.is_some() { "" } else { ":untyped" };
        format!("\"{}:{:x}:{reach}{typed}\"", self.next, self.first)
    }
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
fn refusal(error: Error) -> Refusal {
    match error.kind() {
        ErrorKind::Deleted => Refusal { status: StatusCode::NOT_FOUND, error },
        _ => error.into(),
    }
}
