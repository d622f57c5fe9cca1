//! The pages of a follow as JSON Lines or as server-sent events.

use std::{io, mem};

use anabranch_types::{
    Error, ErrorKind, FeedScope, Follow, FollowEnd, FollowPage, FollowPages, FollowPosition,
    Result, Start,
};
use bytes::Bytes;

use super::item_writer::{ItemWriter, PIECE_BYTES, estimate};
use crate::http::live::{Event, Framing, RETRY_IN_A_SECOND, Render, Step};
use crate::json::{Ended, Failed, Json, Moved, Started};
use crate::pacing::{Paced, PacedPage};

/// A shared page is rendered whole and once, up to this size. It is kept as long as its slowest
/// follower has it, so each follower renders a larger one for itself, in pieces.
const MAX_SHARED_BYTES: usize = 512 << 10;
/// Where a shared page keeps its rows, after its form for each [`Framing`].
const ROWS_FORM: usize = 2;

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
    /// Whether data records go out as [rows](super::rows), which only events can.
    has_rows: bool,
    /// The word for a start that depends on the moment. Such a follow tells where it starts, or a
    /// reconnect before any item would lose some.
    start_to_tell: Option<&'static str>,
    /// With a filter, a page's position can lie past its last item, and so is not that item's.
    is_filtered: bool,
    /// The position after the last page that was sent whole.
    position: Option<FollowPosition>,
    state: State,
}

enum State {
    Opening,
    Waiting,
    /// Holds a page without items.
    Moving(PageEnd),
    /// Holds a page's items as all of its followers send them.
    Sharing(Bytes, PageEnd),
    Sending(Box<ItemWriter>, PageEnd),
    /// The page's items have been sent.
    Closing(PageEnd),
    Failing(Error),
    Breaking,
    Over,
}

struct PageEnd {
    position: FollowPosition,
    end: Option<FollowEnd>,
}

impl Render for FollowBody {
    type Update = PacedPage;

    fn framing(&self) -> Framing {
        self.framing
    }

