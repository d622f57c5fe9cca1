//! The open segments of a merge, with the indexes that keep each step independent of their number.

use std::collections::BTreeMap;

use anabranch_types::{ErrorKind, JobId, Name, StreamId};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::ahead::{Ahead, Then};
use super::timeline::{Event, Timeline};
use crate::clock::Stamp;
use crate::schema::{Logged, Segment};

pub struct Open {
    pub segment: Segment,
    pub ahead: Ahead,
    /// Segments are numbered in the order they opened.
    number: u64,
    is_listed_as_low: bool,
}

/// The next thing that happens in a view.
pub enum Next {
    /// A segment's record, its end, or a read that must come first.
    Record(Event),
    /// The end of a segment's patience.
    Deadline(Event),
}

/// Which of the linked streams that have been trimmed or deleted count as silent instead. That is what
/// they were to a follower who had yet to come to the records that have gone.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SilentLosses {
    #[default]
    None,
    OfStreamsRead,
    All,
}

#[derive(Default)]
pub struct OpenSegments {
    by_id: HashMap<StreamId, Box<Open>>,
    by_number: BTreeMap<u64, StreamId>,
    next_number: u64,
    /// The segments that a JOIN may mean, by their opener and their name.
    joinable: HashMap<(StreamId, Name), SmallVec<[StreamId; 1]>>,
    /// For each stream, how many open segments below it are never given up on.
    endless_below: HashMap<StreamId, u32>,
    /// For each segment of a job's stream that is at a JOIN, by the job and the segment's number, the
    /// stream that it awaits.
    joins_of_jobs: BTreeMap<(JobId, u64), StreamId>,
    records: Timeline,
    deadlines: Timeline,
    /// No segment is abandoned before this, which spares a full view a search at every link.
    first_abandoned: Stamp,
    has_root: bool,
    /// Format 1's order gave up on a stream that waited for a job.
    pub ignores_endless_below: bool,
    silent_losses: SilentLosses,

    /// A segment with no more than this at hand is listed as running low.
    pub low_bytes: usize,
    running_low: Vec<StreamId>,
    bytes_ahead: usize,
}

impl OpenSegments {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn linked(&self) -> usize {
        self.len() - usize::from(self.has_root)
    }

    #[inline]
    pub fn get(&self, id: StreamId) -> Option<&Open> {
        self.by_id.get(&id).map(|open| &**open)
    }

    /// If the change can make one of the segment's events earlier, [`Self::reschedule`] must follow.
    #[inline]
    pub fn segment_mut(&mut self, id: StreamId) -> Option<&mut Segment> {
        self.by_id.get_mut(&id).map(|open| &mut open.segment)
    }

    /// In the order they opened.
    pub fn iter(&self) -> impl Iterator<Item = &Open> {
        self.by_number.values().filter_map(|id| self.get(*id))
    }

    pub fn insert(&mut self, segment: Segment) {
        let (id, number, awaits) = (segment.id, self.next_number, segment.awaits);
        self.next_number += 1;
        self.has_root |= segment.is_root();
        if segment.is_never_given_up() {
            segment
                .trail
                .iter()
                .for_each(|above| *self.endless_below.entry(*above).or_default() += 1);
        }
        if let Some(key) = link_of(&segment).filter(|_| segment.is_joinable) {
            self.joinable.entry(key).or_default().push(id);
        }
        let open = Open { segment, ahead: Ahead::default(), number, is_listed_as_low: true };
        self.by_id.insert(id, Box::new(open));
        self.by_number.insert(number, id);
        self.running_low.push(id);
        self.set_awaits(id, awaits);
        self.reschedule(id);
    }

