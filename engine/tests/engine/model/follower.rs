//! One follower of a [`Log`]. It looks at every open stream for every item.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use anabranch_types::*;

use super::log::{Id, Log, Stamp, Stored};
use super::shown::{Shown, What};

const JOIN_PATIENCE: Duration = Duration::from_mins(1);
const END_PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ViewLimits {
    pub max_depth: u32,
    pub max_open: u32,
}

pub const DEFAULT_LIMITS: ViewLimits = ViewLimits { max_depth: 32, max_open: 10_000 };

/// The root, or the part of a stream that one link brings into the view.
#[derive(Clone)]
struct Segment {
    stream: Id,
    place: Place,
    /// The streams that led here, root first.
    trail: Vec<Id>,
    /// The unbroken range that the view has delivered. It ends at the next record.
    delivered: Range<Offset>,
    patience: Option<Duration>,
    /// When this segment, or one below it, last moved.
    active: Stamp,
    /// The stream that its next record, a JOIN, waits for.
    awaits: Option<Id>,
    /// Its next record has had its turn, and comes before anything else.
    is_overdue: bool,
    /// This is false once a later OPEN has taken its name.
    is_joinable: bool,
    /// It has been reported UNAVAILABLE, and is still watched.
    is_quiet: bool,
    /// The newest link that was skipped because this one was open.
    heir: Option<Box<Segment>>,
}

impl Segment {
    fn new(stream: Id, place: Place, trail: Vec<Id>, from: Offset) -> Segment {
        Segment {
            stream,
            place,
            trail,
            delivered: from..from,
            patience: None,
            active: Stamp::ZERO,
            awaits: None,
            is_overdue: false,
            is_joinable: true,
            is_quiet: false,
            heir: None,
        }
    }

    fn next(&self) -> Offset {
        self.delivered.end
    }

    fn is_root(&self) -> bool {
        self.trail.is_empty()
    }

    fn is_endless(&self) -> bool {
        self.patience == Some(Duration::ZERO)
    }

    fn is_link_of(&self, opener: &Segment, name: &Name) -> bool {
        self.trail.split_last() == Some((&opener.stream, &opener.trail))
            && self.place.path.last() == Some(name)
    }

    fn silent_until(&self, default: Duration) -> Option<Stamp> {
        (!self.is_endless()).then(|| self.active + self.patience.unwrap_or(default))
    }
}

/// What can happen to a segment. At one stamp, these come in the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Overdue,
    Lost,
    Record,
    Deadline,
}

/// One follower. The log may grow, and lose records, between its steps.
#[derive(Clone)]
pub struct Follower {
    pub limits: ViewLimits,
    /// The items that it has come to, and that nobody has taken yet.
    pub items: VecDeque<Shown>,
    /// The root's next record is gone, which ends a follow with an error.
    pub has_failed: bool,
    now: Stamp,
    /// In the order they opened.
    open: Vec<Segment>,
    /// What has been delivered of the streams that have left the view.
    left: BTreeMap<Id, Range<Offset>>,
}

/// All that a new follower of `root` is given up to `watermark`.
pub fn replay(log: &Log, root: &StreamRef, limits: ViewLimits, watermark: Stamp) -> Vec<Shown> {
    Follower::new(log, root, limits).take(log, watermark, usize::MAX)
}

impl Follower {
    /// Begins at the oldest record, after the links that outlived theirs.
    pub fn new(log: &Log, root: &StreamRef, limits: ViewLimits) -> Follower {
        let (id, place) = (log.ids[root], Place { stream: root.clone(), path: Vec::new() });
        let open = vec![Segment::new(id, place, Vec::new(), log.streams[id].floor)];
        let (items, has_failed, now, left) = Default::default();
        let mut follower = Follower { limits, items, has_failed, now, open, left };
        follower.link_kept(log, id, 0..log.streams[id].floor);
        follower
    }

    pub fn is_finished(&self) -> bool {
        self.open.is_empty() && self.items.is_empty()
    }

