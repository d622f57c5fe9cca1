//! Reads a stream in chunks: the data of one page, and the position after it.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Backend, Data, Error, Name, Offset, Read, ReadPage, Result, StreamId, StreamInfo, StreamRef,
};
use tokio::time::Instant;

use super::content::{self, Format};
use super::position::Position;

/// A chunk has at most this many records, and is full sooner if they have this many bytes.
const CHUNK_RECORDS: usize = 1_000;
const FULL_BYTES: usize = 512 << 10;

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

impl Chunks {
    pub fn new(backend: Arc<dyn Backend>, namespace: Name, stream: StreamRef) -> Chunks {
        Chunks { backend, namespace, stream, id: None, from: None }
    }

    pub fn after(self, position: Position) -> Chunks {
        Chunks { id: Some(position.stream), from: Some(position.offset), ..self }
    }

    /// Does not wait, as a stream that does not exist is refused at once.
    pub async fn start(self, offset: &str) -> Result<(Chunks, Chunk)> {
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
        let page = self.full_page(wait).await?;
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

    /// The next payloads with their offsets, and whether they are the last that the stream has now.
    pub async fn next_with_offsets(&mut self) -> Result<(Vec<(Offset, Data)>, bool)> {
        let ReadPage { records, next, info } = self.full_page(Duration::ZERO).await?;
        self.from = Some(next);
        let payloads =
            records.into_iter().filter_map(|it| Some((it.offset, content::payload(it)?)));
        Ok((payloads.collect(), next >= info.next))
    }

    /// The engine may end a page early, as it does where the packed records end. The protocol's
    /// client takes only the first chunk of a read that is not live, so a chunk is filled up.
    async fn full_page(&self, wait: Duration) -> Result<ReadPage> {
        let read = async |stream_id, from, limit: usize, wait| {
            let limit = Some(limit as u32);
            let request = Read { stream_id, from, limit, wait, ..Read::new(self.stream.clone()) };
            self.backend.read(&self.namespace, request).await
        };
        let first = read(self.id, self.from, CHUNK_RECORDS, wait).await?;
        let (mut bytes, mut page) = (first.records.entries.len(), first.decode()?);
        while page.next < page.info.next && page.records.len() < CHUNK_RECORDS && bytes < FULL_BYTES
        {
            let room = CHUNK_RECORDS - page.records.len();
            let more = read(Some(page.info.id), Some(page.next), room, Duration::ZERO).await?;
            bytes += more.records.entries.len();
            let ReadPage { records, next, info } = more.decode()?;
            page.records.extend(records);
            (page.next, page.info) = (next, info);
        }
        Ok(page)
    }

    /// Reads on past links and jobs, until there is data, the stream closes or time is up.
    pub async fn long_poll(&mut self, mut chunk: Chunk, timeout: Duration) -> Result<Chunk> {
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
    pub fn tag(&self) -> String {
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
