//! Reads jobs and queues. The writer goes on meanwhile, so a job that a listing finds in an index
//! is checked against its own row.

use anabranch_types::{
    Body, Data, Error, ErrorKind, FindJob, JobId, JobInfo, JobState, JobsOf, Name, Outcome, Page,
    QueueInfo, Result, StreamId, Timestamp, escape_part,
};
use bytes::Bytes;

use super::journal::waits;
use super::{history, holds, push};
use crate::clock::Moment;
use crate::log::read;
use crate::schema::{Address, Head, Job, Logged, Queue, QueueName, codec, keys};
use crate::state::paging::{self, PAGE_BYTES, Paging};
use crate::state::{View, unless_damaged};

/// Reads payloads from their records. Jobs that were enqueued together mostly run together, so
/// the neighbours of the last one are kept.
pub struct Payloads<'a> {
    view: View<'a>,
    nearby: Option<(StreamId, Vec<Logged>)>,
}

impl<'a> Payloads<'a> {
    pub fn new(view: View<'a>) -> Payloads<'a> {
        Payloads { view, nearby: None }
    }

    pub fn of(&mut self, job: &Job) -> Result<Data> {
        const NEARBY_BYTES: usize = 16 * 1024;
        let Some(source) = &job.source else {
            return payload(Some(&self.view.record(StreamId(job.id.0), 0)?));
        };
        let kept = self.nearby.as_ref().filter(|(stream, _)| *stream == source.id);
        if let Some(logged) = kept
            .and_then(|(_, records)| records.iter().find(|logged| logged.offset == source.offset))
        {
            return payload(Some(logged));
        }
        let records = self.view.records(source.id, source.offset..u64::MAX, NEARBY_BYTES)?;
        payload(self.nearby.insert((source.id, records)).1.first())
    }
}

fn payload(logged: Option<&Logged>) -> Result<Data> {
    match logged.and_then(Logged::structure) {
        Some(Body::Job(job)) => Ok(job.payload.clone()),
        _ => Err(Error::corrupt("the store is damaged: a job's record is not where its row says")),
    }
}

pub fn job(view: View, namespace: &Name, id: JobId, now: &Moment) -> Result<JobInfo> {
    describe(view, &mut Payloads::new(view), Job::find_even_if_retried(view, namespace, id)?, now)
}

pub fn unique_job(view: View, namespace: &Name, wanted: &FindJob, now: &Moment) -> Result<JobInfo> {
    let FindJob { queue, unique } = wanted;
    let id = view.get(&keys::unique(Queue::find(view, namespace, queue)?.id, unique))?;
    let missing =
        || Error::not_found(format!("queue {queue} has no job with the unique key {unique}"));
    job(view, namespace, id.ok_or_else(missing)?, now)
}

fn describe(view: View, payloads: &mut Payloads, job: Job, now: &Moment) -> Result<JobInfo> {
    let mut details = || {
        let failure =
            |offset: &u64| history::failure(view.record(StreamId(job.id.0), *offset)?.decode()?);
        let ending = job.state().is_final().then(|| ending(view, &job)).transpose()?;
        Ok((payloads.of(&job)?, job.failures.iter().map(failure).collect::<Result<_>>()?, ending))
    };
    let (payload, failures, ending) =
        details().or_else(|error| is_gone(view, &job).and(Err(error)))?;
    let (outcome, finished) = ending.unzip();
    // Damage to the rows of its queue or its group must not hide the job.
    let queue = unless_damaged(Queue::get(view, &job.namespace, &job.queue))?;
    let queue = queue.filter(|queue| queue.id == job.queue_id);
    Ok(JobInfo {
        hold: unless_damaged(holds::of_job(view, &job, queue.as_ref(), now))?,
        max_attempts: job.terms.max_attempts.or(queue.map(|queue| queue.settings.max_attempts)),
        failed_attempts: job.failed,
        finished,
        id: job.id,
        waits: waits::describe(view, &job, now)?,
        successor: job.successor,
        state: job.state(),
        queue: job.queue,
        source: job.source.map(|source| source.stream),
        payload,
        priority: job.terms.priority,
        key: job.terms.key,
        attempts: job.attempt,
        enqueued: job.enqueued,
        due: now.wall_at(job.due),
        failures,
        outcome: outcome.flatten(),
        origin: job.origin,
        unique: job.terms.unique,
        group: job.terms.group,
    })
}

/// How and when a finished job ended.
fn ending(view: View, job: &Job) -> Result<(Option<Outcome>, Timestamp)> {
    let head = read::head(view, &job.address())?;
    Ok((read::outcome(view, &head)?, head.updated))
}

/// Describes a job for a listing, which passes over one that has been dropped since it was found.
pub fn unless_gone(
    view: View,
    payloads: &mut Payloads,
    job: Job,
    now: &Moment,
) -> Result<Option<JobInfo>> {
    match describe(view, payloads, job, now) {
        Err(error) if *error.kind() == ErrorKind::NotFound => Ok(None),
        info => info.map(Some),
    }
}

/// About how many bytes a job adds to a reply.
pub fn size_of_info(info: &JobInfo) -> usize {
    let result = info.outcome.as_ref().and_then(Outcome::data).map_or(0, Data::size);
    let errors: usize = info.failures.iter().map(|failure| failure.error.len()).sum();
    info.payload.size() + result + errors
}

/// Fails as not found if the job, or its record, has been dropped since its row was read.
fn is_gone(view: View, job: &Job) -> Result<()> {
    Job::find_even_if_retried(view, &job.namespace, job.id)?;
    let Some(source) = &job.source else { return Ok(()) };
    let head = view.head(&Address::new(&job.namespace, source.stream.clone()))?;
    let retained = head.is_some_and(|head| head.id == source.id && head.floor <= source.offset);
    retained
        .then_some(())
        .ok_or_else(|| Error::not_found(format!("the record of job {} has been dropped", job.id)))
}

pub fn jobs(
    view: View,
    namespace: &Name,
    of: &JobsOf,
    states: &[JobState],
    paging: &Paging,
    now: &Moment,
) -> Result<Page<JobInfo>> {
    let states: Vec<_> = JobState::ALL
        .into_iter()
        .filter(|state| states.is_empty() || states.contains(state))
        .collect();
    let candidates = match of {
        JobsOf::Queue(queue) => {
            in_queue(view, &Queue::find(view, namespace, queue)?, &states, paging)?
        }
        JobsOf::Workflow(workflow) => in_workflow(view, namespace, workflow, &states, paging)?,
    };
    let next = candidates.get(paging.limit - 1).map(|(key, _)| paging::token(key));
    let (mut payloads, mut items, mut bytes) = (Payloads::new(view), Vec::new(), 0);
    for (key, id) in candidates {
        let job = id.map(|id| view.get(&keys::job(id))).transpose()?.flatten();
        // A job's record stands for its successor once it has one.
        let job = job.map(|job| job.latest(view)).transpose()?;
        let Some(job) = job.filter(|job| !job.dismissed && states.contains(&job.state())) else {
            continue;
        };
        let Some(info) = unless_gone(view, &mut payloads, job, now)? else { continue };
        bytes += size_of_info(&info);
        items.push(info);
        if bytes >= PAGE_BYTES {
            return Ok(Page { items, next: Some(paging::token(&key)) });
        }
    }
    Ok(Page { items, next })
}

/// At most a page's limit of places to resume after, each with the job that may be there.
type Candidates = Vec<(Bytes, Option<JobId>)>;

fn in_queue(view: View, queue: &Queue, states: &[JobState], paging: &Paging) -> Result<Candidates> {
    let mut found = Vec::new();
    for state in states {
        let jobs = view.scan(
            keys::retained(queue.id, *state).all().after(&paging.after),
            paging.limit - found.len(),
        )?;
        found.extend(jobs.into_iter().map(|(key, id)| (key, Some(id))));
    }
    Ok(found)
}

/// A place is the key of a stream's head, and of a row of that stream unless all have been seen.
fn in_workflow(
    view: View,
    namespace: &Name,
    workflow: &Name,
    states: &[JobState],
    paging: &Paging,
) -> Result<Candidates> {
    let (last_head, last_row): (&[u8], Option<&[u8]>) = match paging.after.as_slice() {
        [] => (&[], None),
        after => postcard::from_bytes(after).map_err(|_| paging::bad_token())?,
    };
    let heads = keys::heads(namespace, &format!("{}/", escape_part(workflow))).all();
    let heads = if last_row.is_some() { heads.from(last_head) } else { heads.after(last_head) };
    let mut found = Vec::new();
    for (head_key, (_, head)) in view.scan_heads(heads, paging.limit)? {
        let after = last_row.filter(|_| head_key == last_head).unwrap_or_default();
        let rows = in_stream(view, &head, states, after, paging.limit.saturating_sub(found.len()))?;
        for (row, id) in rows.into_iter().map(|(row, id)| (Some(row), id)).chain([(None, None)]) {
            found.push((codec::encode(&(&head_key, row))?.into(), id));
        }
    }
    found.truncate(paging.limit);
    Ok(found)
}

fn in_stream(
    view: View,
    head: &Head,
    states: &[JobState],
    after: &[u8],
    limit: usize,
) -> Result<Candidates> {
    let offsets = if head.has_references { head.floor..head.next } else { 0..0 };
    if states.contains(&JobState::Succeeded) || states.contains(&JobState::Cancelled) {
        let references =
            view.scan(keys::references(head.id).numbers(offsets).after(after), limit)?;
        return Ok(references
            .into_iter()
            .map(|(key, row)| (key, row.owns_job.then_some(JobId(row.id.0))))
            .collect());
    }
    let needed = view.scan(keys::holds(head.id).numbers(offsets).after(after), limit)?;
    Ok(needed.into_iter().map(|(key, id)| (key, Some(id))).collect())
}

pub fn named_queue(view: View, name: &QueueName, now: &Moment) -> Result<QueueInfo> {
    queue(view, &name.namespace, Queue::find(view, &name.namespace, &name.queue)?, now)
}

pub fn queue(view: View, namespace: &Name, queue: Queue, now: &Moment) -> Result<QueueInfo> {
    let ready = (queue.counts.ready > 0).then(|| view.first(queue.oldest_ready.ready(queue.id)));
    let oldest =
        ready.transpose()?.flatten().map(|id| view.get(&keys::job(id))).transpose()?.flatten();
    let target = push::shown(view, namespace, &queue)?;
    let Queue { name, settings, counts, .. } = queue;
    Ok(QueueInfo {
        name,
        settings,
        counts,
        oldest_ready: oldest.map(|job| now.steady.since(job.due)),
        target,
    })
}

pub fn queues(
    view: View,
    namespace: &Name,
    paging: &Paging,
    now: &Moment,
) -> Result<Page<QueueInfo>> {
    let queues = view.scan(keys::queues(namespace).all().after(&paging.after), paging.limit)?;
    paging.page(queues, |row| queue(view, namespace, row, now))
}
