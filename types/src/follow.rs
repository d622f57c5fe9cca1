//! The merged view of a stream and all that it links.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FeedScope, Filter, Name, Offset, Outcome, Record, StreamRef, Timestamp};

/// A request to follow a merged view or the feed.
#[derive(Clone, Debug, PartialEq)]
pub struct Follow {
    /// The root of a merged view, or else [`StreamRef::FEED`].
    pub stream: StreamRef,
    pub start: Start,
    /// How many levels of links are followed, where the root is level 0. The default is that of the
    /// position which the follow resumes from, or else the server's limit.
    pub max_depth: Option<u32>,
    /// How many linked streams may be open at once.
    pub max_open: Option<u32>,
    /// Whether to wait for the stream to exist and for new records, or to stop once caught up.
    pub wait: bool,
    pub filter: Filter,
    /// Which streams a follow of the feed reads. By default it reads all of them.
    pub scope: Option<FeedScope>,
}

impl Follow {
    pub fn new(stream: StreamRef) -> Follow {
        let (start, filter) = (Start::Oldest, Filter::default());
        Follow { stream, start, max_depth: None, max_open: None, wait: true, filter, scope: None }
    }
}

/// Where a follow starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Start {
    /// Starts at the oldest retained record.
    #[default]
    Oldest,
    /// Skips what is already stored, and starts where a follower that had caught up would be at
    /// this moment.
    Now,
    /// Starts this many data records before the end, or at the oldest record if there are fewer.
    /// Only the records that the filter keeps are counted, and a job's own records are not.
    Last(u32),
    /// Starts at the first record that was written at or after this time. Only the feed can start
    /// in this way.
    Since(Timestamp),
    /// Resumes just after the item that this position came with.
    After(FollowPosition),
}

/// Why a follow has no more items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowEnd {
    /// The root has closed, and every linked stream has closed or been given up on.
    Finished,
    /// The follow has delivered all that is stored, and was told not to wait. There may be more
    /// later.
    CaughtUp,
}

/// One item of a view or of the feed: a record, or a report about a link.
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
    /// The stream that the item belongs to.
    pub stream: StreamRef,
    /// The names of the links that lead from the root to that stream. It is empty for the root, and
    /// in the feed.
    pub path: Vec<Name>,
}

impl Place {
    /// Gives the number of links between the root and this place.
    pub fn depth(&self) -> usize {
        self.path.len()
    }
}

/// What an item of a view or of the feed holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A record that is stored in the item's stream.
    Record(Record),
    /// A report of what became of the link to the item's stream.
    Report(Report),
}

/// An item that says what became of a link. It is not a record, so it has no offset.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// The linked stream has entered the view. If `resumed` is set, it had been reported as
    /// unavailable, and now has another record.
    Opened { resumed: bool },
    /// The linked stream has left the view at the offset `until`. There is an `outcome` if the
    /// stream closed, and none if it only reached the offset that a JOIN named.
    Done { until: Offset, outcome: Option<Outcome> },
    /// The follower cannot get the linked stream's next records, and goes on without them.
    Unavailable(UnavailableReason),
    /// The link was not followed.
    Skipped(SkipReason),
}

/// Why a follower cannot get a linked stream's next records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnavailableReason {
    /// The stream has been silent for longer than its link's patience. It returns to the view if it
    /// writes again.
    Stalled,
    /// The stream has been silent for longer than its link's patience, and has never had a record.
    NotFound,
    /// The stream was deleted, and leaves the view.
    Deleted,
    /// The stream's next records were trimmed. The view goes on with the oldest that it retains.
    Trimmed,
    /// The stream's stored data is damaged, and it leaves the view.
    Corrupt,
}

/// Why a link was not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    /// The link is deeper than the follow's `max_depth`.
    Depth,
    /// The link points back to a stream on its own path from the root.
    Cycle,
    /// The linked stream is already in the view through another link.
    Open,
    /// The view already has `max_open` linked streams open.
    Limit,
}

impl Report {
    /// Gives the report's name in capitals, such as `OPENED`.
    pub fn word(&self) -> &'static str {
        match self {
            Report::Opened { .. } => "OPENED",
            Report::Done { .. } => "DONE",
            Report::Unavailable(_) => "UNAVAILABLE",
            Report::Skipped(_) => "SKIPPED",
        }
    }

    /// Gives the report's reason as one word, such as `stalled`, if it has one.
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

/// A place in a merged view or in the feed, from which a follow can resume. Store it with
/// `to_string`, and read it back with `From<&str>`. The text is opaque and URL-safe, and only the
/// store that made it accepts it.
///
/// The engine signs one position for each page. An item's position is that of the page before, plus
/// a number called the item's mark, so its text is built only if you ask for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FollowPosition {
    sealed: Arc<str>,
    mark: Option<u64>,
}

impl FollowPosition {
    /// Gives the position after the item with this mark, in the page that follows this position.
    pub fn at(&self, mark: u64) -> FollowPosition {
        FollowPosition { sealed: self.sealed.clone(), mark: Some(mark) }
    }

    /// Does what [`FollowPosition::at`] does, in place.
    #[inline]
    pub fn move_to(&mut self, mark: u64) {
        self.mark = Some(mark);
    }

    /// Gives the part of the position that the engine signed, without the mark.
    pub fn sealed(&self) -> &str {
        &self.sealed
    }

    /// Gives the item's mark, or `None` if this is the position of a whole page.
    pub fn mark(&self) -> Option<u64> {
        self.mark
    }
}

/// Accepts any text. A bad position is refused only when a follow or a save uses it.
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