    /// The offset of the next record in a stream that is in the view.
    pub fn next_in(&self, log: &Log, name: &StreamRef) -> Option<Offset> {
        self.open.iter().find(|it| Some(&it.stream) == log.ids.get(name)).map(Segment::next)
    }

    /// This follower as it would be if a stream had not begun its wait at a JOIN, if it is in one.
    pub fn before_wait_in(&self, log: &Log, name: &StreamRef) -> Option<Follower> {
        let mut follower = self.clone();
        let segment = follower.open.iter_mut().find(|it| Some(&it.stream) == log.ids.get(name))?;
        segment.awaits.take().map(|_| follower)
    }

    /// Gives the next `most` items, or all that come up to `watermark` if those are fewer.
    pub fn take(&mut self, log: &Log, watermark: Stamp, most: usize) -> Vec<Shown> {
        while self.items.len() < most && self.step(log, watermark) {}
        self.items.drain(..most.min(self.items.len())).collect()
    }

    /// Takes the earliest turn of any open segment. Gives false if none comes up to `watermark`.
    pub fn step(&mut self, log: &Log, watermark: Stamp) -> bool {
        let earliest = self.earliest_turn(log).filter(|(stamp, ..)| *stamp <= watermark);
        let Some((stamp, turn, id)) = earliest.filter(|_| !self.has_failed) else { return false };
        self.now = self.now.max(stamp);
        match turn {
            Turn::Overdue => self.deliver(log, id),
            Turn::Lost => self.lose(log, id),
            Turn::Record => self.come_to_record(log, id),
            Turn::Deadline => self.give_up(id),
        }
        true
    }

    /// Of two records with one stamp the older segment's comes first, and of two deadlines the newer's.
    fn earliest_turn(&self, log: &Log) -> Option<(Stamp, Turn, Id)> {
        let records = self.open.iter().filter(|it| it.awaits.is_none()).filter_map(|segment| {
            let stream = &log.streams[segment.stream];
            let (stamp, turn) = match stream.records.get(segment.next() as usize) {
                _ if stream.is_deleted || segment.next() < stream.floor => {
                    (Stamp::ZERO, Turn::Lost)
                }
                _ if segment.is_overdue => (Stamp::ZERO, Turn::Overdue),
                Some(record) => (record.stamp, Turn::Record),
                None => (stream.close()?.0, Turn::Record),
            };
            Some((stamp, turn, segment.stream))
        });
        let awaited: BTreeSet<_> = self.open.iter().filter_map(|segment| segment.awaits).collect();
        let has_root_closed = self.open.first().is_some_and(|first| !first.is_root());
        let abandoned_at = has_root_closed.then(|| self.abandoned_at());
        let deadlines = self.open.iter().rev().filter_map(|segment| {
            let stamp = match awaited.contains(&segment.stream) {
                true => segment.silent_until(JOIN_PATIENCE),
                false => abandoned_at.as_ref()?(segment),
            };
            Some((stamp?, Turn::Deadline, segment.stream))
        });
        records.chain(deadlines).min_by_key(|(stamp, turn, _)| (*stamp, *turn))
    }

    /// Says when a segment has been silent for too long. It never has while it waits at a JOIN, or
    /// while a link with endless patience, such as a job's, is open below it.
    fn abandoned_at(&self) -> impl Fn(&Segment) -> Option<Stamp> + use<> {
        let endless = self.open.iter().filter(|segment| segment.is_endless());
        let above_endless: BTreeSet<_> = endless.flat_map(|it| it.trail.iter().copied()).collect();
        move |segment| {
            let waits = segment.awaits.is_some() || above_endless.contains(&segment.stream);
            let default = if segment.next() == 0 { JOIN_PATIENCE } else { END_PATIENCE };
            segment.silent_until(default).filter(|_| !waits)
        }
    }

