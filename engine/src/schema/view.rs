//! What is stored of a merged view: the place that a position names, and the checkpoints from which
//! such a place is reached again.
//!
//! A view is a function of the log, but a trim or a delete changes the log. Followers who began before
//! it and after it then see different items, and are said to be in different **histories** of the view.
//! A place is a history and a count of its items.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, Offset, Place, Result, StreamId, StreamRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use zstd::bulk::Compressor;
use zstd::zstd_safe::get_frame_content_size;

use super::codec::{self, growable};
use crate::clock::Stamp;

/// Stands for a root that does not exist yet. No stream has this id.
pub const UNBORN: StreamId = StreamId(0);

/// A place in a view. A position is this, sealed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bookmark {
    pub root: StreamId,
    pub limits: ViewLimits,
    pub history: HistoryId,
    pub tally: Tally,
    /// The stamp that the view had come to at its last item.
    pub stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ViewLimits {
    pub max_depth: u32,
    pub max_open: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryId(#[serde(with = "postcard::fixint::le")] pub u64);

impl HistoryId {
    /// The view has come to no link or job yet. Its count is the root's offset, and that is its whole
    /// state, so this history needs no checkpoints.
    pub const UNLINKED: HistoryId = HistoryId(0);
    /// Stands for the history of every position of format 1, until its merge has forked.
    pub const FORMAT_1: HistoryId = HistoryId(1);
}

/// A count of the items delivered and a checksum over which they were. It lets a resume replay up to
/// an item, and notice if the items are no longer the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub checksum: u32,
}

/// All that a merge must get back to go on from a place.
#[derive(Serialize, Deserialize)]
pub struct MergeState {
    pub root: StreamRef,
    #[serde(with = "growable")]
    pub bookmark: Bookmark,
    /// The [generation](Histories::generation) in which its history began.
    pub generation: u64,
    /// See [`History::is_from_start`].
    pub is_from_start: bool,
    pub now: Stamp,
    /// In the order they opened. No two are of the same stream.
    pub segments: Vec<Segment>,
    /// In the order of their ids.
    pub delivered: Vec<(StreamId, Delivered)>,
    /// The last comes next.
    pub tasks: Vec<Task>,
}

/// The root, or the part of a stream that one link brings into the view.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub id: StreamId,
    pub place: Arc<Place>,
    /// The streams that led here, root first.
    pub trail: Vec<StreamId>,
    /// The unbroken range of its stream that the view has delivered, which ends at its next record.
    pub delivered: Delivered,
    pub patience: Option<Duration>,
    /// When this segment, or one below it, last moved.
    pub active: Stamp,
    /// The stream that its next record, a JOIN, waits for.
    pub awaits: Option<StreamId>,
    /// The JOIN that waits for it.
    pub awaited: Option<Waiter>,
    /// This is false once a later OPEN has taken its name.
    pub is_joinable: bool,
    /// It has been reported UNAVAILABLE, and is still watched.
    pub is_quiet: bool,
    /// Nothing of it has been read in this history. If its records are gone, they are so for every
    /// follower in the history.
    pub is_unread: bool,
    /// The newest link that was skipped because this one was open.
    pub heir: Option<Box<Segment>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub stream: StreamId,
    pub until: Option<Offset>,
}

/// What a view has delivered of one stream, so that a later link to it repeats nothing.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivered {
    pub start: Offset,
    pub end: Offset,
    /// The view's count after its last item about this stream.
    pub last_item: u64,
    /// The same count for the range that this one replaced, when a link asked for offsets outside that.
    pub last_replaced_item: u64,
}

/// One event can lead to several items. Each step of a merge gives at most one, so that every place
/// has a state, and these are the steps that an event still owes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Opens or skips a link.
    Link(Box<Segment>),
    /// Opens a link that has been found to fit.
    Open(Box<Segment>),
    /// Delivers the next record of a segment.
    Deliver(StreamId),
    /// Ends a segment if it has reached the `until` of the JOIN that waits for it.
    EndAtUntil(StreamId),
}

