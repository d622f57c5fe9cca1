//! The follow order: again and again, the earliest event among the open segments.
//!
//! An event is a segment's next record, or the end of its patience. Both are stamps that the log
//! alone decides, and none is taken before the watermark has reached it. So every follower with
//! the same limits takes the same events in the same order, however late it runs.

use std::cmp::Reverse;

use anabranch_types::{
    Body, ErrorKind, Offset, Outcome, Place, Report, Result, SkipReason, StreamId, StreamRef,
    UnavailableReason,
};
use serde::{Deserialize, Serialize};

use super::ahead::Then;
use super::output::{Output, Tally};
use super::segment::{Segment, UNBORN};
use crate::clock::Stamp;

/// How many streams that left the view are remembered, so that a new link to one repeats nothing.
const REMEMBERED_STREAMS: usize = 32;

/// All that a position keeps.
#[derive(Serialize, Deserialize)]
pub struct Merge {
    pub root: StreamRef,
    pub max_depth: u32,
    pub max_open: u32,
    /// The latest stamp that the view has come to.
    pub now: Stamp,
    pub tally: Tally,
    /// In the order they opened. No two are of the same stream.
    pub segments: Vec<Segment>,
    delivered: Vec<Delivered>,
    ended_root: Option<StreamId>,
}

#[derive(Serialize, Deserialize)]
struct Delivered {
    id: StreamId,
    start: Offset,
    end: Offset,
    closed: bool,
}

pub enum Step {
    Moved,
    /// The segment at this index must be told what lies ahead of it.
    Needs(usize),
    /// Nothing happens before this stamp, unless a stream that is at its end is appended to.
    Idle(Option<Stamp>),
    Ended,
}

/// At one stamp, records come before deadlines, and a later segment's deadline comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Record(usize),
    Deadline(Reverse<usize>),
}

impl Merge {
    pub fn new(
        root: StreamRef,
        id: StreamId,
        from: Offset,
        max_depth: u32,
        max_open: u32,
    ) -> Merge {
        let place = Place { stream: root.clone(), path: Vec::new() };
        let segments = vec![Segment::new(id, place, Vec::new(), from, None)];
        let (now, tally) = Default::default();
        Merge {
            root,
            max_depth,
            max_open,
            now,
            tally,
            segments,
            delivered: Vec::new(),
            ended_root: None,
        }
    }

    /// Gives `None` if the root did not exist yet.
    pub fn root_id(&self) -> Option<StreamId> {
        let open_root = self.segments.first().map(|root| root.id);
        self.ended_root.or(open_root).filter(|id| *id != UNBORN)
    }

    /// Takes one event at or before `watermark`. It fails only if the root is gone.
    pub fn step(&mut self, watermark: Stamp, output: &mut Output) -> Result<Step> {
        let Some(first) = self.segments.first() else { return Ok(Step::Ended) };
        let root_closed = !first.is_root();
        let (mut earliest, mut gone) = (None, None);
        let mut consider = |stamp: Stamp, event| {
            if earliest.is_none_or(|earliest| (stamp, event) < earliest) {
                earliest = Some((stamp, event));
            }
        };
        for (index, segment) in self.segments.iter().enumerate() {
            match (segment.ahead.records.front(), &segment.ahead.then) {
                (Some(_), _) if segment.awaits.is_some() => {}
                (Some(logged), _) => consider(logged.stamp, Event::Record(index)),
                (None, Then::Closed(stamp, _)) => consider(*stamp, Event::Record(index)),
                (None, Then::Nothing) => {}
                (None, Then::Unknown) => return Ok(Step::Needs(index)),
                (None, Then::Gone(error)) if segment.is_root() => return Err(error.clone()),
                (None, Then::Gone(error)) => {
                    gone = gone.or(Some((index, unavailable(error.kind()))))
                }
            }
            let deadline = match (segment.awaited, root_closed) {
                (true, _) => segment.join_deadline(),
                (false, true) => segment.abandoned_at(),
                (false, false) => None,
            };
            deadline.into_iter().for_each(|stamp| consider(stamp, Event::Deadline(Reverse(index))));
        }

        let mut turn = Turn { merge: self, output };
        match (gone, earliest) {
            (Some((index, reason)), _) => turn.end(index, Report::Unavailable(reason)),
            (None, Some((stamp, event))) if stamp <= watermark => turn.take(stamp, event),
            (None, earliest) => return Ok(Step::Idle(earliest.map(|(stamp, _)| stamp))),
        }
        Ok(Step::Moved)
    }

