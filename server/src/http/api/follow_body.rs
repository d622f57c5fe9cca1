//! The pages of a follow as JSON Lines or as server-sent events.

use std::fmt::Display;
use std::io::{self, Write};
use std::{mem, vec};

use anabranch_types::{Error, ErrorKind, FollowEnd, FollowPage, FollowPosition, Item, Result};
use serde::Serialize;

use crate::http::live::{Event, Framing, RETRY_IN_A_SECOND, Render, Step};
use crate::json::{Ended, Failed, Followed, Json, Started};

/// A page is sent in pieces of about this size, because an id for each event can outweigh it.
const PIECE_BYTES: usize = 64 << 10;
/// A live page is most often one small record. With this much room, its buffer never has to grow.
const FIRST_ROOM_BYTES: usize = 1 << 10;

/// The ways in which a follow is over. The id of its last event is `POSITION~ENDING`.
const FINISHED: &str = "finished";
pub const CAUGHT_UP: &str = "caught_up";
const FAILED: &str = "failed";

/// Gives an event's position, and its ending if it was a last event.
pub fn split_id(id: &str) -> (&str, Option<&str>) {
    match id.split_once('~') {
        Some((position, ending @ (FINISHED | CAUGHT_UP | FAILED))) => (position, Some(ending)),
        _ => (id, None),
    }
}

pub struct FollowBody {
    framing: Framing,
    /// A follow from now tells where it starts, or a reconnect before any item would lose some.
    says_start: bool,
    /// The position after the last page that was sent whole.
    position: Option<FollowPosition>,
    state: State,
}

enum State {
    Opening,
    Waiting,
    /// Holds the rest of a page, the position after it, and the follow's end if this is the last.
    Sending(vec::IntoIter<Item>, FollowPosition, Option<FollowEnd>),
    Failing(Error),
    Breaking,
    Over,
}

impl Render for FollowBody {
    type Update = FollowPage;

    fn framing(&self) -> Framing {
        self.framing
    }

    fn accept(&mut self, update: Result<FollowPage>) {
        let sending = update.and_then(|FollowPage { items, position, end }| {
            Ok(State::Sending(items.decode()?.into_iter(), position, end))
        });
        self.state = sending.unwrap_or_else(State::Failing);
    }

    fn next_step(&mut self) -> Step {
        let mut piece = Vec::new();
        while piece.is_empty() {
            let next = match mem::replace(&mut self.state, State::Waiting) {
                State::Opening => {
                    if self.framing == Framing::Events {
                        piece.extend(RETRY_IN_A_SECOND);
                    }
                    Ok(State::Waiting)
                }
                State::Sending(items, after, end) => self.send(&mut piece, items, after, end),
                State::Failing(error) => self.fail(&mut piece, &error),
                State::Waiting => return Step::Wait,
                State::Breaking => return Step::BreakOff,
                State::Over => return Step::End,
            };
            let Ok(next) = next else { return Step::BreakOff };
            self.state = next;
        }
        Step::Send(piece.into())
    }
}

impl FollowBody {
    pub fn new(framing: Framing, says_start: bool) -> FollowBody {
        FollowBody { framing, says_start, position: None, state: State::Opening }
    }

    fn send(
        &mut self,
        piece: &mut Vec<u8>,
        mut items: vec::IntoIter<Item>,
        after: FollowPosition,
        end: Option<FollowEnd>,
    ) -> io::Result<State> {
        piece.reserve(FIRST_ROOM_BYTES);
        if mem::take(&mut self.says_start) {
            let start = Started(&after);
            self.write(piece, Some("start"), Some(&after), &Json(&start))?;
        }
        let before = self.position.as_ref().unwrap_or(&after);
        while let Some(item) = items.next() {
            let last = (items.len() == 0).then_some(&after);
            let id = last.cloned().unwrap_or_else(|| before.at(item.mark));
            self.write(piece, None, Some(id), &Json(&Followed(&item, last)))?;
            if piece.len() >= PIECE_BYTES {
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
        let end = Ended(ending, &after);
        self.write(piece, Some("end"), Some(format_args!("{after}~{ending}")), &Json(&end))?;
        Ok(State::Over)
    }

    /// The event is not called `error`, which an EventSource uses for its own connection.
    fn fail(&self, piece: &mut Vec<u8>, error: &Error) -> io::Result<State> {
        let can_resume = error.is_retryable() || *error.kind() == ErrorKind::Unauthenticated;
        let position = self.position.as_ref().filter(|_| !can_resume);
        let id = position.map(|position| format!("{position}~{FAILED}"));
        self.write(piece, Some("failure"), id, &Json(&Failed(error)))?;
        Ok(if can_resume && self.framing == Framing::Lines { State::Breaking } else { State::Over })
    }

    /// Writes one event, or one line, which has neither the name nor the id.
    fn write(
        &self,
        piece: &mut Vec<u8>,
        name: Option<&str>,
        id: Option<impl Display>,
        data: &impl Serialize,
    ) -> io::Result<()> {
        if self.framing == Framing::Lines {
            serde_json::to_writer(&mut *piece, data)?;
            return piece.write_all(b"\n");
        }
        let mut event = Event::begin(piece, name);
        if let Some(id) = id {
            event.id(id)?;
        }
        event.json(data)?;
        event.end();
        Ok(())
    }
}
