//! The follow order: again and again, the earliest event among the open segments.
//!
//! An event is a segment's next record, or the end of its patience. Both are stamps that the log
//! alone decides, and none is taken before the watermark has reached it. So every follower with
//! the same limits takes the same events in the same order, however late it runs.

use anabranch_types::{
    Body, ErrorKind, Outcome, Report, Result, SkipReason, StreamId, StreamRef, UnavailableReason,
};
use foldhash::HashMap;

use super::ahead::{Ahead, Then};
use super::open::{Next, Open, OpenSegments};
use super::output::Output;
use crate::clock::Stamp;
use crate::format1::ForgetfulOrder;
use crate::schema::{Bookmark, Delivered, HistoryId, Logged, Segment, Task, Waiter};

pub struct Merge {
    pub root: StreamRef,
    /// The place after the last item.
    pub bookmark: Bookmark,
    pub(super) generation: u64,
    pub(super) is_from_start: bool,
    /// The latest stamp that the view has come to.
    pub(super) now: Stamp,
    pub(super) open: OpenSegments,
    /// What has been delivered of the streams that are not open.
    pub(super) delivered: HashMap<StreamId, Delivered>,
    /// The last comes next.
    pub(super) tasks: Vec<Task>,
    /// The segments that have left the view, until whoever reads for the merge takes them.
    pub(super) left: Vec<Open>,
    /// The merge goes over a history that followers have been through, so it never leaves it.
    pub(super) is_retracing: bool,
    /// This is set while the merge makes its way to a place inside a page that format 1 gave out.
    pub(super) format1: Option<Box<ForgetfulOrder>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// It gave one item, or none.
    Moved,
    /// This segment must be told what lies ahead of it.
    Needs(StreamId),
    /// What comes next is not part of the merge's history, so it must [begin another](Merge::fork).
    Forks,
    /// Nothing happens before this stamp, unless a stream that is at its end is appended to.
    Idle(Option<Stamp>),
    Ended,
}

impl Merge {
    /// Takes one step, with no event after `watermark`. It fails only if the root is gone.
    #[inline]
    pub fn step(&mut self, watermark: Stamp, output: &mut Output) -> Result<Step> {
        let count = self.bookmark.tally.count;
        let step = match self.tasks.pop() {
            Some(task) => self.run(task, output),
            None => match self.open.next() {
                None if self.open.len() == 0 => Step::Ended,
                None => Step::Idle(None),
                Some(Next::Record(event)) => {
                    self.take_next(event.stream, event.stamp, watermark, output)?
                }
                Some(Next::Deadline(event)) if event.stamp > watermark => {
                    Step::Idle(Some(event.stamp))
                }
                Some(Next::Deadline(event)) => {
                    self.now = self.now.max(event.stamp);
                    self.give_up(event.stream, output);
                    Step::Moved
                }
            },
        };
        if self.bookmark.tally.count != count {
            self.bookmark.stamp = self.now;
        }
        Ok(step)
    }

    fn run(&mut self, task: Task, output: &mut Output) -> Step {
        match task {
            Task::Link(link) => self.link(link, output),
            Task::Open(link) => self.open(*link, output),
            Task::EndAtUntil(id) => self.end_at_until(id, output),
            Task::Deliver(id) => match self.open.get(id).map(|open| &open.ahead) {
                Some(ahead) if !ahead.records().is_empty() => self.deliver(id, output),
                Some(Ahead { then: Then::Unread(_) | Then::Large(_), .. }) => {
                    self.tasks.push(task);
                    return Step::Needs(id);
                }
                // The record has been lost, which is the segment's next event.
                _ => {}
            },
        }
        Step::Moved
    }