    pub fn remove(&mut self, id: StreamId) -> Option<Box<Open>> {
        let open = self.by_id.remove(&id)?;
        let segment = &open.segment;
        self.by_number.remove(&open.number);
        self.bytes_ahead -= open.ahead.bytes();
        if let Some(job) = segment.place.stream.owner() {
            self.joins_of_jobs.remove(&(job, open.number));
        }
        if let Some(key) = link_of(segment)
            && let Some(ids) = self.joinable.get_mut(&key)
        {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.joinable.remove(&key);
            }
        }
        for above in segment.trail.iter().filter(|_| segment.is_never_given_up()) {
            match self.endless_below.get_mut(above) {
                Some(count @ 2..) => *count -= 1,
                _ => {
                    self.endless_below.remove(above);
                    self.reschedule(*above);
                }
            }
        }
        if segment.is_root() {
            self.has_root = false;
            self.reschedule_all();
        }
        Some(open)
    }

    /// Gives a link's name to its target, and takes it from the earlier links of the same opener.
    pub fn pass_name_to(&mut self, link: &Segment) {
        let Some(key) = link_of(link) else { return };
        let mut ids = self.joinable.remove(&key).unwrap_or_default();
        ids.retain(|id| *id != link.id);
        ids.push(link.id);
        ids.retain(|id| {
            let Some(other) = self.segment_mut(*id) else { return false };
            if other.shares_link_with(link) {
                other.is_joinable = other.id == link.id;
            }
            other.is_joinable && link_of(other).as_ref() == Some(&key)
        });
        if !ids.is_empty() {
            self.joinable.insert(key, ids);
        }
    }

    /// The open segment that a JOIN of this name in `opener` belongs to.
    pub fn joined_by(&self, opener: &Segment, name: &Name) -> Option<StreamId> {
        let named = self.joinable.get(&(opener.id, name.clone()))?;
        let own =
            named.iter().filter_map(|id| self.get(*id)).filter(|it| opener.opened(&it.segment));
        own.min_by_key(|open| open.number).map(|open| open.segment.id)
    }

    /// Notes which stream a segment's JOIN waits for, or that the wait is over.
    pub fn set_awaits(&mut self, id: StreamId, child: Option<StreamId>) {
        let Some(open) = self.by_id.get_mut(&id) else { return };
        open.segment.awaits = child;
        let Some(job) = open.segment.place.stream.owner() else { return };
        match child {
            Some(child) => self.joins_of_jobs.insert((job, open.number), child),
            None => self.joins_of_jobs.remove(&(job, open.number)),
        };
    }

    /// The stream that is awaited by the first of a job's streams that is at a JOIN.
    pub fn awaited_by(&self, job: JobId) -> Option<StreamId> {
        let (_, child) = self.joins_of_jobs.range((job, 0)..=(job, u64::MAX)).next()?;
        // Only in a damaged state does the child not know of the JOIN, which then could never end.
        self.get(*child)?.segment.awaited.map(|_| *child)
    }

    /// Notes that a segment moved at `stamp`, and with it those that led to it.
    #[inline]
    pub fn touch(&mut self, id: StreamId, stamp: Stamp) {
        let Some(segment) = self.segment_mut(id) else { return };
        segment.active = segment.active.max(stamp);
        for above in SmallVec::<[StreamId; 8]>::from_slice(&segment.trail) {
            if let Some(above) = self.segment_mut(above) {
                above.active = above.active.max(stamp);
            }
        }
    }

    /// The oldest segment, other than `spared`, that has been given up on or is silent past its patience.
    pub fn oldest_abandoned(&mut self, now: Stamp, spared: Option<StreamId>) -> Option<StreamId> {
        if now < self.first_abandoned {
            return None;
        }
        let mut first = Stamp(u64::MAX);
        for Open { segment, .. } in self.iter() {
            let Some(stamp) = self.droppable_at(segment) else { continue };
            if stamp <= now && Some(segment.id) != spared {
                return Some(segment.id);
            }
            first = first.min(stamp);
        }
        self.first_abandoned = first;
        None
    }

    /// At one stamp, records come before deadlines, and a later segment's deadline comes first.
    #[inline]
    pub fn next(&mut self) -> Option<Next> {
        let (mut records, mut deadlines) =
            (std::mem::take(&mut self.records), std::mem::take(&mut self.deadlines));
        let numbered = |id, number| self.get(id).filter(|open| open.number == number);
        let record = records.first_before(None, |it| self.record_at(numbered(it.stream, it.rank)?));
        let deadline = deadlines.first_before(record.map(|record| record.stamp), |it| {
            self.deadline(&numbered(it.stream, !it.rank)?.segment)
        });
        (self.records, self.deadlines) = (records, deadlines);
        deadline.map(Next::Deadline).or(record.map(Next::Record))
    }

    pub fn reschedule(&mut self, id: StreamId) {
        // Entries that have been outdated or doubled stay until they come to the top.
        if self.records.len().max(self.deadlines.len()) > 2 * self.len() + 64 {
            return self.reschedule_all();
        }
        let Some(open) = self.get(id) else { return };
        let (number, record) = (open.number, self.record_at(open));
        let (deadline, droppable) =
            (self.deadline(&open.segment), self.droppable_at(&open.segment));
        self.records.add(record, number, id);
        self.deadlines.add(deadline, !number, id);
        self.first_abandoned = self.first_abandoned.min(droppable.unwrap_or(self.first_abandoned));
    }

    pub fn reschedule_all(&mut self) {
        (self.records, self.deadlines) = Default::default();
        Vec::from_iter(self.by_number.values().copied())
            .into_iter()
            .for_each(|id| self.reschedule(id));
    }

    pub fn set_silent_losses(&mut self, losses: SilentLosses) {
        self.silent_losses = losses;
        self.reschedule_all();
    }

    #[inline]
    fn record_at(&self, Open { segment, ahead, .. }: &Open) -> Option<Stamp> {
        match (ahead.records().front(), &ahead.then) {
            _ if segment.awaits.is_some() => None,
            (Some(logged), _) => Some(logged.stamp),
            (None, Then::Unread(stamp) | Then::Large(stamp) | Then::Closed(stamp, _)) => {
                Some(*stamp)
            }
            (None, Then::Nothing) => None,
            (None, Then::Lost(loss)) => {
                let was_removed = *loss.error.kind() != ErrorKind::Corrupt && !segment.is_root();
                let is_silent = match self.silent_losses {
                    SilentLosses::None => false,
                    SilentLosses::OfStreamsRead => !segment.is_unread,
                    SilentLosses::All => true,
                };
                (!(was_removed && is_silent)).then(Stamp::default)
            }
        }
    }

    fn deadline(&self, segment: &Segment) -> Option<Stamp> {
        match segment.awaited {
            Some(_) => segment.join_deadline(),
            None => self.abandoned_at(segment).filter(|_| !self.has_root),
        }
    }

    fn abandoned_at(&self, segment: &Segment) -> Option<Stamp> {
        let waits_below =
            !self.ignores_endless_below && self.endless_below.contains_key(&segment.id);
        segment.silence_deadline().filter(|_| !waits_below)
    }

    /// From when a segment may be dropped to make room for another.
    fn droppable_at(&self, segment: &Segment) -> Option<Stamp> {
        let stamp = self.abandoned_at(segment)?;
        let is_droppable = !segment.is_root() && segment.awaited.is_none();
        is_droppable.then(|| if segment.is_quiet { Stamp::default() } else { stamp })
    }
}

