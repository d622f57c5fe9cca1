//! Holds the screen's suspects to the invariants of streams and jobs, by looking up all that they
//! need. Each function notes what is wrong, and returns the changes that would mend it.

use std::ops::Range;
use std::time::Duration;

use anabranch_types::{
    Data, Entries, Entry, ErrorKind, JobId, Name, Offset, Outcome, Result, StreamId, StreamState,
    Timestamp,
};
use bytes::Bytes;

use super::findings::Findings;
use super::rows::{ROWS_PER_SCAN, for_each};
use super::screen::{LOST_HEADER, QueueCounts, Screened};
use super::{forks, groups, link_rows};
use crate::clock::{Moment, Stamp, SteadyTime};
use crate::jobs::{index, inspect};
use crate::log;
use crate::schema::{
    Address, Chore, DelayAlarm, Frame, Head, Job, Journal, Key, Lane, Logged, Phase, Queue,
    QueueName, Records, Schedule, ScheduleName, TickClock, chunk, keys,
};
use crate::state::paging::PAGE_BYTES;
use crate::state::{FirstRows, Layer, State, Transaction, View};
use crate::store::{Budget, Space};

const LOST_RECORDS_PER_CHUNK: usize = 500;

struct Audit<'a, 'b> {
    view: View<'a>,
    fixes: Transaction<'b>,
    screened: &'a Screened,
    findings: &'a mut Findings,
}

fn audit(
    state: &State,
    screened: &Screened,
    findings: &mut Findings,
    run: impl FnOnce(&mut Audit) -> Result<()>,
) -> Result<Option<Layer>> {
    let mut first_rows = FirstRows::default();
    let now = Moment { stamp: state.progress().watermark, ..Moment::default() };
    let fixes = Transaction::begin(state, None, &mut first_rows, now);
    let mut audit = Audit { view: View::durable(state), fixes, screened, findings };
    run(&mut audit)?;
    Ok(audit.fixes.finish())
}

/// What to do about records that are lost. Standing in takes time and memory for each.
#[derive(Clone, Copy, PartialEq)]
pub enum Lost {
    Report,
    StandIn,
}

/// Audits streams, and the sweeps and age limits that work on them.
pub fn streams(
    state: &State,
    screened: &Screened,
    findings: &mut Findings,
    on_loss: Lost,
) -> Result<Option<Layer>> {
    (findings.streams, findings.records) = (0, 0);
    audit(state, screened, findings, |audit| {
        audit.findings.problems.extend(screened.agenda.schedule_lost_chores(&mut audit.fixes)?);
        audit.forks(state, on_loss)?;
        if screened.suspects.is_empty() {
            (audit.findings.streams, audit.findings.records) = (screened.streams, screened.records);
            return Ok(());
        }
        for index in keys::all_heads() {
            let mut after = Bytes::new();
            while let heads = audit.view.scan_heads(index.all().after(&after), ROWS_PER_SCAN)?
                && let Some((last, _)) = heads.last()
            {
                after = last.clone();
                for (_, (address, head)) in heads {
                    audit.stream(state, address, head, on_loss)?;
                }
            }
        }
        Ok(())
    })
}

/// Audits jobs, and every schedule, queue and group.
pub fn jobs(state: &State, screened: &Screened, findings: &mut Findings) -> Result<Option<Layer>> {
    (findings.jobs, findings.push_queues) = (0, 0);
    audit(state, screened, findings, |audit| {
        let (view, mut recounted) = (audit.view, QueueCounts::default());
        let counts = if screened.suspects.is_empty() {
            audit.findings.jobs = screened.jobs;
            &screened.counts
        } else {
            for index in keys::all_job_indexes() {
                for_each(view, index, |key, id| audit.index_row(key, id))?;
            }
            for_each(view, keys::chores(Lane::Jobs), |key, chore| {
                if let Chore::ExpireJob(id) = chore { audit.index_row(key, id) } else { Ok(()) }
            })?;
            for_each(view, keys::all_jobs(), |_, job| audit.job(job, &mut recounted))?;
            &recounted
        };
        for clock in TickClock::ALL {
            for_each(view, keys::tick_alarms(clock), |key, name| audit.tick_alarm(key, &name))?;
        }
        for_each(view, keys::all_schedules(), |_, schedule| audit.schedule(&schedule))?;
        for_each(view, keys::all_queues(), |key, queue| audit.queue(key, queue, counts))?;
        audit.findings.problems.extend(groups::audit(&mut audit.fixes)?);
        Ok(())
    })
}