    #[inline]
    fn take_next(
        &mut self,
        id: StreamId,
        stamp: Stamp,
        watermark: Stamp,
        output: &mut Output,
    ) -> Result<Step> {
        let Some(Open { segment, ahead, .. }) = self.open.get(id) else { return Ok(Step::Moved) };
        let next = ahead.records().front();
        match (next, &ahead.then) {
            (None, Then::Lost(loss)) if segment.is_root() => return Err(loss.error.clone()),
            (None, Then::Lost(loss)) => {
                let is_news = !segment.is_unread || loss.generation > self.generation;
                if is_news && !self.is_retracing {
                    return Ok(Step::Forks);
                }
                self.lose(id, output);
                return Ok(Step::Moved);
            }
            (None, Then::Unread(_)) => return Ok(Step::Needs(id)),
            _ if stamp > watermark => return Ok(Step::Idle(Some(stamp))),
            (None, Then::Large(_) | Then::Nothing) => return Ok(Step::Needs(id)),
            (Some(logged), _) if self.is_unlinked() && logged.target().is_some() => {
                return Ok(Step::Forks);
            }
            _ => self.now = self.now.max(stamp),
        }
        match (next.map(|logged| logged.structure()), &ahead.then) {
            (None, Then::Closed(_, outcome)) => self.done(id, Some(outcome.clone()), output),
            (Some(Some(Body::Join(join))), _) => match self.open.joined_by(segment, &join.name) {
                Some(child) => {
                    self.wait(Waiter { stream: id, until: join.until }, child, stamp, output);
                }
                None => self.deliver(id, output),
            },
            (Some(Some(Body::Superseded)), _) => match self.holds_back_superseded(segment, next) {
                Some(child) => self.give_up(child, output),
                None => self.deliver(id, output),
            },
            _ => self.deliver(id, output),
        }
        Ok(Step::Moved)
    }

    /// A job's `superseded` record also takes back what its other streams hold, so it must come after
    /// that. Those streams have closed, and only a JOIN can have kept their records from the view. This
    /// gives a stream that such a JOIN waits for.
    fn holds_back_superseded(
        &self,
        segment: &Segment,
        record: Option<&Logged>,
    ) -> Option<StreamId> {
        self.open.awaited_by(record?.author.as_ref()?.superseded_job(&segment.place.stream)?)
    }

    pub fn is_unlinked(&self) -> bool {
        self.bookmark.history == HistoryId::UNLINKED
    }

    /// The wait counts from when the JOIN was written, so JOINs that were written together wait together.
    fn wait(&mut self, waiter: Waiter, child: StreamId, written: Stamp, output: &mut Output) {
        self.open.set_awaits(waiter.stream, Some(child));
        self.open.touch(child, if self.format1.is_some() { self.now } else { written });
        self.set_awaited(child, Some(waiter));
        self.end_at_until(child, output);
    }

    /// Gives the JOIN that waited for the segment until now.
    fn set_awaited(&mut self, id: StreamId, waiter: Option<Waiter>) -> Option<Waiter> {
        let before = std::mem::replace(&mut self.open.segment_mut(id)?.awaited, waiter);
        self.open.reschedule(id);
        before
    }

    #[inline]
    fn deliver(&mut self, id: StreamId, output: &mut Output) {
        if let Some(segment) = self.open.segment_mut(id).filter(|segment| segment.is_quiet) {
            segment.is_quiet = false;
            output.report(&mut self.bookmark, segment, Report::Opened { resumed: true });
            return self.tasks.push(Task::Deliver(id));
        }
        let Some((Open { segment, ahead, .. }, logged)) = self.open.pop(id) else { return };
        output.record(&mut self.bookmark, segment, &logged);
        segment.delivered.end = logged.offset.saturating_add(1);
        if let Some(Body::Close(outcome)) = logged.structure() {
            // No event is earlier than this one, so the segment's DONE is the next item.
            ahead.then = Then::Closed(logged.stamp, outcome.clone());
        } else if segment.awaited.is_some_and(|waiter| waiter.until.is_some()) {
            self.tasks.push(Task::EndAtUntil(id));
        }
        if let Some(link) = logged.link() {
            let mut child = segment.child(link);
            child.active = self.now;
            self.tasks.push(Task::Link(child));
        }
        let has_root_closed =
            segment.is_root() && matches!(logged.structure(), Some(Body::Close(_)));
        self.open.touch(id, self.now);
        if has_root_closed {
            self.remove(id, true);
        }
    }

    fn link(&mut self, mut link: Box<Segment>, output: &mut Output) {
        self.open.pass_name_to(&link);
        let limits = self.bookmark.limits;
        let reason = if link.trail.len() > limits.max_depth as usize {
            SkipReason::Depth
        } else if link.trail.contains(&link.id) {
            SkipReason::Cycle
        } else if let Some(twin) = self.open.segment_mut(link.id) {
            if !twin.shares_link_with(&link) {
                twin.heir = Some(link.clone());
            }
            SkipReason::Open
        } else if self.open.linked() < limits.max_open as usize {
            return self.open(*link, output);
        } else if let Some(abandoned) =
            self.open.oldest_abandoned(self.now, link.trail.last().copied())
        {
            self.mark_quiet(abandoned, output);
            self.remove(abandoned, false);
            return self.tasks.push(Task::Open(link));
        } else {
            SkipReason::Limit
        };
        output.report(&mut self.bookmark, &mut link, Report::Skipped(reason));
    }

