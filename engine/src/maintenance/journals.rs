//! Mends the journals in which the screen has found a fault. It runs last, on streams and jobs that are
//! sound, and so can use the engine's own rules.
//!
//! What follows from other rows is written again. A wait that cannot be is withdrawn, so that the
//! handler begins it afresh. A job that has lost what it cannot do without is made dead: only its
//! owner can say whether its steps may run a second time.

use std::collections::{BTreeMap, BTreeSet};

use anabranch_types::{Data, Entry, JobId, JournalEvent, Name, Outcome, Result, StreamId};
use bytes::Bytes;
use foldhash::HashSet;
use serde::de::DeserializeOwned;

use super::rows::for_each;
use super::screen::{JournalFaults, is_whole, may_have_home, note_wait};
use crate::clock::Moment;
use crate::jobs::journal::{children, entries, waits};
use crate::jobs::{attempts, index};
use crate::log;
use crate::schema::{
    Address, AwaitedStream, Batch, Head, Job, Key, Lane, PendingWait, RecordCopy, Waiters, Watch,
    keys, kinds,
};
use crate::state::{FirstRows, Layer, State, Transaction, View, unless_damaged};

/// Gives the changes, and adds to `problems` what they cost.
pub fn mend(
    state: &State,
    faults: &JournalFaults,
    problems: &mut Vec<String>,
) -> Result<Option<Layer>> {
    let (mut first_rows, progress) = (FirstRows::default(), state.progress());
    let mut now =
        Moment { stamp: progress.watermark, steady: progress.steady, ..Moment::default() };
    now.wall.0 = progress.steady.0.saturating_sub(progress.lead.as_micros() as u64);
    let mut mender = Mender {
        view: View::durable(state),
        fixes: Transaction::begin(state, None, &mut first_rows, now),
        untold: &faults.untold,
    };
    for id in BTreeSet::from_iter(faults.jobs.iter().map(|(job, _)| *job)) {
        problems.extend(mender.job(id)?);
    }
    let mut fixes = mender.fixes;
    for address in &faults.orphans {
        if let Some(mut head) = fixes.head(address)?.filter(|head| !head.is_closed()) {
            log::record(&mut fixes, &mut head, &Entry::Close(Outcome::Cancelled));
            fixes.put_head(address.clone(), head);
        }
    }
    Ok(fixes.finish())
}

struct Mender<'a, 'b> {
    /// The store as it was before any of the fixes.
    view: View<'a>,
    fixes: Transaction<'b>,
    untold: &'a HashSet<StreamId>,
}

/// The entries of a journal up to the first that is lost.
#[derive(Default)]
struct Replayed {
    entries: u64,
    is_cut: bool,
    /// The waits that have begun and not ended.
    begun: BTreeSet<Name>,
    /// The waits that have a signal.
    signalled: HashSet<Name>,
}

