//! A stream's head: the row that says where the stream begins and ends. Every append rewrites it.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Expiry, ForkOrigin, Offset, StreamId, StreamInfo, StreamRef, StreamSettings, StreamState,
    Timestamp,
};
use serde::{Deserialize, Serialize};

use super::codec::growable;
use super::producer::Producer;
use crate::clock::Stamp;

/// An idle stream is kept a tenth longer than was asked, up to this much. Reads within that grace
/// of the last use need not be written down, and it still never expires early.
const MAX_IDLE_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub id: StreamId,
    pub floor: Offset,
    pub next: Offset,
    pub state: StreamState,
    pub updated: Timestamp,
    /// No retained record is older than this.
    pub oldest: Timestamp,
    /// How many bytes have ever been appended.
    pub bytes: u64,
    /// The producer that wrote last. Most streams have only one, and so need only this row.
    pub producer: Option<Producer>,
    /// These four flags each save a search of the store for rows that most streams never have.
    pub has_other_producers: bool,
    pub has_references: bool,
    pub has_age_limit: bool,
    /// A consumer has followed the stream, or has had it open. The flag is never cleared.
    pub has_consumers: bool,
    pub prune_pending: bool,
    /// A delete is clearing away the stream's jobs, so the stream takes no new ones.
    pub is_being_deleted: bool,
    /// How many cancels have yet to follow the stream's links, or what its job spawned.
    pub cascades: u32,
    /// Only a stream that was made by a create has this.
    pub declared: Option<Arc<Declared>>,
    /// How many forced trims and deletes have yet to cancel the jobs that descend from the stream.
    pub forced_removals: u32,
    /// How many links to the stream have been written, up to [`Head::MANY_LINKS`]. The record that
    /// enqueued a job counts only once another has linked it too.
    pub links: u8,
    /// Some of its links have outlived a trim of their records. The flag is never cleared.
    pub has_kept_links: bool,
    /// The stamp of the last record. It is 0 if there is none, or if format 1 wrote that record.
    pub last_stamp: Stamp,
    /// The stamp under which the feed has logged the stream's last trim, or else 0.
    pub last_trim: Stamp,
    pub waiters: Waiters,
    pub forked_from: Option<Arc<ForkOrigin>>,
    /// Forks may share its records, so a trim or a delete leaves those to a chore. The flag is never cleared.
    pub is_forked: bool,
    /// The index of runs lists the stream. See [`RunKind`](anabranch_types::RunKind) for which those are.
    pub is_run: bool,
}

/// Whether any job waits for a stream to close.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Waiters {
    None,
    /// Some job has begun to wait, though it may have stopped since.
    Waiting,
    /// The stream has closed, and a [pass](super::WakePass) is telling them.
    BeingWoken,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declared {
    #[serde(with = "growable")]
    pub settings: StreamSettings,
    /// The last use on record, other than an append.
    pub renewed: Timestamp,
}

impl Head {
    /// Past this, a link no longer changes its target's head.
    pub const MANY_LINKS: u8 = 2;

    pub fn new(id: StreamId, created: Timestamp) -> Head {
        Head {
            id,
            floor: 0,
            next: 0,
            state: StreamState::Open,
            updated: created,
            oldest: created,
            bytes: 0,
            producer: None,
            has_other_producers: false,
            has_references: false,
            has_age_limit: false,
            has_consumers: false,
            prune_pending: false,
            is_being_deleted: false,
            cascades: 0,
            declared: None,
            forced_removals: 0,
            links: 0,
            has_kept_links: false,
            last_stamp: Stamp::default(),
            last_trim: Stamp::default(),
            waiters: Waiters::None,
            forked_from: None,
            is_forked: false,
            is_run: false,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.state != StreamState::Open
    }

    /// No link of the stream's lies before this offset.
    pub fn first_link_offset(&self) -> Offset {
        if self.has_kept_links { 0 } else { self.floor }
    }

    /// The same for the links that it did not inherit.
    pub fn first_own_link_offset(&self) -> Offset {
        self.first_link_offset().max(self.first_own_offset())
    }

    /// The offset of the first record that was not inherited.
    pub fn first_own_offset(&self) -> Offset {
        self.forked_from.as_ref().map_or(0, |origin| origin.before)
    }

    /// The oldest retained offset that was not inherited.
    pub fn own_floor(&self) -> Offset {
        self.floor.max(self.first_own_offset())
    }

    pub fn expires(&self) -> Option<Timestamp> {
        let Declared { settings, renewed } = self.declared.as_deref()?;
        Some(match settings.expiry? {
            Expiry::At(time) => time,
            Expiry::Idle(idle) => {
                self.updated.max(*renewed).after(idle).after(MAX_IDLE_GRACE.min(idle / 10))
            }
        })
    }

    pub fn settings(&self) -> Option<&StreamSettings> {
        self.declared.as_ref().map(|declared| &declared.settings)
    }

    pub fn info(&self, stream: StreamRef) -> StreamInfo {
        let Head { id, floor, next, state, updated, .. } = *self;
        let (settings, expires) = (self.settings().cloned().unwrap_or_default(), self.expires());
        let forked_from = self.forked_from.as_deref().cloned();
        StreamInfo { stream, id, floor, next, state, updated, settings, expires, forked_from }
    }
}
