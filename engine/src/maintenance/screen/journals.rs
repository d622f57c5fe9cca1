//! Holds the rows of steps, waits and signals to each other as they go by. Unlike the rest of the
//! screen it names each fault itself, so nothing has to be looked up until a repair.
//!
//! It leans on the order of the keys: heads and chores come before jobs, jobs before the rows under a
//! stream, a job's entries and signals before its waits, and watches last.

use std::collections::BTreeSet;
use std::ops::Range;

use anabranch_types::{JobId, JournalEvent, Name, Offset, Result, StreamId, StreamRef};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::by_id::ById;
use super::row::{Row, hash};
use crate::jobs::journal::{entries, waits, wakes};
use crate::schema::keys;
use crate::schema::kinds::JournalPart;
use crate::schema::{
    Address, AwaitedStream, Child, Digest, Head, Job, Journal, JournalRow, KeptSignal, Lane,
    PendingWait, Phase, RecordCopy, RetriedChild, Section, Waiters, WakePass, Watch, codec,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    LacksEntries,
    LacksSignals,
    LacksReceipts,
    LacksSections,
    LostWait,
    LostWatch,
    LostDeadline,
    LostPlaceInLine,
    UnofferedSignal,
    UnknownToHead,
    LostPass,
    Miscounts,
    NoJournal,
}

#[derive(Default)]
pub struct JournalFaults {
    pub jobs: BTreeSet<(JobId, Fault)>,
    /// The streams of whose close some waiter would never be told.
    pub untold: HashSet<StreamId>,
    /// The child streams that are open, and that no job would ever close.
    pub orphans: Vec<Address>,
}

impl JournalFaults {
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let of_jobs = self.jobs.iter().map(|(job, fault)| {
            let problem = match fault {
                Fault::LacksEntries => "lacks journal entries",
                Fault::LacksSignals => "lacks signals that it was sent",
                Fault::LacksReceipts => "lacks the receipt of a signal, and would take it twice",
                Fault::LacksSections => "has lost track of output that it may have to supersede",
                Fault::LostWait => "has a wait whose rows do not agree, and that could never end",
                Fault::LostWatch => "has lost its watch on a stream that it waits for",
                Fault::LostDeadline => "has lost the deadline of a wait",
                Fault::LostPlaceInLine => "has lost its place in line for a signal",
                Fault::UnofferedSignal => "waits for a signal that has come",
                Fault::UnknownToHead => "waits for a stream that does not know of its waiters",
                Fault::LostPass => "waits for a stream that has ended, and would never be told",
                Fault::Miscounts => "miscounts the rows of its journal",
                Fault::NoJournal => "is missing or has no journal, and the rows of one are left",
            };
            format!("job {job} {problem}")
        });
        of_jobs.chain(self.orphans.iter().map(|Address { namespace, stream }| {
            format!("stream {stream} of namespace {namespace} is open, and no job would close it")
        }))
    }
}

/// Whether a job's journal may lie with the stream of `home`.
pub fn may_have_home(job: &Job, home: JobId) -> bool {
    (job.origin.unwrap_or(job.id)..=job.id).contains(&home)
}

/// Follows a journal's entries, and keeps the keys of the waits that have begun and not ended.
pub fn note_wait<K: Ord>(begun: &mut BTreeSet<K>, key: K, event: JournalEvent) {
    use JournalEvent::*;
    match event {
        Waiting => _ = begun.insert(key),
        Woken | Signalled | TimedOut | Forgotten => _ = begun.remove(&key),
        Finished | Raised | Caught | Sealed | Closed => {}
    }
}

/// Whether a wait has something that could end it, and as many awaited streams as it counts.
pub fn is_whole(wait: &PendingWait, awaited: usize) -> bool {
    awaited == wait.open as usize
        && (awaited > 0 || wait.signal.is_some() || wait.deadline.is_some())
}

/// Gives the offset at which a stream ends, if the stream exists.
pub trait EndOf: FnMut(u64) -> Option<Offset> {}
impl<F: FnMut(u64) -> Option<Offset>> EndOf for F {}

#[derive(Default)]
pub struct JournalTally {
    accounts: ById<Account>,
    /// For the stream of a dead job, the successor that has its journal now.
    heirs: HashMap<JobId, JobId>,
    being_deleted: HashSet<u64>,
    /// The streams that know of their waiters. For one that has closed, the hash of its head's key.
    watched: HashMap<StreamId, Option<u64>>,
    passes: HashMap<StreamId, Vec<Pass>>,
    /// The hash of each deadline's chore.
    deadlines: HashSet<u64>,
    /// These five hold what has been seen, until the row that goes with it is seen too.
    open_children: HashMap<StreamRef, Name>,
    begun: BTreeSet<(JobId, Name)>,
    lines: HashMap<Bytes, Name>,
    awaited: HashMap<(JobId, u64), Vec<AwaitedStream>>,
    watches: HashMap<u64, JobId>,
    /// The names of the signals that are kept for jobs which have waits.
    kept: HashSet<(JobId, Name)>,
    /// The records that rows only point at, each with the job that needs it and how its loss is named.
    pointed_at: Vec<(JobId, Offset, (JobId, Fault))>,
    /// The offsets in the streams of jobs at which a repair has stood in for records.
    stood_in: HashMap<u64, Vec<Range<Offset>>>,
    faults: JournalFaults,
}