impl Audit<'_, '_> {
    fn forks(&mut self, state: &State, on_loss: Lost) -> Result<()> {
        let forks::Audited { problems, shared } =
            forks::audit(self.view, &mut self.fixes, self.screened)?;
        self.findings
            .problems
            .extend(problems.iter().map(|(address, it)| about_stream(address, it)));
        for forks::SharedRecords { address, owner, offsets } in shared {
            let part =
                Head { floor: offsets.start, next: offsets.end, ..Head::new(owner, Timestamp(0)) };
            self.records(state, &address, &part, on_loss)?;
        }
        Ok(())
    }

    fn stream(
        &mut self,
        state: &State,
        address: Address,
        mut head: Head,
        on_loss: Lost,
    ) -> Result<()> {
        self.findings.streams += 1;
        if !self.screened.suspects.contains(head.id.0) {
            self.findings.records += head.next.saturating_sub(head.floor);
            return Ok(());
        }
        let own = self.records(state, &address, &head, on_loss)?;
        self.findings.records += own + (head.own_floor() - head.floor);
        for target in link_rows::mend_backlinks(&mut self.fixes, &address, &head)? {
            let problem = format!("links {target}, which lacks its backlink");
            self.findings.problems.push(about_stream(&address, &problem));
        }

        let known = self.findings.problems.len();
        let lacks = self.screened.agenda.mend_head(&mut self.fixes, &address, &mut head)?;
        self.findings.problems.extend(lacks.iter().map(|lack| about_stream(&address, lack)));
        self.mark_if_followed(&address, &mut head)?;
        self.close_if_jobless(&address, &mut head, on_loss)?;
        if on_loss == Lost::StandIn && self.findings.problems.len() > known {
            self.fixes.put_head(address, head);
        }
        Ok(())
    }