    fn accept(&mut self, update: Result<PacedPage>) {
        self.state = match update {
            Ok(PacedPage { held_back, page }) => self.begin(held_back, page),
            Err(error) => State::Failing(error),
        };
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
                State::Moving(page) => self.tell_position(&mut piece, page),
                State::Sharing(bytes, page) => {
                    self.state = State::Closing(page);
                    return Step::Send(bytes);
                }
                State::Sending(mut items, page) => Ok(match items.fill(&mut piece, PIECE_BYTES) {
                    Ok(()) if items.is_done() => State::Closing(page),
                    Ok(()) => State::Sending(items, page),
                    Err(error) => State::Failing(error),
                }),
                State::Closing(page) => self.close(&mut piece, page),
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
    pub fn new(framing: Framing) -> FollowBody {
        let (position, state) = (None, State::Opening);
        FollowBody {
            framing,
            has_rows: false,
            start_to_tell: None,
            is_filtered: false,
            position,
            state,
        }
    }

    pub fn of(framing: Framing, has_rows: bool, follow: &Follow) -> FollowBody {
        let start_to_tell = match follow.start {
            Start::Now => Some("now"),
            Start::Last(_) => Some("last"),
            Start::Oldest | Start::Since(_) | Start::After(_) => None,
        };
        let is_scoped = follow.scope.as_ref().is_some_and(|scope| *scope != FeedScope::default());
        let is_filtered = is_scoped || !follow.filter.is_empty();
        FollowBody { has_rows, start_to_tell, is_filtered, ..FollowBody::new(framing) }
    }

    /// The pages that this body is to be given.
    pub fn pace(&self, pages: FollowPages) -> Paced {
        if self.is_filtered { Paced::repeating_positions(pages) } else { Paced::new(pages) }
    }

    fn begin(&self, held_back: Option<FollowPosition>, page: FollowPage) -> State {
        let FollowPage { items, position, end, rendered } = page;
        let (framing, page) = (self.framing, PageEnd { position, end });
        if items.is_empty() {
            return State::Moving(page);
        }
        let before = held_back.as_ref().or(self.position.as_ref()).unwrap_or(&page.position);
        let after = (!self.is_filtered).then_some(&page.position);
        let writer =
            |items| ItemWriter::new(framing, self.has_rows, items, before.clone(), after.cloned());
        let render_whole = || {
            let mut writer =
                (estimate(&items) < MAX_SHARED_BYTES).then(|| writer(items.clone()))?;
            let mut bytes = Vec::new();
            writer.fill(&mut bytes, MAX_SHARED_BYTES).ok()?;
            writer.is_done().then(|| bytes.into())
        };
        let form = if self.has_rows { ROWS_FORM } else { framing as usize };
        match rendered.get_or_render(form, render_whole) {
            Some(bytes) => State::Sharing(bytes, page),
            None => State::Sending(Box::new(writer(items)), page),
        }
    }

    fn tell_position(&mut self, piece: &mut Vec<u8>, page: PageEnd) -> io::Result<State> {
        let position = &page.position;
        if let Some(start) = self.start_to_tell.take() {
            let start = Started(start, position);
            self.framing.write(piece, Some("start"), Some(position), &Json(&start))?;
        } else if self.position.is_some() && page.end.is_none() {
            match self.framing {
                // An event without data moves a reader's last id, and is shown to no listener.
                Framing::Events => {
                    let mut event = Event::begin(piece, None);
                    event.id(position)?;
                    event.end();
                }
                // Only a client that asks for a filter can be expected to know such a line.
                Framing::Lines if self.is_filtered => {
                    self.framing.write(piece, None, Some(position), &Json(&Moved(position)))?;
                }
                // Each page puts off the next heartbeat, so this stands in for one.
                Framing::Lines => piece.extend(self.framing.heartbeat()),
            }
        }
        self.close(piece, page)
    }

    fn close(&mut self, piece: &mut Vec<u8>, page: PageEnd) -> io::Result<State> {
        let position = page.position;
        let ending = match page.end {
            Some(FollowEnd::Finished) => FINISHED,
            Some(FollowEnd::CaughtUp) => CAUGHT_UP,
            None => {
                self.position = Some(position);
                return Ok(State::Waiting);
            }
        };
        let (id, end) = (format!("{position}~{ending}"), Ended(ending, &position));
        self.framing.write(piece, Some("end"), Some(id), &Json(&end))?;
        Ok(State::Over)
    }

    /// The event is not called `error`, which an EventSource uses for its own connection.
    fn fail(&self, piece: &mut Vec<u8>, error: &Error) -> io::Result<State> {
        let can_resume = error.is_retryable() || *error.kind() == ErrorKind::Unauthenticated;
        let position = self.position.as_ref().filter(|_| !can_resume);
        let id = position.map(|position| format!("{position}~{FAILED}"));
        self.framing.write(piece, Some("failure"), id, &Json(&Failed(error)))?;
        Ok(if can_resume && self.framing == Framing::Lines { State::Breaking } else { State::Over })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use anabranch_types::{
        Data, Entry, EntryRef, EventRef, ItemRef, ItemsBuilder, Place, RecordRef, Rendered,
        Timestamp,
    };
    use serde_json::Value;

    use super::*;

    fn page(payloads: Vec<Data>, rendered: Rendered) -> FollowPage {
        let path = vec![r#""text":"""#.parse().unwrap()];
        let place = Arc::new(Place { stream: "run".parse().unwrap(), path });
        let mut items = ItemsBuilder::default();
        for (offset, data) in (0..).zip(payloads) {
            let mut entry = Vec::new();
            EntryRef::from(&Entry::Data(data)).encode_into(&mut entry);
            let time = Timestamp(0);
            let record = RecordRef { offset, time, author: None, resolved: 0, entry: &entry };
            items.push(ItemRef { place: &place, event: EventRef::Record(record), mark: offset });
        }
        FollowPage { items: items.finish(), rendered, ..FollowPage::at("after".into()) }
    }

    /// What a follow that has begun sends for one more page.
    fn pieces(mut body: FollowBody, held_back: Option<&str>, page: FollowPage) -> Vec<Bytes> {
        let mut send = |held_back, page| {
            body.accept(Ok(PacedPage { held_back, page }));
            let piece = || if let Step::Send(it) = body.next_step() { Some(it) } else { None };
            std::iter::from_fn(piece).collect::<Vec<_>>()
        };
        assert!(send(None, FollowPage::at("first".into())).is_empty());
        send(held_back.map(Into::into), page)
    }

    #[test]
    fn a_shared_page_is_rendered_once_for_each_framing_and_as_it_would_be_alone() {
        let payloads = vec![Data::raw_json("1"), Data::raw_json("2")];
        let shared = page(payloads.clone(), Rendered::shared());
        for (framing, has_rows) in
            [(Framing::Events, false), (Framing::Events, true), (Framing::Lines, false)]
        {
            let sent =
                |page| pieces(FollowBody { has_rows, ..FollowBody::new(framing) }, None, page);
            let (one, other) = (sent(shared.clone()), sent(shared.clone()));
            assert_eq!(one[0].as_ptr(), other[0].as_ptr());
            assert_eq!(one, sent(page(payloads.clone(), Rendered::default())));
        }
    }

    fn filtered(framing: Framing) -> FollowBody {
        FollowBody { is_filtered: true, ..FollowBody::new(framing) }
    }

    #[test]
    fn ids_count_from_a_held_position_and_behind_a_filter_none_is_the_pages() {
        let plain = FollowBody::new(Framing::Events);
        for (body, last) in [(plain, "after"), (filtered(Framing::Events), "held.1")] {
            let page = page(vec![Data::raw_json("1"); 2], Rendered::default());
            let sent = String::from_utf8(pieces(body, Some("held"), page).concat()).unwrap();
            let ids = sent.lines().filter_map(|line| line.strip_prefix("id: "));
            assert_eq!(ids.collect::<Vec<_>>(), ["held.0", last]);
        }
    }

    #[test]
    fn a_position_alone_is_an_id_or_a_line_that_only_a_filtered_follow_gets() {
        for (body, expected) in [
            (FollowBody::new(Framing::Events), "id: next\n\n"),
            (FollowBody::new(Framing::Lines), " "),
            (filtered(Framing::Lines), "{\"position\":\"next\"}\n"),
        ] {
            assert_eq!(pieces(body, None, FollowPage::at("next".into())), [expected]);
        }
    }

    #[test]
    fn a_long_text_goes_out_whole_in_small_pieces_even_from_a_shared_page() {
        let text = "\0é\"🌍\0".repeat(50_000);
        let payloads =
            vec![Data::text(&text).with_header("text", ""), Data::raw_json(text.clone())];
        let page = page(payloads, Rendered::shared());
        let pieces = pieces(FollowBody::new(Framing::Lines), None, page);
        assert!(pieces.iter().all(|piece| piece.len() < 7 * PIECE_BYTES));
        let sent = String::from_utf8(pieces.concat()).unwrap();
        let items: Vec<Value> = sent.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        assert!(items.len() == 2 && items.iter().all(|item| item["text"] == text));
        assert_eq!(items[0]["headers"]["text"], "");
        assert_eq!(items[1]["content_type"], "application/json");
    }
}
