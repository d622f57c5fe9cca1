//! Begins and ends a job's waits.
//!
//! A wait is checked and registered in the commit of its record, so no wake-up is lost. It goes on
//! whatever becomes of the attempt, and each way in which it can end leaves a row that leads to it: a
//! watch on each stream, a place in line for its signal, and a chore for its deadline.

use anabranch_types::{
    Error, JobId, JournalEvent, MAX_OPEN_IN_JOB, Name, Outcome, Result, StreamId, StreamRef,
    StreamState, Wait, WaitInfo, check_limit,
};
use foldhash::HashMap;

use super::{entries, inbox};
use crate::clock::{Moment, SteadyTime};
use crate::log::read;
use crate::schema::{
    Address, AwaitedStream, Chore, Head, Job, KeptSignal, Lane, PendingWait, Phase, WaitId,
    Waiters, Watch, keys,
};
use crate::state::paging::PAGE_BYTES;
use crate::state::{Transaction, View};

/// The key of the wait that an enqueue's `after` makes. A worker's keys have no empty part.
pub const AFTER: &str = "/after";
/// How many outcomes a wait copies as it begins. A chore copies the rest.
const COPIED_AT_ONCE: usize = 128;
const WAITS_SHOWN: usize = 32;
const STREAMS_SHOWN: usize = 16;

/// Refuses a wait that cannot begin, or could never end.
pub fn check(transaction: &Transaction, job: &Job, key: &Name, wait: &Wait) -> Result<()> {
    let (waits, streams) = job.journal.as_ref().map_or((0, 0), |it| (it.waits, it.awaited_streams));
    let streams = streams as usize + wait.streams.len();
    check_limit("the number of a job's waits", waits as usize + 1, "fixed", MAX_OPEN_IN_JOB)?;
    check_limit("the number of streams that a job waits for", streams, "fixed", MAX_OPEN_IN_JOB)?;
    let view = transaction.view();
    // A key keeps the signal that ended its wait, and a second one would take that one's place.
    if find(view, job, key)?.is_some()
        || wait.signal.is_some() && inbox::offered(view, job, key)?.is_some()
    {
        return Err(Error::invalid(format!("the wait {key} has begun already")));
    }
    let jobs = wait.streams.iter().filter_map(StreamRef::job);
    if jobs.clone().any(|id| id == job.id) {
        return Err(Error::invalid(format!("job {} cannot wait for itself", job.id)));
    }
    let Some(line) = &job.terms.key else { return Ok(()) };
    transaction.prefetch(jobs.clone().map(keys::job));
    for id in jobs {
        if transaction.get(&keys::job(id))?.is_some_and(|other| is_behind(&other, job)) {
            return Err(Error::invalid(format!(
                "job {} cannot wait for job {id}, which is behind it with the key {line}",
                job.id
            )));
        }
    }
    Ok(())
}

fn is_behind(other: &Job, job: &Job) -> bool {
    other.phase == Phase::InLine
        && other.queue_id == job.queue_id
        && other.terms.key == job.terms.key
}

/// Has a chore look for a deadlock at a job that has just become `waiting`, if it could be part of one.
pub fn suspect_deadlock(transaction: &mut Transaction, job: &Job) -> Result<()> {
    let awaits_streams = job.journal.as_ref().is_some_and(|journal| journal.awaited_streams > 0);
    if job.phase != Phase::Waiting || !awaits_streams {
        return Ok(());
    }
    let is_awaited = |head: Head| head.waiters != Waiters::None;
    if job.terms.key.is_some() || transaction.head(&job.address())?.is_some_and(is_awaited) {
        transaction.schedule_now(&Chore::FindDeadlock(job.id))?;
    }
    Ok(())
}

pub fn begin(transaction: &mut Transaction, job: &mut Job, key: &Name, wait: Wait) -> Result<()> {
    let mut streams = heads_of(transaction, job, &wait.streams)?;
    // Of the streams that have closed already, `any` gives the one that closed first.
    let closed_at = |head: &Option<Head>| match head {
        Some(head) => head.is_closed().then_some(Some(head.last_stamp)),
        None => Some(None),
    };
    let closed = streams.iter().filter_map(|(index, _, head)| Some((closed_at(head)?, *index)));
    if let Some((_, first)) = closed.min().filter(|_| wait.any) {
        streams.retain(|(index, ..)| *index == first);
    }

    let mut pending = new_wait(transaction, key, &wait);
    let (has_streams, mut copied, mut bytes) = (!streams.is_empty(), 0, 0);
    for (index, address, head) in streams {
        let outcome = match head {
            Some(head) if !head.is_closed() || copied == COPIED_AT_ONCE || bytes > PAGE_BYTES => {
                watch(transaction, job, &mut pending, (index, address, head))?;
                continue;
            }
            Some(head) => read::outcome(transaction.view(), &head)?.unwrap_or(Outcome::Cancelled),
            None => Outcome::Cancelled,
        };
        (copied, bytes) = (copied + 1, bytes + outcome.data().map_or(0, |data| data.size()));
        entries::note_closed(transaction, job, key, (index, address.stream.as_str()), &outcome)?;
    }
    register(transaction, job, &pending)?;
    if has_streams && pending.open == 0 {
        return end(transaction, job, &pending, JournalEvent::Woken);
    }
    offer_signal(transaction, job, &pending)
}