impl Mender<'_, '_> {
    /// Gives what the job has lost for good, if anything.
    fn job(&mut self, id: JobId) -> Result<Option<String>> {
        let Some(before) = self.fixes.get(&keys::job(id))? else {
            return kinds::journal_parts(id)
                .try_for_each(|part| self.delete_all(part))
                .map(|()| None);
        };
        let mut job = before.clone();
        let mut counted = job.journal_mut().clone();
        let has_home = head_of_job(self.view, &job.namespace, counted.home)?.is_some();
        if !has_home || !may_have_home(&job, counted.home) {
            counted.home = id;
        }
        let mut replayed = self.entries(&job.namespace, counted.home)?;
        let signals = self.signals(&job.namespace, counted.home, &replayed.signalled)?;
        let mut loss = if replayed.is_cut || replayed.entries < counted.entries {
            Some(format!("all but the first {} entries of its journal", replayed.entries))
        } else {
            (signals < counted.signals).then(|| "some of its signals".into())
        };

        let journal = job.journal_mut();
        (journal.home, journal.entries, journal.signals) =
            (counted.home, replayed.entries, signals);
        journal.open_sections = self.view.all(keys::open_sections(id).all())?.len() as u32;
        journal.open_children = self.view.all(keys::children(id, None).all())?.len() as u32;
        journal.retried_children = self.view.all(keys::retried_children(id).all())?.len() as u32;
        journal.signal_receipts =
            self.view.all(keys::signal_receipts(journal.home).all())?.len() as u64;
        journal.sections_set_aside =
            self.view.all(keys::all_sections_set_aside(journal.home).all())?.len() as u64;
        journal.has_children |= journal.open_children > 0;
        let goes_on = loss.is_none() && !job.state().is_final();
        let (kept, had_after) = self.waits(&mut job, &mut replayed.begun, goes_on)?;
        // Before its first attempt, a job can only wait for the jobs that it is to run after.
        if goes_on && kept.is_empty() && job.attempt == 0 && (had_after || counted.waits > 0) {
            loss = Some("the jobs that it was to run after".into());
        }
        for key in &replayed.begun {
            let record = RecordCopy::Here(Batch::of_one(&Entry::Data(Data::default())).bytes);
            entries::add_for(&mut self.fixes, &mut job, (key, JournalEvent::Forgotten), record)?;
        }
        if !replayed.begun.is_empty() || !job.has_waits() || counted.woken_at > replayed.entries {
            waits::wake(&mut job, self.fixes.now.steady);
        }
        kept.iter().try_for_each(|wait| waits::offer_signal(&mut self.fixes, &mut job, wait))?;
        if job.state().is_final() {
            children::cancel(&mut self.fixes, &mut job, None)?;
        }
        index::update(&mut self.fixes, Some(&before), Some(&job))?;

        let Some(loss) = loss else { return Ok(None) };
        let mut problem = format!("job {id} has lost {loss}");
        if !job.state().is_final() {
            let error = format!("the store was repaired, and {problem}");
            attempts::end(&mut self.fixes, &job, Outcome::Failed(Data::text(error)))?;
        }
        if job.is_needed() {
            problem.push_str(", and is dead: a retry goes on from what is left");
        }
        Ok(Some(problem))
    }

    /// Drops the entries from the first gap on. What is left is what a crash could have left.
    fn entries(&mut self, namespace: &Name, home: JobId) -> Result<Replayed> {
        let (view, mut replayed) = (self.view, Replayed::default());
        for_each(view, keys::journal_entries(home), |key, row| {
            replayed.is_cut = replayed.is_cut
                || keys::last_number(&key) != replayed.entries
                || !is_readable(view, namespace, &row.record)?;
            if replayed.is_cut {
                self.fixes.delete(key);
                return Ok(());
            }
            replayed.entries += 1;
            match row.event {
                JournalEvent::Signalled => _ = replayed.signalled.insert(row.key.clone()),
                JournalEvent::Forgotten => _ = replayed.signalled.remove(&row.key),
                _ => {}
            }
            note_wait(&mut replayed.begun, row.key, row.event);
            Ok(())
        })?;
        Ok(replayed)
    }

    /// Numbers the signals afresh, takes back those whose waits no longer know of them, and counts them.
    fn signals(&mut self, namespace: &Name, home: JobId, signalled: &HashSet<Name>) -> Result<u64> {
        let taken: HashSet<_> =
            signalled.iter().map(|key| keys::offered_signal(home, key).into_bytes()).collect();
        let (view, mut signals) = (self.view, Vec::new());
        for part in [keys::all_kept_signals(home), keys::all_offered_signals(home)] {
            for_each(view, part, |key, signal| {
                self.fixes.delete(&key);
                signals
                    .extend(is_readable(view, namespace, &signal.record)?.then_some((key, signal)));
                Ok(())
            })?;
        }
        signals.sort_by_key(|(_, signal)| signal.number);
        for (number, (key, signal)) in (0..).zip(&mut signals) {
            signal.number = number;
            let key = match taken.contains(key) {
                true => Key::from_scan(key),
                false => keys::kept_signals(home, &signal.name).number(number),
            };
            self.fixes.put(key, signal)?;
        }
        Ok(signals.len() as u64)
    }