    fn position(&self, wanted: impl Fn(&Segment) -> bool) -> Option<usize> {
        self.segments.iter().position(wanted)
    }

    fn waiter(&self, index: usize) -> Option<usize> {
        let segment = &self.segments[index];
        segment.awaited.then(|| self.position(|other| other.awaits == Some(segment.id))).flatten()
    }

    fn touch(&mut self, index: usize) {
        // A stream that was linked anew may stand on either side of those that it once opened.
        let (before, rest) = self.segments.split_at_mut(index);
        let Some((segment, after)) = rest.split_first_mut() else { return };
        segment.active = self.now;
        for id in &segment.trail {
            if let Some(above) =
                before.iter_mut().chain(after.iter_mut()).find(|other| other.id == *id)
            {
                above.active = self.now;
            }
        }
    }

    /// Remembers what the segment delivered. The oldest closed stream is forgotten first.
    fn remove(&mut self, index: usize, closed: bool) -> Segment {
        let segment = self.segments.remove(index);
        self.ended_root = self.ended_root.or(segment.is_root().then_some(segment.id));
        self.set_awaited(segment.awaits, false);
        self.delivered.push(Delivered {
            id: segment.id,
            start: segment.start,
            end: segment.next,
            closed,
        });
        if self.delivered.len() > REMEMBERED_STREAMS {
            self.delivered
                .remove(self.delivered.iter().position(|stream| stream.closed).unwrap_or(0));
        }
        segment
    }

    fn set_awaited(&mut self, id: Option<StreamId>, awaited: bool) {
        if let Some(index) = self.position(|segment| Some(segment.id) == id) {
            self.segments[index].awaited = awaited;
        }
    }
}

/// One event, and all that follows from it. Any call that can end a segment shifts the indices
/// after it, so a segment that is needed beyond such a call is found again by its id.
struct Turn<'a> {
    merge: &'a mut Merge,
    output: &'a mut Output,
}

