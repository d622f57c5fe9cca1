//! Holds rows to each other as they go by, with a few words of memory for each stream and job.
//!
//! It leans on the order of the keys' tags: the heads of jobs come before any index of jobs,
//! consumers before the other heads, all heads before jobs, links, pins and the feed's index, jobs
//! before queues and chunks, and links before backlinks and chunks.

use std::ops::Range;

use anabranch_types::{Ancestor, JobId, Name, Offset, Result, StreamId, StreamRef};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::by_id::ById;
use super::contents::{Contents, Landmark};
use super::journals::{EndOf, JournalTally};
use super::row::{Row, hash};
use super::screened::Screened;
use crate::jobs::index;
use crate::maintenance::agenda::Pending;
use crate::schema::codec::{self, CHECKSUM_BYTES};
use crate::schema::keys;
use crate::schema::kinds::Kind;
use crate::schema::{
    Address, Chore, Consumer, FeedConsumer, ForkNode, Group, Head, IndexRow, Job, Minute, Phase,
    Pin, PushQueue, Queue, QueueName, Reference, Removed, RunBlock, RunListName, Schedule,
    ScheduleName, SweepId, block_of,
};

#[derive(Default)]
pub struct Tally {
    streams: ById<Stream>,
    /// A job has an entry from the moment that the head of its stream is seen.
    jobs: ById<Account>,
    /// The work that heads count on, for those that count on any.
    pending: HashMap<StreamId, Pending>,
    /// The hashes of the keys of the heads that a consumer follows.
    followed: HashSet<u64>,
    /// The hashes of the keys that say which job is the first in a line.
    lines: HashSet<u64>,
    /// The queues that jobs need and that have not been seen: the id, and the hash of the key.
    missing_queues: HashSet<(u64, u64)>,
    /// The backlinks that links call for and that have not been seen, by their target and their parent.
    missing_backlinks: HashMap<(u64, u64), Offset>,
    /// The child streams of jobs that know of no consumer, by the hash of their head's key.
    unfollowed_children: HashMap<u64, StreamId>,
    /// A successor has the record of the first job that it stands for, which names only that one.
    successors: HashMap<u64, JobId>,
    journals: JournalTally,
    screened: Screened,
}

struct Stream {
    /// The retained records that no chunk has held so far.
    unseen: Range<Offset>,
    /// The first of the retained records that the feed's index has not listed so far.
    unindexed: Offset,
    has_consumers: bool,
    /// The row of each retained link or job record adds a hash, and the record takes it off.
    link_balance: u64,
}

/// What a job's row calls for, against what has been found.
struct Account {
    /// The job's row adds a hash for its head, for each of its index rows and for each failure that
    /// it points at. Each of those takes its own hash off, so a sound job ends at zero.
    balance: u64,
    /// The hash of the place where the job's record must be, and 0 once it has been found there.
    record: u64,
    /// The row points at no failure before this offset.
    first_failure: Offset,
}

impl Tally {
    /// Takes any row but a chunk.
    pub fn add_row(&mut self, kind: Kind, key: &Bytes, stored: &[u8]) {
        let encoded = &stored[..stored.len().saturating_sub(CHECKSUM_BYTES)];
        if let Err(error) = self.decode_and_add(kind, key, encoded) {
            self.screened.undecodable.push((Bytes::copy_from_slice(key), error));
        }
    }