    fn open(&mut self, mut segment: Segment, output: &mut Output) {
        if let Some(order) = &mut self.format1 {
            order.note_opened(segment.id);
        }
        let earlier = self.delivered.remove(&segment.id);
        segment.delivered = Delivered::continued_from(earlier.as_ref(), segment.next());
        segment.active = segment.active.max(self.now);
        output.report(&mut self.bookmark, &mut segment, Report::Opened { resumed: false });
        self.open.insert(segment);
    }

    fn end_at_until(&mut self, id: StreamId, output: &mut Output) {
        let Some(Open { segment, .. }) = self.open.get(id) else { return };
        if segment.awaited.and_then(|waiter| waiter.until).is_some_and(|it| segment.next() >= it) {
            self.done(id, None, output);
        }
    }

    fn done(&mut self, id: StreamId, outcome: Option<Outcome>, output: &mut Output) {
        let until = self.open.get(id).map_or(0, |open| open.segment.next());
        self.end(id, Report::Done { until, outcome }, output);
    }

    /// The segments that this one left open go on.
    fn end(&mut self, id: StreamId, report: Report, output: &mut Output) {
        let is_closed = matches!(report, Report::Done { outcome: Some(_), .. });
        let Some(segment) = self.open.segment_mut(id) else { return };
        if !segment.is_root() {
            output.report(&mut self.bookmark, segment, report);
        }
        let (waiter, heir) = (segment.awaited, segment.heir.take());
        self.remove(id, is_closed);
        if let Some(waiter) = waiter {
            self.release(waiter);
        }
        self.tasks.extend(heir.filter(|_| !is_closed).map(Task::Open));
    }

    /// A trimmed stream goes on at its floor, and any other loss ends the segment.
    fn lose(&mut self, id: StreamId, output: &mut Output) {
        let mut then = Then::default();
        self.open.change_ahead(id, |ahead| std::mem::swap(&mut ahead.then, &mut then));
        let Then::Lost(loss) = then else { return };
        let reason = match *loss.error.kind() {
            ErrorKind::Deleted => UnavailableReason::Deleted,
            ErrorKind::Trimmed { floor } if self.format1.is_none() => {
                let Some(segment) = self.open.segment_mut(id) else { return };
                // The start stays, so that a later link does not come upon the same gap.
                (segment.delivered.end, segment.is_quiet) = (floor, true);
                let report = Report::Unavailable(UnavailableReason::Trimmed);
                output.report(&mut self.bookmark, segment, report);
                self.tasks.push(Task::EndAtUntil(id));
                let kept = loss.kept_links.into_iter().rev();
                self.tasks.extend(kept.map(|link| Task::Link(segment.child(link))));
                return self.open.reschedule(id);
            }
            ErrorKind::Trimmed { .. } => UnavailableReason::Trimmed,
            _ => UnavailableReason::Corrupt,
        };
        self.end(id, Report::Unavailable(reason), output);
    }

    fn give_up(&mut self, id: StreamId, output: &mut Output) {
        self.mark_quiet(id, output);
        match self.set_awaited(id, None) {
            Some(waiter) => self.release(waiter),
            None => self.remove(id, false),
        }
    }

    fn release(&mut self, waiter: Waiter) {
        self.open.set_awaits(waiter.stream, None);
        self.open.reschedule(waiter.stream);
        self.tasks.push(Task::Deliver(waiter.stream));
    }

    fn mark_quiet(&mut self, id: StreamId, output: &mut Output) {
        let Some(segment) = self.open.segment_mut(id).filter(|it| !it.is_quiet) else { return };
        segment.is_quiet = true;
        let reason = match segment.next() {
            0 => UnavailableReason::NotFound,
            _ => UnavailableReason::Stalled,
        };
        output.report(&mut self.bookmark, segment, Report::Unavailable(reason));
    }

    /// Remembers what the segment delivered, so that a later link goes on from there.
    fn remove(&mut self, id: StreamId, is_closed: bool) {
        let Some(open) = self.open.remove(id) else { return };
        // A JOIN's `until` can end a segment that is itself waiting at a JOIN.
        if let Some(child) = open.segment.awaits {
            self.set_awaited(child, None);
        }
        self.delivered.insert(id, open.segment.delivered);
        if let Some(forgotten) = self.format1.as_mut().and_then(|it| it.note_left(id, is_closed)) {
            self.delivered.remove(&forgotten);
        }
        self.left.push(*open);
    }
}