    /// Deletes the rows of all the job's waits, and writes again those of the waits that can go on. Takes
    /// those off `begun` and gives them, and says whether the job had a wait from an enqueue's `after`.
    fn waits(
        &mut self,
        job: &mut Job,
        begun: &mut BTreeSet<Name>,
        goes_on: bool,
    ) -> Result<(Vec<PendingWait>, bool)> {
        let (id, mut awaited) = (job.id, BTreeMap::<_, Vec<_>>::new());
        self.delete_all(keys::all_signal_waits(id))?;
        for (key, stream) in self.take_all(keys::all_awaited_streams(id))? {
            let wait = keys::wait_of_awaited(&key);
            self.fixes.delete(keys::watch(stream.id, wait, stream.index));
            awaited.entry(wait.0).or_default().push(stream);
        }
        let journal = job.journal_mut();
        (journal.waits, journal.awaited_streams) = (0, 0);
        let (mut kept, mut had_after) = (Vec::new(), false);
        for (_, wait) in self.take_all(keys::waits(id))? {
            if let Some(deadline) = wait.deadline {
                self.fixes.delete(keys::chore(Lane::Deadlines, deadline, wait.id.0));
            }
            let streams = awaited.remove(&wait.id.0).unwrap_or_default();
            let is_after = wait.key.as_str() == waits::AFTER;
            had_after |= is_after;
            let mut can_end = goes_on && is_whole(&wait, streams.len());
            for stream in streams.iter().filter(|stream| self.untold.contains(&stream.id)) {
                let address = Address::new(&job.namespace, stream.stream.clone());
                match self.fixes.head(&address)?.filter(|head| head.id == stream.id) {
                    // If the stream has closed, this starts a pass.
                    Some(head) => {
                        self.fixes.put_head(address, Head { waiters: Waiters::Waiting, ..head })
                    }
                    None => can_end = false,
                }
            }
            if can_end && (is_after || begun.remove(&wait.key)) {
                streams.into_iter().try_for_each(|stream| self.watch(job, &wait, stream))?;
                waits::register(&mut self.fixes, job, &wait)?;
                kept.push(wait);
            }
        }
        Ok((kept, had_after))
    }

    fn watch(&mut self, job: &mut Job, wait: &PendingWait, awaited: AwaitedStream) -> Result<()> {
        let AwaitedStream { id, index, .. } = awaited;
        let watch = Watch { job: job.id, key: wait.key.clone(), index };
        self.fixes.put(keys::watch(id, wait.id, index), &watch)?;
        self.fixes.put(keys::awaited_stream(job.id, wait.id, index), &awaited)?;
        job.journal_mut().awaited_streams += 1;
        Ok(())
    }

    fn take_all<V: DeserializeOwned>(&mut self, part: Key<V>) -> Result<Vec<(Bytes, V)>> {
        let rows = self.view.scan(part.all(), usize::MAX)?;
        rows.iter().for_each(|(key, _)| self.fixes.delete(key));
        Ok(rows)
    }

    fn delete_all<V: DeserializeOwned>(&mut self, part: Key<V>) -> Result<()> {
        self.take_all(part).map(drop)
    }
}

fn head_of_job(view: View, namespace: &Name, job: JobId) -> Result<Option<Head>> {
    Ok(view.head(&Address::of_job(namespace, job))?.filter(|head| head.id.0 == job.0))
}

fn is_readable(view: View, namespace: &Name, record: &RecordCopy) -> Result<bool> {
    // The records of a deleted stream may linger.
    if let RecordCopy::At(job, offset) = record
        && head_of_job(view, namespace, *job)?.is_none_or(|head| head.next <= *offset)
    {
        return Ok(false);
    }
    unless_damaged(record.read(view).map(|_| true))
}