    fn decode_and_add(&mut self, kind: Kind, key: &[u8], encoded: &[u8]) -> Result<()> {
        let (row, agenda) = (Row { key, encoded }, &mut self.screened.agenda);
        let id = keys::first_number(key);
        match kind {
            Kind::Head => {
                let address = keys::address_of_head(key);
                let address = address.ok_or_else(|| codec::damaged(key, "has no stream's name"))?;
                self.add_head(key, &address, &row.value()?);
            }
            Kind::Job => match row.value::<Job>()? {
                job if job.id.0 == id => self.add_job(&job),
                _ => return Err(codec::damaged(key, "is the row of another job")),
            },
            Kind::JobIndex => self.take_off(row.value()?, hash(key)),
            Kind::FirstInLine => {
                self.take_off(row.value()?, hash(key));
                self.lines.insert(hash(key));
            }
            Kind::Chore => match row.value()? {
                Chore::ExpireJob(job) => self.take_off(job, hash(key)),
                Chore::Wake(pass) => self.journals.add_pass(key, pass)?,
                Chore::TimeOut(job, wait) => self.journals.add_deadline(key, job, &wait),
                chore => agenda.note_chore(&chore),
            },
            Kind::Journal(part) => self.journals.add_row(part, row, end_of(&mut self.streams))?,
            Kind::Watch => self.journals.add_watch(row)?,
            Kind::Queue => _ = self.missing_queues.remove(&(row.value::<Queue>()?.id.0, hash(key))),
            Kind::Consumer => {
                let root = Address::new(&keys::namespace_of(key)?, row.value::<Consumer>()?.root);
                let head = hash(keys::head(&root));
                match (root.stream.job(), self.unfollowed_children.get(&head)) {
                    (Some(job), _) => self.check_has_consumers(job.0),
                    (None, Some(child)) => self.screened.suspects.add(child.0),
                    (None, None) => _ = self.followed.insert(head),
                }
            }
            Kind::Reference => self.add_reference(id, keys::second_number(key), &row.value()?),
            Kind::Backlink => {
                let (link, newest) = ((id, keys::last_number(key)), row.value::<Offset>()?);
                if self.missing_backlinks.get(&link).is_some_and(|needed| *needed <= newest) {
                    self.missing_backlinks.remove(&link);
                }
            }
            Kind::Pin => row.value().map(|_: Pin| self.check_has_consumers(id))?,
            Kind::FeedIndex => self.add_index_row(row.value()?),
            Kind::RunIndex => self.add_run_block(key, &row.value()?),
            Kind::QueueMinute => _ = row.value::<Minute>()?,
            Kind::Removal => _ = row.value::<Removed>()?,
            Kind::FeedTidying => agenda.note_feed_tidying(keys::namespace_of(key)?, row.value()?),
            Kind::FeedConsumer => _ = row.value::<FeedConsumer>()?,
            Kind::AgeLimit => agenda.note_age_limit(keys::namespace_of(key)?, row.value()?),
            Kind::Visit => agenda.note_visit(SweepId(id), keys::last_number(key), &row.value()?),
            Kind::Sweep => agenda.note_sweep(SweepId(id), &row.value()?),
            // The audit of each queue looks these two up.
            Kind::DelayAlarm => _ = row.value::<QueueName>()?,
            Kind::Target => _ = row.value::<PushQueue>()?,
            // The audit goes over every schedule and every alarm of one.
            Kind::Schedule => match row.value::<Schedule>()? {
                it if keys::schedule(&it.name).as_bytes() == key && it.plan.spec().is_ok() => {}
                _ => return Err(codec::damaged(key, "is not the schedule that it should be")),
            },
            Kind::TickAlarm => _ = row.value::<ScheduleName>()?,
            // Forks have an audit of their own, which looks at them all.
            Kind::Ancestors => _ = row.value::<Vec<Ancestor>>()?,
            Kind::ForkNode => _ = row.value::<ForkNode>()?,
            Kind::Share => _ = row.value_at(keys::share)?,
            Kind::DeletedSource => _ = row.value::<Head>()?,
            // Groups have an audit of their own, which looks at them all.
            Kind::Group => _ = row.value::<Group>()?,
            Kind::GroupIndex => _ = row.value::<Name>()?,
            Kind::Store | Kind::Chunk | Kind::Other => {}
        }
        Ok(())
    }

    fn add_head(&mut self, key: &[u8], address: &Address, head: &Head) {
        let Head { id, floor, next, has_consumers, .. } = *head;
        let Screened { streams, records, suspects, fork_heads, run_balance, .. } =
            &mut self.screened;
        (*streams, *records) = (*streams + 1, records.saturating_add(next.saturating_sub(floor)));
        let own = head.own_floor();
        self.streams.add(
            id.0,
            Stream { unseen: own..next, unindexed: own, has_consumers, link_balance: 0 },
        );
        if head.is_forked || head.forked_from.is_some() {
            fork_heads.push((address.clone(), head.clone()));
        }
        if head.is_run {
            let list = RunListName::of(&address.namespace, &address.stream, head.state);
            let block = keys::run_blocks(list).number(block_of(id));
            *run_balance =
                run_balance.wrapping_add(run_hash(block.as_bytes(), id, &address.stream));
        }
        if Pending::of(head) != Pending::default() {
            self.pending.insert(id, Pending::of(head));
        }
        if !has_consumers && !self.followed.is_empty() && self.followed.contains(&hash(key)) {
            suspects.add(id.0);
        }
        self.journals.add_head(key, address, head);
        let Some(job) = address.stream.job() else {
            if address.stream.is_reserved() && !has_consumers {
                self.unfollowed_children.insert(hash(key), id);
            }
            return;
        };
        // A job's outcome is read from the close record of its own stream, which is never trimmed.
        if job.0 != id.0 || floor > 0 || head.is_closed() && next == 0 {
            suspects.add(job.0);
            suspects.add(id.0);
        }
        let balance = hash(&*address.namespace).wrapping_neg();
        self.jobs.add(job.0, Account { balance, record: 0, first_failure: Offset::MAX });
    }