struct Account {
    /// The job's own counts, from which each row but an entry takes one.
    left: Journal,
    entries_seen: u64,
    /// Nothing reads the journal of a job that has left its queue, and a finished successor can outlive its own.
    is_checked: bool,
    is_needed: bool,
    is_final: bool,
}

struct Pass {
    /// The hash of the key of the head that it looks at, unless it carries the outcome itself.
    head: Option<u64>,
    after: Bytes,
}

impl JournalTally {
    pub fn add_head(&mut self, key: &[u8], address: &Address, head: &Head) {
        if head.is_being_deleted {
            self.being_deleted.insert(head.id.0);
        }
        match (head.waiters, head.is_closed()) {
            (Waiters::Waiting, false) => _ = self.watched.insert(head.id, None),
            (Waiters::BeingWoken, true) => _ = self.watched.insert(head.id, Some(hash(key))),
            _ => {}
        }
        let stream = &address.stream;
        if !head.is_closed() && stream.owner().is_some() && stream.job().is_none() {
            self.open_children.insert(stream.clone(), address.namespace.clone());
        }
    }

    pub fn add_pass(&mut self, key: &[u8], pass: WakePass) -> Result<()> {
        let head = match &pass.close {
            Some(close) if wakes::decode(close).is_ok() => None,
            Some(_) => return Err(codec::damaged(key, "cannot be decoded: it has no outcome")),
            None => Some(hash(keys::head(&pass.address))),
        };
        self.passes.entry(pass.id).or_default().push(Pass { head, after: pass.after });
        Ok(())
    }

    pub fn add_deadline(&mut self, key: &[u8], job: JobId, wait: &Name) {
        self.deadlines.insert(hash_of_pointer(key, job, wait));
    }

    pub fn add_job(&mut self, job: &Job, mut end_of: impl EndOf) {
        if job.phase == Phase::Waiting && !job.has_waits() {
            self.note(job.id, Fault::LostWait);
        }
        let Some(mut left) = job.journal.as_deref().cloned() else { return };
        let is_checked =
            !job.dismissed && job.successor.is_none() && (job.is_needed() || job.origin.is_none());
        if is_checked && left.home != job.id {
            if may_have_home(job, left.home) && end_of(left.home.0).is_some() {
                self.heirs.insert(left.home, job.id);
            } else {
                left.home = job.id;
                self.note(job.id, Fault::Miscounts);
            }
        }
        let (is_needed, is_final) = (job.is_needed(), job.state().is_final());
        self.accounts
            .add(job.id.0, Account { left, entries_seen: 0, is_checked, is_needed, is_final });
    }

    pub fn add_stand_in(&mut self, stream: u64, offset: Offset) {
        let ranges = self.stood_in.entry(stream).or_default();
        match ranges.last_mut().filter(|last| last.end == offset) {
            Some(last) => last.end += 1,
            None => ranges.push(offset..offset.saturating_add(1)),
        }
    }