/// A [`MergeState`], compressed. Names and ids repeat in one, so a stream costs about ten bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint(Bytes);

/// The most that a damaged checkpoint can make a reader allocate. A stream that has left a view takes
/// about 16 bytes of its state, so this is room for some 16 million.
const MAX_STATE_BYTES: usize = 256 << 20;

impl Checkpoint {
    pub fn of(state: &MergeState) -> Result<Checkpoint> {
        // Setting up a compressor takes longer than compressing a small state.
        thread_local!(static ZSTD: RefCell<Compressor<'static>> = RefCell::default());
        let encoded = codec::encode(state)?;
        if encoded.len() > MAX_STATE_BYTES {
            return Err(Error::invalid("the view has too many streams for a checkpoint"));
        }
        let compressed = ZSTD.with_borrow_mut(|zstd| zstd.compress(&encoded));
        compressed.map(|bytes| Checkpoint(bytes.into())).map_err(unusable)
    }

    pub fn state(&self) -> Result<MergeState> {
        let size = get_frame_content_size(&self.0).ok().flatten();
        let size = size.filter(|size| *size <= MAX_STATE_BYTES as u64);
        let size = size.ok_or_else(|| unusable("it claims no size, or one that is too large"))?;
        let encoded = zstd::bulk::decompress(&self.0, size as usize).map_err(unusable)?;
        codec::decode(b"checkpoint", &encoded)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("a checkpoint of a view is unusable: {cause}"))
}

/// The histories of one root's view that have checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub struct Histories {
    pub root: StreamRef,
    /// A number that each removal raises if the view may hold its records. All are drawn from one rising
    /// sequence, so that they compare with those of [wide](super::Removal::wide_from) removals.
    pub generation: u64,
    /// The one that a follower used last comes last.
    pub all: Vec<History>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct History {
    pub id: HistoryId,
    pub limits: ViewLimits,
    /// It has had these limits since the oldest record, so a follow from now may join it.
    pub is_from_start: bool,
    /// The counts at which it has checkpoints, in order.
    pub checkpoints: Vec<u64>,
    /// The records of some items before this count have been dropped. It has a checkpoint here.
    pub dropped_before: u64,
    /// Streams whose links have been dropped, and which may go without notice, have items up to this
    /// count. It has a checkpoint here too.
    pub unlinked_before: u64,
    /// A [`Junction`] leads here, so the positions of older histories depend on this one.
    pub is_successor: bool,
    /// A follower has come back to it after it was given a junction.
    pub has_junction: bool,
}

/// A place from which a history has the same items as a newer one, its successor. The row stands in
/// for the history's checkpoints from there on, and no trim or delete has to touch it.
#[derive(Serialize, Deserialize)]
pub struct Junction {
    pub tally: Tally,
    pub successor: HistoryId,
    pub successor_tally: Tally,
    /// These three are from the history's own [state](MergeState) at the junction.
    pub generation: u64,
    pub is_from_start: bool,
    pub now: Stamp,
    pub differences: Vec<Difference>,
}

/// A stream of which two histories had delivered different offsets when they met.
#[derive(Serialize, Deserialize)]
pub struct Difference {
    pub stream: StreamId,
    pub own: Range<Offset>,
    pub successor: Option<Range<Offset>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_that_would_swell_past_the_bound_is_refused_unread() {
        let mut bomb = Vec::new();
        let mut encoder = zstd::Encoder::new(&mut bomb, 1).unwrap();
        encoder.set_pledged_src_size(Some(MAX_STATE_BYTES as u64 + 1)).unwrap();
        std::io::Write::write_all(&mut encoder, &[0; 1 << 20]).unwrap();
        std::io::Write::flush(&mut encoder).unwrap();
        drop(encoder);
        let without_size = zstd::encode_all(&[0; 1 << 20][..], 1).unwrap();
        for bytes in [bomb, without_size] {
            let error = Checkpoint(bytes.into()).state().err().unwrap();
            assert!(error.to_string().contains("claims no size"), "{error}");
        }
    }
}
