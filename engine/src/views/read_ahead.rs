//! Decides what to read for a merge, within an allowance of memory, and hands it what was found.
//!
//! Each read of the store costs a change of thread, and on PostgreSQL a round trip. So one read serves
//! every segment that runs low, and the links that their opener is about to open.

use anabranch_types::{Body, Name, Offset, StreamId};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::ahead::{Ahead, Then};
use super::merge::Merge;
use super::open::Open;
use super::reads::{Found, Reads, Wanted};
use crate::clock::Stamp;
use crate::schema::chunk::CHUNK_BYTES;
use crate::schema::{Address, Delivered, Segment, UNBORN};
use crate::state::{Subject, Watch};

/// What one read fetches, shared among the open streams.
const READ_BYTES: usize = 512 << 10;
/// In a wide view, less than this for each stream would make the cost of a read exceed that of its records.
const LEAST_STREAM_BYTES: usize = 16 << 10;
/// A replay reads on in a stream until it has this many reads of it at hand. With fewer, the merge
/// often runs out while a read waits for the disk.
const READS_AHEAD: usize = 6;
/// How many links one read looks ahead to.
const UPCOMING_LINKS: usize = 256;
/// A read holds a head and a request for each of its streams, which the allowance does not count.
const STREAMS_PER_READ: usize = 1_024;

pub struct ReadAhead {
    namespace: Name,
    /// A stream is watched from before it is read, so that no append to it is missed.
    watch: Watch,
    /// A stream that was deleted and its successor have one subject.
    watched: HashMap<Subject, SmallVec<[StreamId; 1]>>,
    /// The streams that have been appended to since the last reads were planned.
    touched: HashSet<StreamId>,
    /// Records of streams that are not open, by the offset of the first. They are for a link to come.
    spare: HashMap<(StreamId, Offset), Ahead>,
    spare_bytes: usize,
    /// How many items the merge had given when it last had to give up records.
    cut_back_at: Option<u64>,
}

