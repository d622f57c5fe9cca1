//! The pages of a follow as a response's body. While it is idle it holds no buffer, and only a
//! commit or its heartbeat wakes it.

use std::io::{self, Write};
use std::time::Duration;
use std::vec;

use anabranch_types::{Error, ErrorKind, FollowEnd, FollowPage, FollowPages, FollowPosition, Item};
use axum::body::Body;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::heartbeat::Heartbeat;
use crate::json::{Failed, Followed, Json};

/// A page is sent in pieces of about this size, because an id for each event can outweigh it.
const CHUNK_BYTES: usize = 64 << 10;

/// The ways in which a follow is over. The id of its last event is `POSITION~ENDING`.
const FINISHED: &str = "finished";
pub const CAUGHT_UP: &str = "caught_up";
const FAILED: &str = "failed";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Lines,
    Events,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Format::Lines => "application/x-ndjson",
            Format::Events => "text/event-stream",
        }
    }

    /// An event's position, and its ending if it was a last event.
    pub fn split_id(id: &str) -> (&str, Option<&str>) {
        match id.split_once('~') {
            Some((position, ending @ (FINISHED | CAUGHT_UP | FAILED))) => (position, Some(ending)),
            _ => (id, None),
        }
    }

    /// A space adds no line for a reader to trip over.
    fn heartbeat(self) -> &'static [u8] {
        match self {
            Format::Lines => b" ",
            Format::Events => b":\n\n",
        }
    }

    /// `fields` are those of the event, before its data. JSON forms hold no line break, so nothing
    /// that a user wrote can start a field or a line.
    fn write(
        self,
        chunk: &mut Vec<u8>,
        fields: std::fmt::Arguments,
        data: &impl Serialize,
    ) -> io::Result<()> {
        if self == Format::Events {
            write!(chunk, "{fields}\ndata: ")?;
        }
        serde_json::to_writer(&mut *chunk, data)?;
        chunk.write_all(if self == Format::Events { b"\n\n" } else { b"\n" })
    }
}

pub struct Feed {
    pages: FollowPages,
    format: Format,
    heartbeat: Heartbeat,
    /// A follow from now tells where it starts, or a reconnect before any item would lose some.
    says_start: bool,
    /// After the last page that was sent whole.
    position: Option<FollowPosition>,
    state: State,
}

enum State {
    Opening,
    Waiting,
    Sending(vec::IntoIter<Item>, FollowPosition, Option<FollowEnd>),
    /// The body is to be broken off, so that even a client that reads no line sees a failure.
    Breaking,
    Over,
}

impl Feed {
    pub fn new(pages: FollowPages, format: Format, heartbeat: Duration, says_start: bool) -> Feed {
        let heartbeat = Heartbeat::new(heartbeat);
        Feed { pages, format, heartbeat, says_start, position: None, state: State::Opening }
    }

    pub fn into_body(self) -> Body {
        Body::from_stream(stream::try_unfold(Box::new(self), |mut feed| async {
            let chunk = feed.next_chunk().await?;
            io::Result::Ok((!chunk.is_empty()).then_some((chunk, feed)))
        }))
    }

    /// Empty at the end.
    async fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        while chunk.is_empty() {
            self.state = match std::mem::replace(&mut self.state, State::Over) {
                State::Opening => {
                    if self.format == Format::Events {
                        chunk.extend(b"retry: 1000\n\n");
                    }
                    State::Waiting
                }
                State::Waiting => self.wait(&mut chunk).await?,
                State::Sending(items, after, end) => self.send(&mut chunk, items, after, end)?,
                State::Breaking => {
                    // Lets the connection send what it has.
                    tokio::task::yield_now().await;
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
                State::Over => break,
            };
        }
        Ok(chunk)
    }

    async fn wait(&mut self, chunk: &mut Vec<u8>) -> io::Result<State> {
        match self.heartbeat.or(self.pages.next()).await {
            Some(Some(Ok(FollowPage { items, position, end }))) => {
                let items = match items.decode() {
                    Ok(items) => items,
                    Err(error) => return self.fail(chunk, &error),
                };
                if std::mem::take(&mut self.says_start) {
                    let start = json!({"start": "now", "position": position.to_string()});
                    let fields = format_args!("event: start\nid: {position}");
                    self.format.write(chunk, fields, &start)?;
                }
                Ok(State::Sending(items.into_iter(), position, end))
            }
            Some(Some(Err(error))) => self.fail(chunk, &error),
            Some(None) => Ok(State::Breaking),
            None => chunk.write_all(self.format.heartbeat()).map(|()| State::Waiting),
        }
    }

    fn send(
        &mut self,
        chunk: &mut Vec<u8>,
        mut items: vec::IntoIter<Item>,
        after: FollowPosition,
        end: Option<FollowEnd>,
    ) -> io::Result<State> {
        let before = self.position.as_ref().unwrap_or(&after);
        while let Some(item) = items.next() {
            let last = (items.len() == 0).then_some(&after);
            let id = last.cloned().unwrap_or_else(|| before.at(item.mark));
            self.format.write(chunk, format_args!("id: {id}"), &Json(&Followed(&item, last)))?;
            if chunk.len() >= CHUNK_BYTES {
                return Ok(State::Sending(items, after, end));
            }
        }
        let ending = match end {
            Some(FollowEnd::Finished) => FINISHED,
            Some(FollowEnd::CaughtUp) => CAUGHT_UP,
            None => {
                self.position = Some(after);
                return Ok(State::Waiting);
            }
        };
        let end = json!({"end": ending, "position": after.to_string()});
        self.format.write(chunk, format_args!("event: end\nid: {after}~{ending}"), &end)?;
        Ok(State::Over)
    }

    /// The event is not called `error`, which an EventSource uses for its own connection.
    fn fail(&self, chunk: &mut Vec<u8>, error: &Error) -> io::Result<State> {
        let can_resume = error.is_retryable() || *error.kind() == ErrorKind::Unauthenticated;
        let id = self.position.as_ref().filter(|_| !can_resume);
        let id = id.map(|position| format!("\nid: {position}~{FAILED}")).unwrap_or_default();
        self.format.write(chunk, format_args!("event: failure{id}"), &Json(&Failed(error)))?;
        Ok(if can_resume && self.format == Format::Lines { State::Breaking } else { State::Over })
    }
}