    fn come_to_record(&mut self, log: &Log, id: Id) {
        let (stream, segment) = (&log.streams[id], self.segment(id).clone());
        let Some(record) = stream.records.get(segment.next() as usize) else {
            let outcome = stream.close().map(|(_, outcome)| outcome.clone());
            return self.end(id, Report::Done { until: segment.next(), outcome });
        };
        if let Body::Join(join) = &record.body
            && let Some(child) =
                self.open.iter().find(|it| it.is_joinable && it.is_link_of(&segment, &join.name))
        {
            let child = child.stream;
            self.segment(id).awaits = Some(child);
            // The wait counts from when the JOIN was written, so JOINs of one batch wait together.
            self.touch(child, record.stamp);
            return self.end_at_until(log, child);
        }
        self.deliver(log, id);
    }

    fn deliver(&mut self, log: &Log, id: Id) {
        let segment = self.segment(id);
        segment.is_overdue = std::mem::take(&mut segment.is_quiet);
        if segment.is_overdue {
            return self.report(id, Report::Opened { resumed: true });
        }
        let (place, offset) = (segment.place.clone(), segment.next());
        segment.delivered.end += 1;
        let body = &log.streams[id].records[offset as usize].body;
        self.items.push_back(Shown { place, what: What::Record(offset, body.clone()) });
        self.touch(id, self.now);
        self.link(log, id, offset);
        match body {
            Body::Close(_) if self.segment(id).is_root() => drop(self.remove(id)),
            // Its next turn, which no other record comes before, ends it with its outcome.
            Body::Close(_) => {}
            _ => self.end_at_until(log, id),
        }
    }

    fn touch(&mut self, id: Id, stamp: Stamp) {
        for id in self.segment(id).trail.clone().into_iter().chain([id]) {
            if let Some(segment) = self.open.iter_mut().find(|segment| segment.stream == id) {
                segment.active = segment.active.max(stamp);
            }
        }
    }

    /// Opens or skips the link at this offset of an open stream, if it has one.
    fn link(&mut self, log: &Log, id: Id, offset: Offset) {
        let Stored { stamp, link: Some((target, link)), .. } =
            &log.streams[id].records[offset as usize]
        else {
            return;
        };
        let opener = self.segment(id).clone();
        let path = [&opener.place.path[..], std::slice::from_ref(&link.name)].concat();
        let (place, trail) =
            (Place { stream: link.stream.clone(), path }, [&opener.trail[..], &[id]].concat());
        let child = Segment {
            patience: link.patience,
            active: self.now.max(*stamp),
            ..Segment::new(*target, place, trail, link.from.unwrap_or(0))
        };
        for other in self.open.iter_mut().filter(|other| other.is_link_of(&opener, &link.name)) {
            other.is_joinable = other.stream == *target;
        }

        let linked = self.open.iter().filter(|segment| !segment.is_root()).count();
        let reason = if child.trail.len() > self.limits.max_depth as usize {
            SkipReason::Depth
        } else if child.trail.contains(target) {
            SkipReason::Cycle
        } else if let Some(twin) = self.open.iter_mut().find(|it| it.stream == *target) {
            if !twin.is_link_of(&opener, &link.name) {
                twin.heir = Some(Box::new(child.clone()));
            }
            SkipReason::Open
        } else if linked >= self.limits.max_open as usize && !self.make_room(id) {
            SkipReason::Limit
        } else {
            return self.open(child);
        };
        self.items
            .push_back(Shown { place: child.place, what: What::Report(Report::Skipped(reason)) });
    }

    /// Takes the links among some trimmed offsets that were kept. A view does not begin with a link
    /// whose target has been deleted since.
    fn link_kept(&mut self, log: &Log, id: Id, trimmed: Range<Offset>) {
        let stream = &log.streams[id];
        for offset in stream.kept.iter().filter(|offset| trimmed.contains(offset)) {
            let is_deleted = log.streams[stream.target_at(*offset).unwrap()].is_deleted;
            if !(is_deleted && self.segment(id).is_root()) {
                self.link(log, id, *offset);
            }
        }
    }