    fn add_reference(&mut self, parent: u64, offset: Offset, link: &Reference) {
        // The rows of a deleted stream, and those below a floor, may be waiting for their chore.
        let Some(stream) = self.streams.get(parent) else { return };
        let is_retained = stream.unseen.contains(&offset);
        if is_retained {
            let hash = link_hash(parent, offset, link.id);
            stream.link_balance = stream.link_balance.wrapping_add(hash);
        }
        if link.has_backlink() && (is_retained || link.kept.is_some()) {
            self.missing_backlinks.insert((link.id.0, parent), offset);
        }
    }

    fn add_index_row(&mut self, row: IndexRow) {
        for chunk in row.chunks {
            if let Some(stream) = self.streams.get(chunk.id.0)
                && (chunk.first..chunk.next()).contains(&stream.unindexed)
            {
                stream.unindexed = chunk.next();
            }
        }
    }

    fn add_run_block(&mut self, key: &[u8], runs: &RunBlock) {
        let balance = &mut self.screened.run_balance;
        for run in runs {
            *balance = balance.wrapping_sub(run_hash(key, run.id, &run.stream));
        }
    }

    fn check_has_consumers(&mut self, stream: u64) {
        if self.streams.get(stream).is_some_and(|stream| !stream.has_consumers) {
            self.screened.suspects.add(stream);
        }
    }

    fn add_job(&mut self, job: &Job) {
        let (id, record) = (job.id.0, self.place_of_record(job));
        self.journals.add_job(job, end_of(&mut self.streams));
        if let Some(place) = record.filter(|_| job.origin.is_some() && job.source.is_some()) {
            self.successors.insert(place, job.id);
        }
        let Screened { jobs, counts, suspects, .. } = &mut self.screened;
        *jobs += 1;
        *counts.entry(job.queue_id.0).or_default().of(job.state()) += u64::from(!job.dismissed);
        if job.is_needed() {
            let queue = hash(keys::queue(&job.namespace, &job.queue));
            self.missing_queues.insert((job.queue_id.0, queue));
        }
        if let Some(key) = job.terms.key.as_ref().filter(|_| job.phase == Phase::InLine)
            && !self.lines.contains(&hash(keys::first_in_line(job.queue_id, key)))
        {
            suspects.add(id);
        }
        let Some(account) = self.jobs.get(id) else { return suspects.add(id) };
        let failures = job.failures.iter().map(|offset| place(id, *offset));
        let hashes = index::indexed_under(job).map(hash).chain(failures);
        let hashes = hashes.chain([hash(&*job.namespace)]);
        account.balance = hashes.fold(account.balance, u64::wrapping_add);
        account.first_failure = job.failures.iter().copied().min().unwrap_or(Offset::MAX);
        account.record = record.unwrap_or(0);
    }

    /// Gives `None` for a job that can do without its record.
    fn place_of_record(&mut self, job: &Job) -> Option<u64> {
        let (stream, offset) = match &job.source {
            _ if job.dismissed => return None,
            None => return Some(place(job.id.0, 0)),
            Some(source) => (source.id.0, source.offset),
        };
        // A finished job whose record was trimmed or deleted is only waiting for its chore.
        let is_retained = |stream: &mut Stream| stream.unseen.start <= offset;
        (job.is_needed() || self.streams.get(stream).is_some_and(is_retained))
            .then(|| place(stream, offset))
    }

