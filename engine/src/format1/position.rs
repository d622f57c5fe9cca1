//! The positions that format 1 gave out, and that users may have kept. Each holds a view's whole state.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Offset, Place, Result, StreamId, StreamRef};
use serde::Deserialize;

use crate::clock::Stamp;
use crate::schema::{
    self, Bookmark, Delivered, HistoryId, MergeState, Nonce, Sealer, Tally, ViewLimits, Waiter,
    bad_position,
};

/// What a follow got if it stated no limits.
pub const DEFAULT_LIMITS: ViewLimits = ViewLimits { max_depth: 4, max_open: 16 };
const REMEMBERED_STREAMS: usize = 32;

#[derive(Deserialize)]
struct Merge {
    root: StreamRef,
    max_depth: u32,
    max_open: u32,
    now: Stamp,
    count: u32,
    checksum: u32,
    segments: Vec<Segment>,
    /// The id of each, the range that was delivered, and whether it has closed.
    delivered: Vec<(StreamId, Offset, Offset, bool)>,
    ended_root: Option<StreamId>,
}

#[derive(Deserialize)]
struct Segment {
    id: StreamId,
    place: Arc<Place>,
    trail: Vec<StreamId>,
    next: Offset,
    start: Offset,
    patience: Option<Duration>,
    active: Stamp,
    awaits: Option<StreamId>,
    _is_awaited: bool,
    is_joinable: bool,
    is_quiet: bool,
    heir: Option<Box<Segment>>,
}

/// The order of format 1 remembered only the last streams that left the view. A position inside a page
/// counts the items of that order, so the page is replayed in it.
pub struct ForgetfulOrder {
    /// Each with whether it has closed.
    remembered: Vec<(StreamId, bool)>,
}

impl ForgetfulOrder {
    pub fn note_opened(&mut self, id: StreamId) {
        self.remembered.retain(|(other, _)| *other != id);
    }

    /// Gives the stream to forget, if any. The oldest closed one goes first.
    pub fn note_left(&mut self, id: StreamId, is_closed: bool) -> Option<StreamId> {
        self.remembered.push((id, is_closed));
        let oldest = self.remembered.iter().position(|(_, is_closed)| *is_closed).unwrap_or(0);
        (self.remembered.len() > REMEMBERED_STREAMS).then(|| self.remembered.remove(oldest).0)
    }
}

/// Decodes what lies between a position's kind and its tag. A position did not keep the `until` of a
/// JOIN that is waiting, so the caller must read that from the JOIN's record.
pub fn open_position(sealer: &Sealer, body: &[u8]) -> Result<(MergeState, ForgetfulOrder)> {
    let (nonce, old): (Nonce, Merge) =
        postcard::from_bytes(body).map_err(|_| bad_position("it cannot be decoded"))?;
    sealer.check_run(nonce, old.now)?;
    let waits: Vec<_> = old.segments.iter().filter_map(|it| Some((it.awaits?, it.id))).collect();
    let mut segments: Vec<_> = old.segments.into_iter().map(segment).collect();
    for segment in &mut segments {
        let wait = waits.iter().find(|(child, _)| *child == segment.id);
        segment.awaited = wait.map(|(_, stream)| Waiter { stream: *stream, until: None });
    }
    let remembered = old.delivered.iter().map(|(id, _, _, is_closed)| (*id, *is_closed)).collect();
    let range = |(id, start, end, _)| (id, Delivered { start, end, ..Delivered::default() });
    let mut delivered: Vec<_> = old.delivered.into_iter().map(range).collect();
    delivered.sort_unstable_by_key(|(id, _)| *id);
    let bookmark = Bookmark {
        root: old.ended_root.or(segments.first().map(|root| root.id)).unwrap_or(schema::UNBORN),
        limits: ViewLimits { max_depth: old.max_depth, max_open: old.max_open },
        history: HistoryId::FORMAT_1,
        tally: Tally { count: old.count.into(), checksum: old.checksum },
        stamp: old.now,
    };
    let state = MergeState {
        root: old.root,
        bookmark,
        generation: 0,
        is_from_start: false,
        now: old.now,
        segments,
        delivered,
        tasks: Vec::new(),
    };
    Ok((state, ForgetfulOrder { remembered }))
}

fn segment(old: Segment) -> schema::Segment {
    schema::Segment {
        id: old.id,
        place: old.place,
        trail: old.trail,
        delivered: Delivered { start: old.start, end: old.next, ..Delivered::default() },
        patience: old.patience,
        active: old.active,
        awaits: old.awaits,
        awaited: None,
        is_joinable: old.is_joinable,
        is_quiet: old.is_quiet,
        is_unread: false,
        heir: old.heir.map(|heir| Box::new(segment(*heir))),
    }
}