    /// Checks a stream's own records, and gives how many are sound.
    fn records(
        &mut self,
        state: &State,
        address: &Address,
        head: &Head,
        on_loss: Lost,
    ) -> Result<u64> {
        let (mut next, mut last) = (head.own_floor(), (Stamp::default(), head.updated));
        let mut sound = 0;
        while next < head.next {
            let records = self.view.records(head.id, next..head.next, PAGE_BYTES);
            match records.and_then(decodable) {
                Ok(records) => {
                    last = records.last().map_or(last, |logged| (logged.stamp, logged.time));
                    sound += records.len() as u64;
                    next += records.len() as u64;
                    for logged in &records {
                        if link_rows::mend_reference(&mut self.fixes, head, logged)? {
                            let problem = format!("lacks the link row of record {}", logged.offset);
                            self.findings.problems.push(about_stream(address, &problem));
                        }
                    }
                }
                Err(error) if *error.kind() == ErrorKind::Corrupt => {
                    let found = next_packed(state, head.id, next)?;
                    let lost = next..found.map_or(head.next, |found| found.min(head.next));
                    self.findings
                        .problems
                        .push(about_stream(address, &format!("lacks records {lost:?}")));
                    next = lost.end;
                    if on_loss == Lost::StandIn {
                        self.stand_in(head, lost, last)?;
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(sound)
    }

    /// Without the flag, a trim would not look for the stream's consumers.
    fn mark_if_followed(&mut self, address: &Address, head: &mut Head) -> Result<()> {
        let consumers = keys::consumers(&address.namespace).name(address.stream.as_str());
        if !head.has_consumers
            && (self.view.first(consumers.all())?.is_some()
                || self.view.first(keys::pins(head.id).all())?.is_some())
        {
            self.findings.problems.push(about_stream(address, "does not know of its consumers"));
            head.has_consumers = true;
        }
        Ok(())
    }

    /// Only its job closes a job's stream, so without one every wait on it would last for ever.
    fn close_if_jobless(
        &mut self,
        address: &Address,
        head: &mut Head,
        on_loss: Lost,
    ) -> Result<()> {
        let Some(id) = address.stream.job().filter(|_| !head.is_closed()) else { return Ok(()) };
        if self.view.get(&keys::job(id))?.is_some() {
            return Ok(());
        }
        self.findings.problems.push(format!("job {id} is missing, and its stream is open"));
        if on_loss == Lost::StandIn {
            self.fixes.now.wall = head.updated;
            log::record(&mut self.fixes, head, &Entry::Close(Outcome::Failed(blank())));
        }
        Ok(())
    }

    fn stand_in(
        &mut self,
        head: &Head,
        lost: Range<Offset>,
        (stamp, time): (Stamp, Timestamp),
    ) -> Result<()> {
        let entry = |offset| match head.state {
            state if state == StreamState::Open || offset + 1 < head.next => Entry::Data(blank()),
            StreamState::Cancelled => Entry::Close(Outcome::Cancelled),
            StreamState::Failed => Entry::Close(Outcome::Failed(blank())),
            _ => Entry::Close(Outcome::Completed(Some(blank()))),
        };
        for first in lost.clone().step_by(LOST_RECORDS_PER_CHUNK) {
            let entries: Vec<_> =
                (first..lost.end).take(LOST_RECORDS_PER_CHUNK).map(entry).collect();
            let (count, entries) = (entries.len() as u32, Entries::new(&entries).into_bytes());
            let frame =
                Frame { first, count, stamp, time, origin: None, targets: Vec::new(), entries };
            let key = keys::chunks(head.id).number(frame.next() - 1);
            self.fixes.put_encoded(key, &chunk::Encoder::default().encode(&[frame])?);
        }
        Ok(())
    }

    fn index_row(&mut self, key: Bytes, id: JobId) -> Result<()> {
        let belongs = |job: Job| index::indexed_under(&job).any(|own| *own == *key);
        if self.screened.suspects.contains(id.0)
            && !self.view.get(&keys::job(id))?.is_some_and(belongs)
        {
            self.findings.problems.push(format!(
                "an index names job {id}, which is missing or does not belong there"
            ));
            self.fixes.delete(key);
        }
        Ok(())
    }

    fn job(&mut self, job: Job, counts: &mut QueueCounts) -> Result<()> {
        let (mut mended, suspects) = (job.clone(), &self.screened.suspects);
        let is_suspect = suspects.contains(job.id.0) || suspects.contains(job.queue_id.0);
        if is_suspect && let Some(cause) = self.why_unusable(&job)? {
            self.findings.problems.push(format!("{} and cannot be kept: {cause}", job.describe()));
            let stream = StreamId(job.id.0);
            self.fixes.delete_stream(job.address(), stream);
            // This lets go of the finished jobs that it enqueued. The next audit drops the others.
            let release = Chore::Release {
                stream,
                offsets: 0..Offset::MAX,
                forced: true,
                records: Records::Deleted,
            };
            self.fixes.schedule(&release, Duration::ZERO)?;
            return index::rewrite(&mut self.fixes, &job, None);
        }
        self.restore_predecessor(&job)?;
        let mut has_every_row = true;
        for key in index::indexed_under(&job).filter(|_| is_suspect) {
            has_every_row &= self.view.contains(&key)?;
        }
        // A job that is sound in itself may be waiting behind one that has just been dropped.
        if index::take_lost_turn(self.fixes.view(), &mut mended)? || !has_every_row {
            self.findings.problems.push(format!("{} and is missing from an index", job.describe()));
            index::rewrite(&mut self.fixes, &job, Some(&mended))?;
        }
        self.findings.jobs += 1;
        *counts.entry(job.queue_id.0).or_default().of(mended.state()) += u64::from(!job.dismissed);
        Ok(())
    }

    /// A retried job is in no index, and yet its id, and its workflow's record, lead to the successor only
    /// through its row. A delete takes the stream too.
    fn restore_predecessor(&mut self, job: &Job) -> Result<()> {
        let is_suspect = |id: &JobId| *id < job.id && self.screened.suspects.contains(id.0);
        let Some(id) = job.predecessor.filter(is_suspect) else { return Ok(()) };
        let head = self.view.head(&Address::of_job(&job.namespace, id))?;
        let stays = |head: Head| head.id.0 == id.0 && !head.is_being_deleted;
        if !head.is_some_and(stays) || self.view.get(&keys::job(id))?.is_some() {
            return Ok(());
        }
        self.findings
            .problems
            .push(format!("job {id}, which was retried as {}, is missing", job.id));
        let journal = job.journal.as_ref().filter(|journal| journal.home <= id);
        let dead = Job {
            id,
            phase: Phase::Dead,
            dismissed: true,
            expires: if job.source.is_some() { job.expires } else { Some(job.due) },
            origin: job.origin.filter(|origin| *origin != id),
            failures: Vec::new(),
            journal: journal.map(|it| Box::new(Journal { has_children: true, ..it.inherited() })),
            successor: Some(job.id),
            predecessor: None,
            retries: job.retries.saturating_sub(1),
            ..job.clone()
        };
        index::rewrite(&mut self.fixes, &dead, Some(&dead))
    }

    fn why_unusable(&self, job: &Job) -> Result<Option<String>> {
        if job.dismissed {
            return Ok(None);
        }
        let queue = Queue::get(self.view, &job.namespace, &job.queue)?
            .filter(|queue| queue.id == job.queue_id);
        if job.is_needed() && queue.is_none() {
            return Ok(Some("its queue is missing".into()));
        }
        if self.view.head(&job.address())?.is_none_or(|head| head.id.0 != job.id.0) {
            return Ok(Some("its stream is missing".into()));
        }
        match inspect::job(self.view, &job.namespace, job.id, &self.fixes.now) {
            Err(error) if error.is_retryable() => Err(error),
            // A finished job whose record was trimmed is only waiting for its sweep.
            Err(error) if job.is_needed() || *error.kind() != ErrorKind::NotFound => {
                Ok(Some(error.to_string()))
            }
            _ => Ok(None),
        }
    }

    fn queue(&mut self, key: Bytes, mut queue: Queue, counts: &QueueCounts) -> Result<()> {
        let (namespace, key) = (keys::namespace_of(&key)?, Key::from_scan(&key));
        let counts = counts.get(&queue.id.0).copied().unwrap_or_default();
        if counts.delayed > 0 && !self.has_alarm_in_time(&namespace, &queue)? {
            self.findings
                .problems
                .push(format!("queue {} has lost its alarm for delays", queue.name));
            queue.set_alarm(&mut self.fixes, &namespace, DelayAlarm::from_scratch(queue.id))?;
            self.fixes.put(key.clone(), &queue)?;
        }
        if let Some(target) = queue.target
            && self.view.get(&keys::targets().number(target.0))?.is_none()
        {
            self.findings.problems.push(format!("queue {} has lost its push target", queue.name));
            queue.target = None;
            self.fixes.put(key.clone(), &queue)?;
        }
        self.findings.push_queues += u64::from(queue.target.is_some());
        if queue.counts == counts {
            return Ok(());
        }
        self.findings
            .problems
            .push(format!("queue {} counts {:?}, and has {counts:?}", queue.name, queue.counts));
        queue.counts = counts;
        self.fixes.put(key, &queue)
    }

    fn tick_alarm(&mut self, key: Bytes, name: &ScheduleName) -> Result<()> {
        let schedule = self.view.get(&keys::schedule(name))?;
        let mut alarms = schedule.iter().flat_map(Schedule::alarms);
        if !alarms.any(|alarm| keys::tick_alarm(&alarm).into_bytes() == key) {
            let problem = "is missing, or has an alarm that is not its own";
            self.findings.problems.push(about_schedule(name, problem));
            self.fixes.delete(key);
        }
        Ok(())
    }

    fn schedule(&mut self, schedule: &Schedule) -> Result<()> {
        let name = &schedule.name;
        for key in schedule.alarms().map(|alarm| keys::tick_alarm(&alarm)) {
            if self.view.get(&key)?.as_ref() != Some(name) {
                self.findings.problems.push(about_schedule(name, "has lost its alarm"));
                self.fixes.put(key, name)?;
            }
        }
        Ok(())
    }

    /// Whether the queue will find its first delayed job, with the fixes to its jobs so far.
    fn has_alarm_in_time(&self, namespace: &Name, queue: &Queue) -> Result<bool> {
        let first = self.fixes.view().scan(keys::delayed(queue.id).all(), 1)?.pop();
        let Some((key, id)) = first else { return Ok(true) };
        let Some(alarm) = &queue.alarm else { return Ok(false) };
        let is_indexed = self.view.get(&keys::delay_alarm(alarm))?
            == Some(QueueName::new(namespace, &queue.name));
        Ok(is_indexed && alarm.start <= (SteadyTime(keys::second_number(&key)), id.0))
    }
}

fn about_stream(Address { namespace, stream }: &Address, problem: &str) -> String {
    format!("stream {stream} of namespace {namespace} {problem}")
}

fn about_schedule(ScheduleName { namespace, queue, name }: &ScheduleName, problem: &str) -> String {
    format!("schedule {name} of queue {queue} in namespace {namespace} {problem}")
}

/// The first of `records` that can be decoded. A read passes data on without looking into it.
fn decodable(mut records: Vec<Logged>) -> Result<Vec<Logged>> {
    let damage = |(index, logged): (usize, &Logged)| Some((index, logged.decode().err()?));
    match records.iter().enumerate().find_map(damage) {
        Some((0, error)) => return Err(error),
        Some((index, _)) => records.truncate(index),
        None => {}
    }
    Ok(records)
}

fn blank() -> Data {
    Data::default().with_header(LOST_HEADER, "true")
}

/// The first offset after `missing` that a chunk holds.
fn next_packed(state: &State, stream: StreamId, missing: Offset) -> Result<Option<Offset>> {
    let chunks = keys::chunks(stream).numbers(missing..Offset::MAX).range;
    let Some((key, stored)) = state.store.scan(Space::Packed, &chunks, Budget::rows(1))?.pop()
    else {
        return Ok(None);
    };
    let first = chunk::Frames::of(&key, &stored).ok().and_then(|mut frames| frames.next()?.ok());
    let after_chunk = keys::last_number(&key).saturating_add(1);
    Ok(Some(first.map_or(after_chunk, |frame| frame.first).max(missing + 1)))
}