/// Makes a new job wait until these others have succeeded. Their results are not copied.
pub fn begin_after(transaction: &mut Transaction, job: &mut Job, others: &[JobId]) -> Result<()> {
    let streams: Vec<_> = others.iter().copied().map(StreamRef::of_job).collect();
    let mut pending = new_wait(transaction, &Name::new(AFTER)?, &Wait::default());
    for (index, address, head) in heads_of(transaction, job, &streams)? {
        if let Some(head) = head.filter(|head| head.state != StreamState::Completed) {
            watch(transaction, job, &mut pending, (index, address, head))?;
        }
    }
    if pending.open > 0 { register(transaction, job, &pending) } else { Ok(()) }
}

fn new_wait(transaction: &mut Transaction, key: &Name, wait: &Wait) -> PendingWait {
    PendingWait {
        id: WaitId(transaction.allocate_id()),
        key: key.clone(),
        open: 0,
        any: wait.any,
        signal: wait.signal.clone(),
        deadline: wait.timeout().map(|timeout| transaction.now.steady.after(timeout)),
    }
}

/// Each stream with its place in the list. Like a link, this creates a stream that does not exist,
/// unless it is a job's. A dead job that has been retried stands for its successor.
fn heads_of(
    transaction: &mut Transaction,
    waiter: &Job,
    streams: &[StreamRef],
) -> Result<Vec<(u32, Address, Option<Head>)>> {
    let addresses = streams.iter().map(|stream| Address::new(&waiter.namespace, stream.clone()));
    transaction.prefetch_heads(addresses.clone());
    // A wait may name one job many times, and its successors are walked only once.
    let mut successors = HashMap::<JobId, JobId>::default();
    let with_head = |(index, mut address): (u32, Address)| {
        let mut head = transaction.head(&address)?;
        if head.as_ref().is_some_and(|head| head.state == StreamState::Failed)
            && let Some(dead) = address.stream.job()
            && let latest = match successors.get(&dead) {
                Some(latest) => *latest,
                None => Job::chain(transaction.view(), dead)?.last().map_or(dead, |job| job.id),
            }
            && *successors.entry(dead).or_insert(latest) != waiter.id
        {
            address = Address::of_job(&waiter.namespace, latest);
            head = transaction.head(&address)?;
        }
        if head.is_none() && !address.stream.is_reserved() {
            let created = head.insert(transaction.new_head(&address));
            transaction.put_head(address.clone(), created.clone());
        }
        Ok((index, address, head))
    };
    (0..).zip(addresses).map(with_head).collect()
}

fn watch(
    transaction: &mut Transaction,
    job: &mut Job,
    wait: &mut PendingWait,
    (index, address, head): (u32, Address, Head),
) -> Result<()> {
    let watch = Watch { job: job.id, key: wait.key.clone(), index };
    transaction.insert(keys::watch(head.id, wait.id, index), &watch)?;
    let awaited = AwaitedStream { stream: address.stream.clone(), id: head.id, index };
    transaction.insert(keys::awaited_stream(job.id, wait.id, index), &awaited)?;
    wait.open = wait.open.saturating_add(1);
    let journal = job.journal_mut();
    journal.awaited_streams = journal.awaited_streams.saturating_add(1);
    // Putting the head of a closed stream starts a new pass over its watches. One that is under way may
    // have gone past this watch.
    if head.waiters != Waiters::Waiting {
        transaction.put_head(address, Head { waiters: Waiters::Waiting, ..head });
    }
    Ok(())
}

/// Stores a wait whose streams are being watched, with its place in line and its deadline.
pub fn register(transaction: &mut Transaction, job: &mut Job, wait: &PendingWait) -> Result<()> {
    if let Some(name) = &wait.signal {
        transaction.insert(keys::signal_waits(job.id, name).number(wait.id.0), &wait.key)?;
    }
    if let Some(deadline) = wait.deadline {
        let chore = Chore::TimeOut(job.id, wait.key.clone());
        transaction.insert(keys::chore(Lane::Deadlines, deadline, wait.id.0), &chore)?;
    }
    let journal = job.journal_mut();
    journal.waits = journal.waits.saturating_add(1);
    transaction.insert(keys::wait(job.id, &wait.key), wait)
}

pub fn find(view: View, job: &Job, key: &Name) -> Result<Option<PendingWait>> {
    if job.has_waits() { view.get(&keys::wait(job.id, key)) } else { Ok(None) }
}