    /// Drops the oldest segment that has been given up on, or is silent past its patience.
    fn make_room(&mut self, opener: Id) -> bool {
        let abandoned_at = self.abandoned_at();
        let can_go = |segment: &&Segment| {
            !segment.is_root()
                && segment.stream != opener
                && abandoned_at(segment).is_some_and(|stamp| segment.is_quiet || stamp <= self.now)
                && self.waiter(segment.stream).is_none()
        };
        let Some(id) = self.open.iter().find(can_go).map(|it| it.stream) else { return false };
        self.give_up(id);
        true
    }

    /// A link into what the view has delivered of its stream goes on from the end of that.
    fn open(&mut self, mut segment: Segment) {
        let (id, from) = (segment.stream, segment.next());
        if let Some(earlier) = self.left.remove(&id).filter(|it| it.start <= from && from <= it.end)
        {
            segment.delivered = earlier;
        }
        segment.active = segment.active.max(self.now);
        self.open.push(segment);
        self.report(id, Report::Opened { resumed: false });
    }

    fn end_at_until(&mut self, log: &Log, id: Id) {
        let Some(waiter) = self.waiter(id) else { return };
        let record = &log.streams[waiter.stream].records[waiter.next() as usize];
        let next = self.segment(id).next();
        if matches!(record.body, Body::Join(Join { until: Some(until), .. }) if next >= until) {
            self.end(id, Report::Done { until: next, outcome: None });
        }
    }

    /// The segments that this one left open go on.
    fn end(&mut self, id: Id, report: Report) {
        let has_closed = matches!(report, Report::Done { outcome: Some(_), .. });
        if !self.segment(id).is_root() {
            self.report(id, report);
        }
        if let Some(heir) = self.remove(id).heir.filter(|_| !has_closed) {
            self.open(*heir);
        }
        self.release_waiter(id);
    }

    /// A deleted stream leaves the view. A trimmed one goes on at its floor, after its kept links.
    fn lose(&mut self, log: &Log, id: Id) {
        let (stream, segment) = (&log.streams[id], self.segment(id));
        if segment.is_root() {
            self.has_failed = true;
        } else if stream.is_deleted {
            self.end(id, Report::Unavailable(UnavailableReason::Deleted));
        } else {
            let missed = segment.next()..stream.floor;
            (segment.delivered.end, segment.is_quiet, segment.is_overdue) =
                (missed.end, true, false);
            self.report(id, Report::Unavailable(UnavailableReason::Trimmed));
            self.link_kept(log, id, missed);
            self.end_at_until(log, id);
        }
    }

    /// A stream that a JOIN gives up on stays in the view, in case it writes again.
    fn give_up(&mut self, id: Id) {
        let segment = self.segment(id);
        if !std::mem::replace(&mut segment.is_quiet, true) {
            let has_written = segment.next() > 0;
            let reason =
                if has_written { UnavailableReason::Stalled } else { UnavailableReason::NotFound };
            self.report(id, Report::Unavailable(reason));
        }
        if !self.release_waiter(id) {
            self.remove(id);
        }
    }

    /// Gives false if no JOIN waits for the stream.
    fn release_waiter(&mut self, id: Id) -> bool {
        let Some(waiter) = self.waiter(id).map(|waiter| waiter.stream) else { return false };
        let waiter = self.segment(waiter);
        (waiter.awaits, waiter.is_overdue) = (None, true);
        true
    }

    fn remove(&mut self, id: Id) -> Segment {
        let segment = self.open.remove(self.open.iter().position(|it| it.stream == id).unwrap());
        self.left.insert(id, segment.delivered.clone());
        segment
    }

    fn report(&mut self, id: Id, report: Report) {
        let place = self.segment(id).place.clone();
        self.items.push_back(Shown { place, what: What::Report(report) });
    }

    fn waiter(&self, id: Id) -> Option<&Segment> {
        self.open.iter().find(|segment| segment.awaits == Some(id))
    }

    fn segment(&mut self, id: Id) -> &mut Segment {
        self.open.iter_mut().find(|segment| segment.stream == id).unwrap()
    }
}
