//! The root, or the part of a stream that one link brings into the view.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Body, Join, Name, Offset, Place, StreamId, StreamRef};
use serde::{Deserialize, Serialize};

use super::ahead::Ahead;
use crate::clock::Stamp;
use crate::schema::{Cursor, Logged};

/// How long a JOIN waits on a silent stream.
const JOIN_PATIENCE: Duration = Duration::from_secs(60);
/// How long a follow whose root has closed waits on a silent stream that has written before.
const END_PATIENCE: Duration = Duration::from_secs(600);

/// Stands for a root that does not exist yet. No stream has this id.
pub const UNBORN: StreamId = StreamId(0);

#[derive(Serialize, Deserialize)]
pub struct Segment {
    pub id: StreamId,
    pub place: Arc<Place>,
    /// The streams that led here, root first.
    pub trail: Vec<StreamId>,
    pub next: Offset,
    /// Where the unbroken range that the view has delivered begins.
    pub start: Offset,
    pub patience: Option<Duration>,
    /// When this segment, or one below it, last moved.
    pub active: Stamp,
    /// The stream that its next record, a JOIN, waits for.
    pub awaits: Option<StreamId>,
    /// Whether a JOIN waits for it.
    pub awaited: bool,
    /// This is false once a later OPEN has taken its name.
    pub joinable: bool,
    /// It has been reported UNAVAILABLE, and is still watched.
    pub quiet: bool,
    /// The newest link that was skipped because this one was open.
    pub heir: Option<Box<Segment>>,
    #[serde(skip)]
    pub ahead: Ahead,
    /// Its stream's expiry has been put off once. From then on it is enough that it is watched.
    #[serde(skip)]
    pub renewed: bool,
}

impl Segment {
    pub fn new(
        id: StreamId,
        place: Place,
        trail: Vec<StreamId>,
        next: Offset,
        patience: Option<Duration>,
    ) -> Segment {
        Segment {
            id,
            place: Arc::new(place),
            trail,
            next,
            start: next,
            patience,
            active: Stamp::default(),
            awaits: None,
            awaited: false,
            joinable: true,
            quiet: false,
            heir: None,
            ahead: Ahead::default(),
            renewed: false,
        }
    }

    /// The segment that a record of this one opens, if it is an OPEN or a linked job.
    #[inline]
    pub fn linked_by(&self, logged: &Logged) -> Option<Segment> {
        let (name, stream, from, patience) = match logged.structure()? {
            Body::Open(link) => (&link.name, link.stream.clone(), link.from?, link.patience),
            Body::Job(job) => {
                (job.link.as_ref()?, StreamRef::of_job(job.id), 0, Some(Duration::ZERO))
            }
            _ => return None,
        };
        let path = self.place.path.iter().chain([name]).cloned().collect();
        let trail = self.trail.iter().copied().chain([self.id]).collect();
        Some(Segment::new(logged.target()?, Place { stream, path }, trail, from, patience))
    }

    pub fn is_root(&self) -> bool {
        self.trail.is_empty()
    }

    pub fn name(&self) -> Option<&Name> {
        self.place.path.last()
    }

    pub fn opened(&self, other: &Segment) -> bool {
        other.trail.split_last() == Some((&self.id, &self.trail))
    }

    /// Whether the same segment opened both, under one name.
    pub fn shares_link_with(&self, other: &Segment) -> bool {
        self.trail == other.trail && self.name() == other.name()
    }

    /// Its next record, if that is a JOIN.
    pub fn join(&self) -> Option<&Join> {
        match self.ahead.records.front()?.structure()? {
            Body::Join(join) => Some(join),
            _ => None,
        }
    }

    /// When a JOIN gives up on it.
    pub fn join_deadline(&self) -> Option<Stamp> {
        self.silent_until(JOIN_PATIENCE)
    }

    /// When it counts as abandoned. One that waits at a JOIN never does: that JOIN has its own end.
    pub fn abandoned_at(&self) -> Option<Stamp> {
        let default = if self.next == 0 { JOIN_PATIENCE } else { END_PATIENCE };
        self.silent_until(default).filter(|_| self.awaits.is_none())
    }

    fn silent_until(&self, default: Duration) -> Option<Stamp> {
        let patience = self.patience.unwrap_or(default);
        (!patience.is_zero()).then(|| self.active.after(patience))
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { stream: self.place.stream.clone(), id: self.id, next: self.next }
    }
}