    pub fn add_row(&mut self, part: JournalPart, row: Row, mut end_of: impl EndOf) -> Result<()> {
        let stream = JobId(keys::first_number(row.key));
        // The rows of a deleted stream may linger, and are never read.
        if end_of(stream.0).is_none() {
            return Ok(());
        }
        let is_owned = self.accounts.get(stream.0).is_some() || self.heirs.contains_key(&stream);
        if !is_owned && !self.being_deleted.contains(&stream.0) {
            self.note(stream, Fault::NoJournal);
        }
        match part {
            JournalPart::Entry => self.add_entry(stream, &row)?,
            JournalPart::KeptSignal | JournalPart::OfferedSignal => {
                self.add_signal(stream, &row, part == JournalPart::KeptSignal)?
            }
            JournalPart::SignalReceipt => {
                row.value::<Digest>()?;
                if let Some((_, Account { left, .. })) = self.reader_of(stream) {
                    left.signal_receipts = left.signal_receipts.wrapping_sub(1);
                }
            }
            JournalPart::SectionSetAside => {
                row.value::<Section>()?;
                if let Some((_, Account { left, .. })) = self.reader_of(stream) {
                    left.sections_set_aside = left.sections_set_aside.wrapping_sub(1);
                }
            }
            JournalPart::OpenSection => {
                row.value_at(|it: &Section| keys::open_section(stream, &it.step))?;
                if let Some(Account { left, .. }) = self.checked(stream) {
                    left.open_sections = left.open_sections.wrapping_sub(1);
                }
            }
            JournalPart::Child => {
                let child =
                    row.value_at(|it: &Child| keys::child(stream, it.step.as_ref(), &it.stream))?;
                if let Some(Account { left, is_final, .. }) = self.checked(stream) {
                    left.open_children = left.open_children.wrapping_sub(1);
                    if !*is_final {
                        self.open_children.remove(&child.stream);
                    }
                }
            }
            JournalPart::RetriedChild => {
                row.value_at(|it: &RetriedChild| keys::retried_children(stream).number(it.job.0))?;
                if let Some(Account { left, .. }) = self.checked(stream) {
                    left.retried_children = left.retried_children.wrapping_sub(1);
                }
            }
            JournalPart::PlaceInLine => {
                let wait = row.value()?;
                if self.checked(stream).is_some() {
                    self.lines.insert(Bytes::copy_from_slice(row.key), wait);
                }
            }
            JournalPart::AwaitedStream => {
                let wait = keys::wait_of_awaited(row.key);
                let awaited = row
                    .value_at(|it: &AwaitedStream| keys::awaited_stream(stream, wait, it.index))?;
                if let Some(Account { left, .. }) = self.checked(stream) {
                    left.awaited_streams = left.awaited_streams.wrapping_sub(1);
                    self.awaited.entry((stream, wait.0)).or_default().push(awaited);
                }
            }
            JournalPart::Wait => {
                let wait = row.value_at(|it: &PendingWait| keys::wait(stream, &it.key))?;
                self.add_wait(stream, wait, end_of);
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, home: JobId, row: &Row) -> Result<()> {
        let JournalRow { key, event, record, .. } = row.value()?;
        check_record(row, &record)?;
        let Some((job, account)) = self.reader_of(home) else { return Ok(()) };
        // The count stops at a gap, so the journal then has fewer entries than its job says.
        if keys::last_number(row.key) != account.entries_seen {
            self.note(job, Fault::LacksEntries);
            return Ok(());
        }
        account.entries_seen += 1;
        // The waits of a job that has succeeded or been cancelled end with no entry.
        if account.is_needed {
            note_wait(&mut self.begun, (job, key), event);
        }
        self.point_at(record, (job, Fault::LacksEntries));
        Ok(())
    }

    fn add_signal(&mut self, home: JobId, row: &Row, is_kept: bool) -> Result<()> {
        let own_key = |it: &KeptSignal| keys::kept_signals(home, &it.name).number(it.number);
        let signal = if is_kept { row.value_at(own_key)? } else { row.value()? };
        check_record(row, &signal.record)?;
        let Some((job, Account { left, .. })) = self.reader_of(home) else { return Ok(()) };
        left.signals = left.signals.wrapping_sub(1);
        if is_kept && left.waits > 0 {
            self.kept.insert((job, signal.name));
        }
        self.point_at(signal.record, (job, Fault::LacksSignals));
        Ok(())
    }

    fn point_at(&mut self, record: RecordCopy, if_lost: (JobId, Fault)) {
        if let RecordCopy::At(stream, offset) = record {
            self.pointed_at.push((stream, offset, if_lost));
        }
    }

    fn add_wait(&mut self, job: JobId, wait: PendingWait, mut end_of: impl EndOf) {
        let Some(Account { left, is_final, .. }) = self.checked(job) else { return };
        left.waits = left.waits.wrapping_sub(1);
        let (is_final, PendingWait { id, key, .. }) = (*is_final, &wait);
        let awaited = self.awaited.remove(&(job, id.0)).unwrap_or_default();
        let has_begun = self.begun.remove(&(job, key.clone())) || key.as_str() == waits::AFTER;
        if is_final || !has_begun || !is_whole(&wait, awaited.len()) {
            self.note(job, Fault::LostWait);
        }
        if let Some(deadline) = wait.deadline {
            let chore = keys::chore(Lane::Deadlines, deadline, id.0);
            if !self.deadlines.contains(&hash_of_pointer(chore.as_bytes(), job, key)) {
                self.note(job, Fault::LostDeadline);
            }
        }
        if let Some(name) = &wait.signal {
            let place = keys::signal_waits(job, name).number(id.0);
            if self.lines.remove(place.as_bytes()).as_ref() != Some(key) {
                self.note(job, Fault::LostPlaceInLine);
            }
            if self.kept.contains(&(job, name.clone())) {
                self.note(job, Fault::UnofferedSignal);
            }
        }
        for AwaitedStream { id: stream, index, .. } in awaited {
            let watch = keys::watch(stream, *id, index);
            self.watches.insert(hash_of_pointer(watch.as_bytes(), job, key), job);
            if let Some(fault) =
                self.why_untold(stream, watch.as_bytes(), end_of(stream.0).is_some())
            {
                self.note(job, fault);
                self.faults.untold.insert(stream);
            }
        }
    }

    fn why_untold(&self, stream: StreamId, watch: &[u8], exists: bool) -> Option<Fault> {
        let head = match self.watched.get(&stream) {
            None if exists => return Some(Fault::UnknownToHead),
            None => None,
            // The stream is open, and its close will start a pass.
            Some(None) => return None,
            Some(head) => *head,
        };
        let mut passes = self.passes.get(&stream).into_iter().flatten();
        (!passes.any(|pass| pass.head == head && pass.after[..] < *watch))
            .then_some(Fault::LostPass)
    }

    /// A watch that no wait needs is harmless, since a pass only deletes it.
    pub fn add_watch(&mut self, row: Row) -> Result<()> {
        let Watch { job, key, index } = row.value()?;
        if row.key.ends_with(&index.to_be_bytes()) {
            self.watches.remove(&hash_of_pointer(row.key, job, &key));
        }
        Ok(())
    }

    pub fn finish(self, mut end_of: impl EndOf) -> JournalFaults {
        let JournalTally { accounts, mut faults, stood_in, .. } = self;
        let mut note = |fault, jobs: &mut dyn Iterator<Item = u64>| {
            faults.jobs.extend(jobs.map(|job| (JobId(job), fault)))
        };
        let lacks_entries = |it: &Account| it.is_checked && it.entries_seen < it.left.entries;
        note(Fault::LacksEntries, &mut accounts.ids_where(lacks_entries));
        for (index, fault) in LACKS.into_iter().enumerate() {
            let lacks = |it: &Account| it.is_checked && it.shared_rows_left()[index] > 0;
            note(fault, &mut accounts.ids_where(lacks));
        }
        note(Fault::Miscounts, &mut accounts.ids_where(|it| it.is_checked && it.miscounts()));
        note(Fault::LostWait, &mut self.begun.iter().map(|(job, _)| job.0));
        note(Fault::LostWait, &mut self.lines.keys().map(|key| keys::first_number(key)));
        note(Fault::LostWait, &mut self.awaited.keys().map(|(job, _)| job.0));
        note(Fault::LostWatch, &mut self.watches.values().map(|job| job.0));
        for (stream, offset, if_lost) in self.pointed_at {
            let mut stood_in = stood_in.get(&stream.0).into_iter().flatten();
            if end_of(stream.0) <= Some(offset) || stood_in.any(|lost| lost.contains(&offset)) {
                faults.jobs.insert(if_lost);
            }
        }
        let orphans = self.open_children.into_iter();
        faults.orphans.extend(orphans.map(|(stream, namespace)| Address { namespace, stream }));
        faults.orphans.sort_unstable_by(|one, other| one.stream.cmp(&other.stream));
        faults
    }

    fn checked(&mut self, job: JobId) -> Option<&mut Account> {
        self.accounts.get(job.0).filter(|account| account.is_checked)
    }

    /// The job that replays the entries, and takes the signals, that lie with the stream of `home`.
    fn reader_of(&mut self, home: JobId) -> Option<(JobId, &mut Account)> {
        let job = self.heirs.get(&home).copied().unwrap_or(home);
        self.checked(job).filter(|account| account.left.home == home).map(|account| (job, account))
    }

    fn note(&mut self, job: JobId, fault: Fault) {
        self.faults.jobs.insert((job, fault));
    }
}

/// What it is called when each of [`Account::shared_rows_left`] is above 0.
const LACKS: [Fault; 3] = [Fault::LacksSignals, Fault::LacksReceipts, Fault::LacksSections];

impl Account {
    fn shared_rows_left(&self) -> [i64; 3] {
        let Journal { signals, signal_receipts, sections_set_aside, .. } = self.left;
        [signals, signal_receipts, sections_set_aside].map(u64::cast_signed)
    }

    fn miscounts(&self) -> bool {
        let Journal { entries, woken_at, open_sections, open_children, waits, .. } = self.left;
        self.entries_seen > entries
            || woken_at > entries
            || self.shared_rows_left().iter().any(|left| *left < 0)
            || [open_sections, open_children, waits, self.left.awaited_streams] != [0; 4]
            || self.left.retried_children != 0
    }
}

fn check_record(row: &Row, record: &RecordCopy) -> Result<()> {
    match record {
        RecordCopy::Here(entry) if entries::data_of(entry).is_none() => {
            Err(codec::damaged(row.key, "cannot be decoded: it has no record"))
        }
        _ => Ok(()),
    }
}

/// The hash of a row that leads to a wait.
fn hash_of_pointer(key: &[u8], job: JobId, wait: &Name) -> u64 {
    hash([key, &job.0.to_le_bytes(), wait.as_bytes()].concat())
}
