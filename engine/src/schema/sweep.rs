//! The rows of a sweep: a call that was too large for one commit, and goes on in steps.

use std::ops::Range;

use anabranch_types::{Name, Offset, Reach, StreamId, StreamRef};
use serde::{Deserialize, Serialize};

use super::codec::growable;
use super::feed::JobOrigin;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepId(pub u64);

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub id: SweepId,
    pub namespace: Name,
    pub work: Work,
    pub state: SweepState,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    Cascade(#[serde(with = "growable")] Cascade),
    Removal(#[serde(with = "growable")] Removal),
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum SweepState {
    Running,
    /// The row stays for a while, so that the caller can read the counts.
    Done,
    /// The last step met this damage. It is tried again from time to time.
    Stuck(String),
}

/// A cancel on its way through the links of a tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cascade {
    /// What the caller's token covered. `None` is everything.
    pub within: Option<Reach>,
    /// The cascade has this many [`Visit`]s, numbered from 0.
    pub visits: u64,
    /// The visits before this one are finished.
    pub current: u64,
    /// The links of the current visit before this offset have been followed.
    pub offset: Offset,
    /// Once all visits are finished their rows are deleted, and this many have been.
    pub forgotten: u64,
    pub closed: u64,
    /// How many open streams it found beyond `within`, and left as they were.
    pub left: u64,
}

/// A stream that a cascade has come to, and must not come to again.
#[derive(Serialize, Deserialize)]
pub struct Visit {
    pub stream: StreamRef,
    pub id: StreamId,
    /// Whether the cascade goes on through the stream's links.
    pub descends: bool,
}

/// A trim or a delete that is still clearing away the jobs and consumers in its way.
#[derive(Serialize, Deserialize)]
pub struct Removal {
    pub stream: StreamRef,
    pub id: StreamId,
    /// The floor that a trim asked for. `None` deletes the stream.
    pub before: Option<Offset>,
    pub force: Force,
    /// The parts of streams whose jobs a forced removal has yet to cancel. The last comes next.
    pub uncleared: Vec<(StreamId, Range<Offset>)>,
    /// What must outlive the removal of the links before this offset has been stored.
    pub links_marked_before: Offset,
    /// The roots of the views that hold the records. They are kept, since a job's row, which leads up to
    /// them, can go before its stream does.
    pub followed_roots: Vec<StreamId>,
    /// Those views have been checkpointed.
    pub has_protected_views: bool,
    /// For a job's stream, where the job came from. Its row may go before the sweep is done.
    pub job: Option<JobOrigin>,
    /// A fork has rows of its own for the inherited links before this offset.
    pub links_adopted_before: Offset,
    /// This is set if the removal is **wide**: too many streams lie above its own for the writer to find
    /// them. The cleaner then searches from here, and `followed_roots` has only some of what it will find.
    pub wide_from: Option<Foot>,
}

/// Where a search for the streams above one begins.
#[derive(Clone, Serialize, Deserialize)]
pub struct Foot {
    pub id: StreamId,
    /// The count of links in the stream's head.
    pub links: u8,
    /// The record that enqueued a job and links it. It has no backlink, since the job's own row names it.
    pub record: Option<(StreamId, Offset)>,
}

/// Which unfinished jobs a removal cancels.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Force {
    /// The removal has been found to have none in its way.
    None,
    /// Those that the stream itself enqueued. This is for a job whose own record was dropped by
    /// force, since that removal has been further down already.
    Children,
    /// Those, and the jobs that they enqueued, at any depth.
    Descendants,
}