impl Turn<'_> {
    fn take(&mut self, stamp: Stamp, event: Event) {
        self.merge.now = self.merge.now.max(stamp);
        match event {
            Event::Deadline(Reverse(index)) => self.give_up(index),
            Event::Record(index) => match &self.merge.segments[index].ahead.then {
                Then::Closed(_, outcome) => self.done(index, Some(outcome.clone())),
                _ => self.take_record(index),
            },
        }
    }

    fn take_record(&mut self, index: usize) {
        let segment = &self.merge.segments[index];
        let joined = segment.join().and_then(|join| {
            self.merge.position(|child| {
                segment.opened(child) && child.joinable && child.name() == Some(&join.name)
            })
        });
        let Some(child) = joined else { return self.deliver(index) };
        self.merge.segments[child].awaited = true;
        self.merge.segments[index].awaits = Some(self.merge.segments[child].id);
        self.merge.touch(child);
        self.end_at_until(child);
    }

    fn deliver(&mut self, mut index: usize) {
        let Merge { segments, tally, .. } = &mut *self.merge;
        let segment = &mut segments[index];
        let Some(logged) = segment.ahead.records.pop_front() else { return };
        if std::mem::take(&mut segment.quiet) {
            self.output.report(tally, segment, Report::Opened { resumed: true });
        }
        let (id, child) = (segment.id, segment.linked_by(&logged));
        let outcome = if let Some(Body::Close(outcome)) = logged.structure() {
            Some(outcome.clone())
        } else {
            None
        };
        self.output.record(tally, segment, &logged);
        segment.next += 1;
        self.merge.touch(index);
        if let Some(child) = child {
            self.link(id, child);
            index = self.merge.position(|segment| segment.id == id).unwrap_or(index);
        }
        match outcome {
            Some(_) => self.done(index, outcome),
            None => self.end_at_until(index),
        }
    }

    fn link(&mut self, opener: StreamId, child: Segment) {
        for other in self.merge.segments.iter_mut().filter(|other| other.shares_link_with(&child)) {
            other.joinable = other.id == child.id;
        }
        let linked = self.merge.segments.iter().filter(|segment| !segment.is_root()).count();
        if child.trail.len() > self.merge.max_depth as usize {
            self.report(&child, Report::Skipped(SkipReason::Depth));
        } else if child.trail.contains(&child.id) {
            self.report(&child, Report::Skipped(SkipReason::Cycle));
        } else if let Some(twin) = self.merge.position(|segment| segment.id == child.id) {
            self.report(&child, Report::Skipped(SkipReason::Open));
            let twin = &mut self.merge.segments[twin];
            if !twin.shares_link_with(&child) {
                twin.heir = Some(Box::new(child));
            }
        } else if linked >= self.merge.max_open as usize && !self.make_room(opener) {
            self.report(&child, Report::Skipped(SkipReason::Limit));
        } else {
            self.open(child);
        }
    }

    /// Drops the oldest segment that has been given up on, or is silent past its patience.
    fn make_room(&mut self, opener: StreamId) -> bool {
        let abandoned = self.merge.position(|segment| {
            let droppable = segment.id != opener && !segment.is_root() && !segment.awaited;
            droppable
                && segment
                    .abandoned_at()
                    .is_some_and(|stamp| segment.quiet || stamp <= self.merge.now)
        });
        if let Some(index) = abandoned {
            self.mark_quiet(index);
            self.merge.remove(index, false);
        }
        abandoned.is_some()
    }

    fn open(&mut self, mut segment: Segment) {
        segment.active = self.merge.now;
        if let Some(index) = self.merge.delivered.iter().position(|stream| stream.id == segment.id)
        {
            let Delivered { start, end, .. } = self.merge.delivered.remove(index);
            if (start..=end).contains(&segment.next) {
                (segment.start, segment.next) = (start, end);
            }
        }
        self.report(&segment, Report::Opened { resumed: false });
        self.merge.segments.push(segment);
    }

    fn end_at_until(&mut self, index: usize) {
        let until =
            self.merge.waiter(index).and_then(|waiter| self.merge.segments[waiter].join()?.until);
        if until.is_some_and(|until| self.merge.segments[index].next >= until) {
            self.done(index, None);
        }
    }

    fn done(&mut self, index: usize, outcome: Option<Outcome>) {
        self.end(index, Report::Done { until: self.merge.segments[index].next, outcome });
    }

    /// The segments that this one left open go on.
    fn end(&mut self, index: usize, report: Report) {
        let closed = matches!(report, Report::Done { outcome: Some(_), .. });
        let segment = self.merge.remove(index, closed);
        if !segment.is_root() {
            self.report(&segment, report);
        }
        if let Some(heir) = segment.heir.filter(|_| !closed) {
            self.open(*heir);
        }
        if let Some(waiter) = self.merge.position(|waiter| waiter.awaits == Some(segment.id)) {
            self.release(waiter);
        }
    }

    fn give_up(&mut self, index: usize) {
        self.mark_quiet(index);
        match self.merge.waiter(index) {
            Some(waiter) => self.release(waiter),
            None => drop(self.merge.remove(index, false)),
        }
    }

    fn release(&mut self, waiter: usize) {
        let awaited = self.merge.segments[waiter].awaits.take();
        self.merge.set_awaited(awaited, false);
        self.deliver(waiter);
    }

    fn mark_quiet(&mut self, index: usize) {
        let segment = &mut self.merge.segments[index];
        if !std::mem::replace(&mut segment.quiet, true) {
            let reason = if segment.next == 0 {
                UnavailableReason::NotFound
            } else {
                UnavailableReason::Stalled
            };
            self.output.report(&mut self.merge.tally, segment, Report::Unavailable(reason));
        }
    }

    fn report(&mut self, segment: &Segment, report: Report) {
        self.output.report(&mut self.merge.tally, segment, report);
    }
}

fn unavailable(kind: &ErrorKind) -> UnavailableReason {
    match kind {
        ErrorKind::Deleted => UnavailableReason::Deleted,
        ErrorKind::Trimmed { .. } => UnavailableReason::Trimmed,
        _ => UnavailableReason::Corrupt,
    }
}
