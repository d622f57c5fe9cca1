//! The merged view of a stream and all that it links.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FeedScope, Filter, Name, Offset, Outcome, Record, StreamRef, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Follow {
    /// The root of a merged view, or else [`StreamRef::FEED`].
    pub stream: StreamRef,
    pub start: Start,
    /// How deep links are followed; the root is 0. A position keeps its limits, and refuses others.
    pub max_depth: Option<u32>,
    /// How many linked streams may be open at once.
    pub max_open: Option<u32>,
    /// Whether to wait for the stream to exist and for new records, or to stop once caught up.
    pub wait: bool,
    pub filter: Filter,
    /// For the feed, which streams are read. By default all.
    pub scope: Option<FeedScope>,
}

impl Follow {
    pub fn new(stream: StreamRef) -> Follow {
        let (start, filter) = (Start::Oldest, Filter::default());
        Follow { stream, start, max_depth: None, max_open: None, wait: true, filter, scope: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Start {
    #[default]
    Oldest,
    /// Where a follower from the oldest record would be if it had caught up at this moment.
    Now,
    /// Just before the last so many data records that the filter keeps, or at the oldest record if
    /// there are fewer.
    Last(u32),
    /// For the feed, at the first record that was written at or after this time.
    Since(Timestamp),
    After(FollowPosition),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowEnd {
    /// The root has closed, and every linked stream has closed or been given up on.
    Finished,
    /// There may be more later, but the follow was told not to wait.
    CaughtUp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub place: Arc<Place>,
    pub event: Event,
    /// Gives this item's position, through [`FollowPosition::at`] on that of the page before.
    pub mark: u64,
}

/// Where in the tree an item comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub stream: StreamRef,
    /// The names of the links that lead here from the root.
    pub path: Vec<Name>,
}

impl Place {
    pub fn depth(&self) -> usize {
        self.path.len()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Record(Record),
    Report(Report),
}

/// What became of a link.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// The stream is in the view. With `resumed`, it wrote again after it was given up on.
    Opened {
        resumed: bool,
    },
    /// The stream left the view at `until`, with an outcome if that was because it closed.
    Done {
        until: Offset,
        outcome: Option<Outcome>,
    },
    Unavailable(UnavailableReason),
    Skipped(SkipReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnavailableReason {
    /// It has been silent past its patience.
    Stalled,
    /// The same, and it is still at offset 0.
    NotFound,
    Deleted,
    Trimmed,
    Corrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    /// It lies past `max_depth`.
    Depth,
    /// The target led here.
    Cycle,
    /// The target is in the view already.
    Open,
    /// `max_open` streams are open.
    Limit,
}

impl Report {
    pub fn word(&self) -> &'static str {
        match self {
            Report::Opened { .. } => "OPENED",
            Report::Done { .. } => "DONE",
            Report::Unavailable(_) => "UNAVAILABLE",
            Report::Skipped(_) => "SKIPPED",
        }
    }

    pub fn reason(&self) -> Option<&'static str> {
        Some(match self {
            Report::Opened { resumed: false } | Report::Done { .. } => return None,
            Report::Opened { resumed: true } => "resumed",
            Report::Unavailable(UnavailableReason::Stalled) => "stalled",
            Report::Unavailable(UnavailableReason::NotFound) => "not_found",
            Report::Unavailable(UnavailableReason::Deleted) => "deleted",
            Report::Unavailable(UnavailableReason::Trimmed) => "trimmed",
            Report::Unavailable(UnavailableReason::Corrupt) => "corrupt",
            Report::Skipped(SkipReason::Depth) => "depth",
            Report::Skipped(SkipReason::Cycle) => "cycle",
            Report::Skipped(SkipReason::Open) => "open",
            Report::Skipped(SkipReason::Limit) => "limit",
        })
    }
}

/// A place in a merged view: opaque, URL-safe text that only the store that made it accepts.
///
/// The engine seals one for each page. Adding an item's mark to it gives a place inside the next
/// page, so a position for every item costs nothing until it is asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FollowPosition {
    sealed: Arc<str>,
    mark: Option<u64>,
}

impl FollowPosition {
    /// The position after an item of the page that follows this position.
    pub fn at(&self, mark: u64) -> FollowPosition {
        FollowPosition { sealed: self.sealed.clone(), mark: Some(mark) }
    }

    /// Does what [`FollowPosition::at`] does, in place.
    #[inline]
    pub fn move_to(&mut self, mark: u64) {
        self.mark = Some(mark);
    }

    pub fn sealed(&self) -> &str {
        &self.sealed
    }

    pub fn mark(&self) -> Option<u64> {
        self.mark
    }
}

/// Takes any text: it is for the store to judge.
impl From<&str> for FollowPosition {
    fn from(text: &str) -> FollowPosition {
        let marked = text
            .split_once('.')
            .and_then(|(sealed, mark)| Some((sealed, Some(u64::from_str_radix(mark, 16).ok()?))));
        let (sealed, mark) = marked.unwrap_or((text, None));
        FollowPosition { sealed: sealed.into(), mark }
    }
}

impl fmt::Display for FollowPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sealed)?;
        self.mark.map_or(Ok(()), |mark| write!(f, ".{mark:x}"))
    }
}
