//! The rules of one segment: the root, or the part of a stream that one link brings into the view.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Name, Offset, Place, StreamId, StreamRef};

use crate::clock::Stamp;
use crate::schema::{Delivered, Link, Segment};

/// How long a JOIN waits on a silent stream.
const JOIN_PATIENCE: Duration = Duration::from_secs(60);
/// How long a follow whose root has closed waits on a silent stream that has written before.
const END_PATIENCE: Duration = Duration::from_secs(600);

impl Segment {
    pub fn root(stream: StreamRef, id: StreamId, from: Offset) -> Segment {
        Segment {
            id,
            place: Arc::new(Place { stream, path: Vec::new() }),
            trail: Vec::new(),
            delivered: Delivered::continued_from(None, from),
            patience: None,
            active: Stamp::default(),
            awaits: None,
            awaited: None,
            is_joinable: true,
            is_quiet: false,
            is_unread: true,
            heir: None,
        }
    }

    /// The segment that a link in this one's stream opens.
    pub fn child(&self, link: Link) -> Box<Segment> {
        let path = self.place.path.iter().cloned().chain([link.terms.name]).collect();
        Box::new(Segment {
            place: Arc::new(Place { stream: link.stream.clone(), path }),
            trail: self.trail.iter().copied().chain([self.id]).collect(),
            patience: link.terms.patience,
            active: link.terms.stamp,
            ..Segment::root(link.stream, link.id, link.terms.from)
        })
    }

    /// The offset of its next record.
    pub fn next(&self) -> Offset {
        self.delivered.end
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

    /// Whether followers wait for it for ever, as they do for a job.
    pub fn is_never_given_up(&self) -> bool {
        self.patience == Some(Duration::ZERO)
    }

    /// When a JOIN gives up on it.
    pub fn join_deadline(&self) -> Option<Stamp> {
        self.silent_until(JOIN_PATIENCE)
    }

    /// When it has been silent for too long. One that waits at a JOIN never has, since that JOIN has
    /// its own end.
    pub fn silence_deadline(&self) -> Option<Stamp> {
        let default = if self.next() == 0 { JOIN_PATIENCE } else { END_PATIENCE };
        self.silent_until(default).filter(|_| self.awaits.is_none())
    }

    fn silent_until(&self, default: Duration) -> Option<Stamp> {
        (!self.is_never_given_up()).then(|| self.active.after(self.patience.unwrap_or(default)))
    }
}

impl Delivered {
    pub fn range(&self) -> Range<Offset> {
        self.start..self.end
    }

    /// Where a new link that asks for `from` goes on, if this is what the view has delivered.
    pub fn continued_from(earlier: Option<&Delivered>, from: Offset) -> Delivered {
        match earlier {
            Some(earlier) if (earlier.start..=earlier.end).contains(&from) => *earlier,
            _ => {
                let last_replaced_item = earlier.map_or(0, |earlier| earlier.last_item);
                Delivered { start: from, end: from, last_item: 0, last_replaced_item }
            }
        }
    }
}