/// The records that have been read for the segments.
impl OpenSegments {
    pub fn bytes_ahead(&self) -> usize {
        self.bytes_ahead
    }

    /// Takes a segment's next record, if that is at hand.
    #[inline]
    pub fn pop(&mut self, id: StreamId) -> Option<(&mut Open, Logged)> {
        let open = self.by_id.get_mut(&id)?;
        let logged = open.ahead.pop()?;
        self.bytes_ahead -= logged.size();
        if !open.is_listed_as_low && open.ahead.runs_low(self.low_bytes) {
            open.is_listed_as_low = true;
            self.running_low.push(id);
        }
        Some((open, logged))
    }

    pub fn change_ahead(&mut self, id: StreamId, change: impl FnOnce(&mut Ahead)) {
        let Some(before) = self.get(id).map(|open| self.record_at(open)) else { return };
        let Some(open) = self.by_id.get_mut(&id) else { return };
        self.bytes_ahead -= open.ahead.bytes();
        change(&mut open.ahead);
        self.bytes_ahead += open.ahead.bytes();
        open.segment.is_unread &= matches!(open.ahead.then, Then::Lost(_));
        if !open.is_listed_as_low && open.ahead.runs_low(0) {
            open.is_listed_as_low = true;
            self.running_low.push(id);
        }
        let number = open.number;
        let after = self.get(id).and_then(|open| self.record_at(open));
        self.records.add(after.filter(|_| before.is_none() || after < before), number, id);
    }

    /// The first of the segments that have come to run low, and have not been taken since.
    pub fn take_running_low(&mut self, most: usize) -> Vec<StreamId> {
        let later = self.running_low.split_off(most.min(self.running_low.len()));
        let mut ids = std::mem::replace(&mut self.running_low, later);
        ids.retain(|id| {
            self.by_id.get_mut(id).is_some_and(|open| {
                std::mem::take(&mut open.is_listed_as_low) && open.ahead.runs_low(self.low_bytes)
            })
        });
        ids
    }
}

fn link_of(segment: &Segment) -> Option<(StreamId, Name)> {
    Some((*segment.trail.last()?, segment.name()?.clone()))
}