/// Takes one stream off those that a wait has yet to see close. The caller stores or ends the wait.
pub fn unwatch(
    transaction: &mut Transaction,
    job: &mut Job,
    wait: &mut PendingWait,
    (index, stream): (u32, StreamId),
) {
    transaction.delete(keys::watch(stream, wait.id, index));
    transaction.delete(keys::awaited_stream(job.id, wait.id, index));
    wait.open = wait.open.saturating_sub(1);
    let journal = job.journal_mut();
    journal.awaited_streams = journal.awaited_streams.saturating_sub(1);
}

/// Ends a wait with `event`, and lets its job go on.
pub fn end(
    transaction: &mut Transaction,
    job: &mut Job,
    wait: &PendingWait,
    event: JournalEvent,
) -> Result<()> {
    entries::note(transaction, job, &wait.key, event)?;
    remove_and_wake(transaction, job, wait)
}

pub fn remove_and_wake(
    transaction: &mut Transaction,
    job: &mut Job,
    wait: &PendingWait,
) -> Result<()> {
    remove(transaction, job, wait.clone())?;
    wake(job, transaction.now.steady);
    Ok(())
}

/// Makes a waiting job ready. One that is running finds out when its worker says that it waits.
pub fn wake(job: &mut Job, now: SteadyTime) {
    let journal = job.journal_mut();
    journal.woken_at = journal.entries;
    if job.phase == Phase::Waiting {
        job.schedule(job.due.max(now), now);
    }
}

fn remove(transaction: &mut Transaction, job: &mut Job, mut wait: PendingWait) -> Result<()> {
    if wait.open > 0 {
        for awaited in transaction.view().all(keys::awaited_streams(job.id, wait.id).all())? {
            unwatch(transaction, job, &mut wait, (awaited.index, awaited.id));
        }
    }
    if let Some(name) = &wait.signal {
        transaction.delete(keys::signal_waits(job.id, name).number(wait.id.0));
    }
    if let Some(deadline) = wait.deadline {
        transaction.delete(keys::chore(Lane::Deadlines, deadline, wait.id.0));
    }
    transaction.delete(keys::wait(job.id, &wait.key));
    let journal = job.journal_mut();
    journal.waits = journal.waits.saturating_sub(1);
    Ok(())
}

/// Keeps a signal, and offers it to the wait that has waited longest for one of its name.
pub fn receive(transaction: &mut Transaction, job: &mut Job, signal: &KeptSignal) -> Result<()> {
    inbox::keep(transaction, job, signal)?;
    let (view, line) = (transaction.view(), keys::signal_waits(job.id, &signal.name).all());
    let first = if job.has_waits() { view.first(line)? } else { None };
    match first.map(|key| find(view, job, &key)).transpose()?.flatten() {
        Some(wait) => offer_signal(transaction, job, &wait),
        None => Ok(()),
    }
}

/// Ends a wait with the oldest signal of its name, if one has come.
pub fn offer_signal(
    transaction: &mut Transaction,
    job: &mut Job,
    wait: &PendingWait,
) -> Result<()> {
    let offered = wait.signal.as_ref().map(|name| inbox::offer(transaction, job, name, &wait.key));
    let Some(signal) = offered.transpose()?.flatten() else { return Ok(()) };
    entries::add_for(transaction, job, (&wait.key, JournalEvent::Signalled), signal.record)?;
    remove_and_wake(transaction, job, wait)
}

/// Withdraws the wait `key`, if there is one. A signal that has ended it goes to the next wait.
pub fn withdraw(transaction: &mut Transaction, job: &mut Job, key: &Name) -> Result<()> {
    if let Some(wait) = find(transaction.view(), job, key)? {
        remove(transaction, job, wait)?;
    }
    let signal = inbox::take_back(transaction, job, key)?;
    signal.map_or(Ok(()), |signal| receive(transaction, job, &signal))
}

/// Withdraws the waits of a job that is ending. If it is retried, its successor begins them afresh.
pub fn withdraw_all(transaction: &mut Transaction, job: &mut Job) -> Result<()> {
    if !job.has_waits() {
        return Ok(());
    }
    for wait in transaction.view().all(keys::waits(job.id).all())? {
        if job.phase == Phase::Dead && wait.key.as_str() != AFTER {
            entries::note(transaction, job, &wait.key, JournalEvent::Forgotten)?;
        }
        remove(transaction, job, wait)?;
    }
    Ok(())
}

/// The first few of a job's waits.
pub fn describe(view: View, job: &Job, now: &Moment) -> Result<Vec<WaitInfo>> {
    if !job.has_waits() {
        return Ok(Vec::new());
    }
    let describe = |(_, PendingWait { id, key, open, any, signal, deadline })| {
        let shown = STREAMS_SHOWN.min(open as usize);
        let awaited = view.scan(keys::awaited_streams(job.id, id).all(), shown)?;
        let streams = awaited.into_iter().map(|(_, awaited)| awaited.stream).collect();
        Ok(WaitInfo { key, streams, open, any, signal, until: deadline.map(|it| now.wall_at(it)) })
    };
    view.scan(keys::waits(job.id).all(), WAITS_SHOWN)?.into_iter().map(describe).collect()
}