impl ReadAhead {
    pub fn new(namespace: &Name, watch: Watch) -> ReadAhead {
        let (watched, touched, spare, spare_bytes, cut_back_at) = Default::default();
        let namespace = namespace.clone();
        ReadAhead { namespace, watch, watched, touched, spare, spare_bytes, cut_back_at }
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// The allowance with which a merge decodes no chunk twice.
    pub fn wanted_bytes(merge: &Merge) -> usize {
        let upcoming = if merge.is_unlinked() { 0 } else { UPCOMING_LINKS / 2 };
        8 * READ_BYTES + (merge.open.len() + upcoming) * 2 * CHUNK_BYTES
    }

    /// How much it and the merge hold of records that have not been delivered.
    pub fn bytes(&self, merge: &Merge) -> usize {
        self.spare_bytes + merge.open.bytes_ahead()
    }

    /// Tells the merge which of its streams have been appended to.
    pub fn take_news(&mut self, merge: &mut Merge) {
        for subject in self.watch.take_touched() {
            for id in self.watched.get(&subject).into_iter().flatten() {
                self.touched.insert(*id);
                if merge.open.get(*id).is_some_and(|it| matches!(it.ahead.then, Then::Nothing)) {
                    merge.open.change_ahead(*id, |ahead| ahead.then = Then::default());
                }
            }
        }
    }

    /// Stops watching the segments that have left the view, and keeps their records for a later link.
    pub fn take_left(&mut self, merge: &mut Merge) {
        while let Some(Open { segment, ahead, .. }) = merge.left.pop() {
            let subject = self.subject(&segment);
            if merge.open.get(segment.id).is_none()
                && let Some(ids) = self.watched.get_mut(&subject)
            {
                ids.retain(|id| *id != segment.id);
                if ids.is_empty() {
                    self.watched.remove(&subject);
                    self.watch.remove(subject);
                }
            }
            if !ahead.records().is_empty() {
                self.keep_spare((segment.id, segment.next()), ahead, Stamp::default());
            }
        }
    }

    /// An idle merge may stay so for days, and holds only what it must.
    pub fn drop_spare(&mut self) {
        (self.spare, self.spare_bytes) = Default::default();
    }

    /// Gives up the records that a merge holds beyond its allowance. The streams that opened first were
    /// read with larger shares, and the allowance shrinks when other merges begin.
    pub fn cut_back(&mut self, merge: &mut Merge, allowance: usize) {
        // A merge keeps what it needs for its next item, or it might never come to that.
        if merge.open.bytes_ahead() <= allowance || self.cut_back_at == Some(merge.count()) {
            return;
        }
        self.cut_back_at = Some(merge.count());
        let most_bytes = most_of_a_read(allowance / merge.open.len().max(1));
        let over = merge.open.iter().filter(|open| open.ahead.bytes() > most_bytes);
        for id in Vec::from_iter(over.map(|open| open.segment.id)) {
            merge.open.change_ahead(id, |ahead| ahead.cut(most_bytes, false));
        }
    }

    /// Gives true if what the segment needs had been read before it opened.
    pub fn use_spare(&mut self, merge: &mut Merge, needed: StreamId) -> bool {
        let unread = merge.open.get(needed).map(|open| (needed, unread_from(open)));
        let Some(spare) = unread.and_then(|unread| self.spare.remove(&unread)) else {
            return false;
        };
        self.spare_bytes -= weight(&spare);
        merge.open.change_ahead(needed, |ahead| ahead.extend(spare));
        true
    }

    /// Plans reads for all segments that run low, and for the one that is `needed` at once, if any.
    /// No other reads may be under way.
    pub fn plan(
        &mut self,
        merge: &mut Merge,
        needed: Option<StreamId>,
        allowance: usize,
    ) -> Option<Reads> {
        self.touched.clear();
        let needed = needed.and_then(|id| merge.open.get(id));
        // A link that finds nothing spare shows that what is there was for links that were skipped.
        let has_missed = needed.is_some_and(|open| open.segment.is_unread);
        if self.spare_bytes > if has_missed { allowance / 4 } else { allowance } {
            self.drop_spare();
        }
        let upcoming = needed.map(|it| self.upcoming(merge, &it.segment)).unwrap_or_default();
        let is_large = needed.is_some_and(|open| matches!(open.ahead.then, Then::Large(_)));
        let takes_large = is_large || self.bytes(merge) < allowance / 2;
        let needed = needed.map(|open| open.segment.id);

        let streams = merge.open.len() + upcoming.len();
        let share = allowance / streams.max(1);
        let most_bytes = most_of_a_read(share);
        let bytes = (READ_BYTES / streams.max(1)).max(LEAST_STREAM_BYTES).min(most_bytes / 2);
        merge.open.low_bytes = (share - most_bytes).min(READS_AHEAD * bytes);

        let low = merge
            .open
            .take_running_low(STREAMS_PER_READ)
            .into_iter()
            .filter(|id| Some(*id) != needed);
        let mut wanted = upcoming;
        for open in needed.into_iter().chain(low).filter_map(|id| merge.open.get(id)) {
            let Segment { id, ref place, .. } = open.segment;
            let is_unwatched = self.start_watching(&open.segment) || id == UNBORN;
            wanted.push(Wanted {
                address: Address::new(&self.namespace, place.stream.clone()),
                id,
                from: unread_from(open),
                takes_large: takes_large && Some(id) == needed,
                is_unwatched,
                is_upcoming: false,
            });
        }
        (!wanted.is_empty()).then_some(Reads {
            root: merge.bookmark.root,
            wanted,
            bytes,
            most_bytes,
        })
    }

    /// `watermark` is from before the reads began.
    pub fn apply(&mut self, merge: &mut Merge, found: Found, watermark: Stamp) {
        for (wanted, head, mut further) in found.0 {
            let Wanted { mut id, from, is_upcoming, .. } = wanted;
            if is_upcoming {
                self.keep_spare((id, from), further, watermark);
                continue;
            }
            if merge.open.get(id).is_none_or(|open| unread_from(open) != from) {
                continue;
            }
            // The merge went on while the read was under way. It may have taken the news of an
            // append that the read came too early for, or have left the stream and opened it anew.
            let is_watched = |open: &Open| self.is_watching(&open.segment);
            if matches!(further.then, Then::Nothing)
                && (self.touched.contains(&id) || !merge.open.get(id).is_some_and(is_watched))
            {
                further.then = Then::default();
            }
            if let Some(head) = head.filter(|_| id == UNBORN) {
                id = head.id;
                self.name_root(merge, id);
            }
            merge.open.change_ahead(id, |ahead| ahead.extend(further));
        }
    }

    /// The links at hand in the opener of a segment that has just opened.
    fn upcoming(&self, merge: &Merge, opened: &Segment) -> Vec<Wanted> {
        let opener = opened.trail.last().filter(|_| opened.is_unread);
        let records = opener.and_then(|id| merge.open.get(*id)).map(|open| open.ahead.records());
        let links = records.into_iter().flatten().filter_map(|logged| logged.link());
        let mut seen = HashSet::default();
        let wanted = links.take(UPCOMING_LINKS).filter_map(|link| {
            let from =
                Delivered::continued_from(merge.delivered.get(&link.id), link.terms.from).end;
            let is_read =
                merge.open.get(link.id).is_some() || self.spare.contains_key(&(link.id, from));
            (!is_read && seen.insert(link.id)).then(|| Wanted {
                address: Address::new(&self.namespace, link.stream),
                id: link.id,
                from,
                takes_large: false,
                is_unwatched: true,
                is_upcoming: true,
            })
        });
        wanted.collect()
    }

    /// Nobody watches the stream, so all that is known of its end is that it came after `watermark`.
    fn keep_spare(&mut self, unread: (StreamId, Offset), mut spare: Ahead, watermark: Stamp) {
        let last = spare.records().back().and_then(|logged| logged.structure());
        match spare.then {
            Then::Nothing if matches!(last, Some(Body::Close(_))) => {}
            Then::Nothing => spare.then = Then::Unread(watermark),
            Then::Unread(_) | Then::Large(_) => {}
            Then::Closed(..) | Then::Lost(_) => return,
        }
        self.spare_bytes += weight(&spare);
        self.spare_bytes -= self.spare.insert(unread, spare).as_ref().map_or(0, weight);
    }

    /// A root has its id only once it exists.
    fn name_root(&mut self, merge: &mut Merge, id: StreamId) {
        let Some(unborn) = merge.open.remove(UNBORN) else { return };
        let root = Segment { id, ..unborn.segment };
        self.watched.clear();
        self.start_watching(&root);
        merge.bookmark.root = id;
        merge.open.insert(root);
    }

    /// Gives false if the segment is being watched already.
    fn start_watching(&mut self, segment: &Segment) -> bool {
        let subject = self.subject(segment);
        let ids = self.watched.entry(subject).or_default();
        let is_new = !ids.contains(&segment.id);
        if is_new {
            ids.push(segment.id);
            self.watch.add(subject);
        }
        is_new
    }

    fn is_watching(&self, segment: &Segment) -> bool {
        self.watched.get(&self.subject(segment)).is_some_and(|ids| ids.contains(&segment.id))
    }

    fn subject(&self, segment: &Segment) -> Subject {
        Subject::stream(&self.namespace, &segment.place.stream)
    }
}

/// How much a stream keeps of one read. The rest of its share is for what it still holds by then.
fn most_of_a_read(share: usize) -> usize {
    share - share / 4
}

fn unread_from(open: &Open) -> Offset {
    open.segment.next().saturating_add(open.ahead.records().len() as u64)
}

fn weight(spare: &Ahead) -> usize {
    size_of::<Ahead>() + spare.bytes()
}