    fn take_off(&mut self, job: JobId, hash: u64) {
        match self.jobs.get(job.0) {
            Some(account) => account.balance = account.balance.wrapping_sub(hash),
            None => self.screened.suspects.add(job.0),
        }
    }

    /// `contents` is `None` for a chunk that is damaged.
    pub fn add_chunk(&mut self, key: &[u8], contents: Option<Contents>) {
        let (id, last) = (keys::first_number(key), keys::last_number(key));
        // The chunks of a deleted stream and those below a floor may linger, and are never read.
        let Some(Stream { unseen, .. }) = self.streams.get(id) else { return };
        if Range::is_empty(unseen) || last < unseen.start {
            return;
        }
        let first_unseen = std::mem::replace(&mut unseen.start, last.saturating_add(1));
        if contents.as_ref().is_none_or(|contents| contents.offsets.start > first_unseen) {
            self.screened.suspects.add(id);
        }
        let landmarks = contents.iter().flat_map(|contents| &contents.landmarks);
        let mut links = 0u64;
        for (offset, landmark) in landmarks.filter(|(offset, _)| *offset >= first_unseen) {
            let place = place(id, *offset);
            match landmark {
                Landmark::Open(target) => {
                    links = links.wrapping_add(link_hash(id, *offset, *target))
                }
                Landmark::Job(job) => {
                    links = links.wrapping_add(link_hash(id, *offset, StreamId(job.0)));
                    let job = self.successors.get(&place).unwrap_or(job);
                    if let Some(account) = self.jobs.get(job.0).filter(|it| it.record == place) {
                        account.record = 0;
                    }
                }
                Landmark::StandIn => self.journals.add_stand_in(id, *offset),
                Landmark::Failure => {
                    if self.jobs.get(id).is_some_and(|account| account.first_failure <= *offset) {
                        self.take_off(JobId(id), place);
                    }
                }
            }
        }
        if let Some(stream) = self.streams.get(id) {
            stream.link_balance = stream.link_balance.wrapping_sub(links);
        }
    }

    pub fn finish(mut self) -> Screened {
        let Screened { suspects, agenda, unindexed, .. } = &mut self.screened;
        // Records that no chunk holds are the audit's to report, and one id has one entry in the index.
        if !self.streams.has_an_id_twice() {
            let is_unindexed = |it: &Stream| it.unindexed < it.unseen.start.min(it.unseen.end);
            *unindexed = self.streams.ids_where(is_unindexed).count();
        }
        if self.streams.has_an_id_twice() || self.jobs.has_an_id_twice() {
            suspects.add_everything();
        }
        for id in self.pending.keys().copied().chain(agenda.streams()) {
            let counted_on = self.pending.get(&id).copied().unwrap_or_default();
            if counted_on != agenda.pending(id) && self.streams.get(id.0).is_some() {
                suspects.add(id.0);
            }
        }
        for (target, parent) in self.missing_backlinks.keys() {
            if self.streams.get(*target).is_some() {
                suspects.add(*parent);
            }
        }
        let streams = self.streams.ids_where(|it| !it.unseen.is_empty() || it.link_balance != 0);
        let jobs = self.jobs.ids_where(|account| account.balance != 0 || account.record != 0);
        let queues = self.missing_queues.iter().map(|(id, _)| *id);
        streams.chain(jobs).chain(queues).for_each(|id| suspects.add(id));
        Screened { journals: self.journals.finish(end_of(&mut self.streams)), ..self.screened }
    }
}

fn end_of(streams: &mut ById<Stream>) -> impl EndOf {
    |id| streams.get(id).map(|stream| stream.unseen.end)
}

/// The hash of a record that points at `target`, or 0 if it needs no row.
fn link_hash(stream: u64, offset: Offset, target: StreamId) -> u64 {
    match Reference::is_needed(StreamId(stream), offset, target) {
        true => hash([stream, offset, target.0].map(u64::to_le_bytes).as_flattened()),
        false => 0,
    }
}

/// The hash of a run in the block with this key.
fn run_hash(block: &[u8], id: StreamId, stream: &StreamRef) -> u64 {
    hash([hash(block), id.0, hash(stream.as_str())].map(u64::to_le_bytes).as_flattened())
}

/// The hash of a record's place.
fn place(stream: u64, offset: Offset) -> u64 {
    hash([stream, offset].map(u64::to_le_bytes).as_flattened())
}
