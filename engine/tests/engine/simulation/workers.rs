//! Workers that succeed, fail, dawdle and vanish.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::atomic::Ordering;

use anabranch_engine::Engine;
use anabranch_types::*;
use futures::FutureExt;
use futures::future::{Either, select};

use super::flaw::Flaw;
use super::world::*;
use crate::shorthand::{claim_now, job};

/// A job whose payload begins with this enqueues another in its own stream.
pub const PARENT: &str = "parent";

/// Begins with the attempts that are `held` already.
pub async fn work(world: &World, held: Vec<(Lease, Data)>) {
    let mut held = VecDeque::from(held);
    loop {
        let given = match held.pop_front() {
            Some((lease, payload)) => attempt(world, lease, payload).await,
            None => Ok(world.call(async |engine| claim(world, engine).await).await.unwrap().jobs),
        };
        // A job that has been cancelled, or that another attempt has finished, may have gone with
        // its record.
        let given = given.unwrap_or_else(|error| {
            assert!(matches!(error.kind(), ErrorKind::LeaseLost | ErrorKind::NotFound), "{error}");
            Vec::new()
        });
        for ClaimedJob { lease, payload, .. } in given {
            note_given(world, lease);
            world.told.borrow_mut().payloads.push((lease.job, payload.clone()));
            held.push_back((lease, payload));
        }
    }
}

pub fn note_given(world: &World, lease: Lease) {
    let is_new = world.told.borrow_mut().leases.insert((lease.job, lease.attempt));
    assert!(is_new, "{lease:?} was given out twice");
}

/// Waits in line. Some claims leave it again, with notice or without.
pub async fn claim(world: &World, engine: &Engine) -> Result<Claimed> {
    let queue = if world.flaw == Some(Flaw::ClaimsGoAstray) { "astray" } else { QUEUE };
    let id = world.dice.below(100) as u64;
    let claimed = engine.claim(NS, Claim { wait: ENDLESS, id: Some(id), ..claim_now(queue, 2) });
    match world.dice.below(10) {
        8 => match select(claimed, pin!(world.dawdle())).await {
            Either::Left((claimed, _)) => claimed,
            Either::Right(_) => Err(Error::unavailable("the worker lost its connection")),
        },
        9 => {
            let end = async {
                world.dawdle().await;
                engine.end_claim(NS, EndClaim { queue: name(queue), id }).await
            };
            futures::join!(claimed, end).0
        }
        _ => claimed.await,
    }
}

/// This is for a moment at which nothing can run, so that every worker is in line. A later event
/// would often make up for a lost wake-up, and so hide it.
pub fn check_none_waits_in_vain(world: &World) {
    let odds = world.disk.odds.swap(0, Ordering::Relaxed);
    let queue = world.engine().get_queue(NS, QueueRef { queue: name(QUEUE) }).now_or_never();
    let (of, states) = (JobsOf::Queue(name(QUEUE)), vec![JobState::Ready, JobState::Running]);
    let list = ListJobs { of, states, page: PageRequest::default() };
    let has_group_limit = matches!(&queue, Some(Ok(it)) if it.settings.group_concurrency > 0);
    let jobs = has_group_limit.then(|| world.engine().list_jobs(NS, list).now_or_never().unwrap());
    world.disk.odds.store(odds, Ordering::Relaxed);
    let Ok(QueueInfo { settings, counts, .. }) = queue.unwrap() else { return };
    let is_at_limit = settings.concurrency > 0 && counts.running >= settings.concurrency.into();
    let is_held = match jobs {
        Some(Ok(jobs)) => is_each_group_at_limit(&jobs.items, settings.group_concurrency),
        Some(Err(_)) => return,
        None => false,
    };
    let has_rate = settings.rate > 0 || settings.group_rate > 0;
    let may_wait = settings.paused || has_rate || is_at_limit || is_held;
    assert!(counts.ready == 0 || may_wait, "workers wait beside a ready job");
}

fn is_each_group_at_limit(jobs: &[JobInfo], concurrency: u32) -> bool {
    let in_state = |state| jobs.iter().filter(move |job| job.state == state);
    in_state(JobState::Ready).all(|ready| {
        in_state(JobState::Running).filter(|it| it.group == ready.group).count()
            >= concurrency as usize
    })
}

/// The jobs of a batch, with their payloads.
pub fn jobs_of((append, ack): &(Append, Ack)) -> impl Iterator<Item = (JobId, Data)> {
    let payloads = append.entries.decode().filter_map(|entry| match entry {
        Entry::Job(job) => Some(job.payload),
        _ => None,
    });
    ack.jobs.iter().copied().zip(payloads)
}

pub fn check_payloads(told: &Told) {
    let sent: BTreeMap<_, _> = told.acknowledged.values().flatten().flat_map(jobs_of).collect();
    for (job, payload) in &told.payloads {
        assert!(sent.get(job).is_none_or(|sent| sent == payload), "job {job}'s payload");
    }
}

/// Gives the job that its verdict brought, if any.
async fn attempt(world: &World, lease: Lease, payload: Data) -> Result<Vec<ClaimedJob>> {
    let is_parent = payload.bytes.starts_with(PARENT.as_bytes());
    let line = if is_parent { job(QUEUE) } else { Entry::Data(payload.clone()) };
    let line = Append::new(StreamRef::of_job(lease.job), vec![line]);
    let line = Append { producer: identity(&Name::WORKER, lease.attempt, 0), ..line };
    if world.dice.one_in(2) {
        world.call(async |engine| engine.append(NS, line.clone()).await).await?;
    }
    if world.dice.one_in(3) {
        let renew = Renew { queue: name(QUEUE), leases: vec![lease] };
        world
            .call(async |engine| engine.renew(NS, renew.clone()).await)
            .await?
            .answers
            .remove(0)?;
    }
    let said = format!("{} by attempt {}", payload.bytes.escape_ascii(), lease.attempt);
    let (verdict, outcome) = match world.dice.below(10) {
        0 => return Ok(Vec::new()),
        1 => (Verdict::Release, None),
        2 | 3 => (Verdict::Retry { error: said, after: None }, None),
        4 => (Verdict::Fail { error: said.clone() }, Some(Outcome::Failed(Data::text(said)))),
        _ => {
            let result = Some(Data::text(said));
            (Verdict::Complete(result.clone()), Some(Outcome::Completed(result)))
        }
    };
    let note = |accepted| {
        let endings = &mut world.told.borrow_mut().endings;
        endings.entry(lease.job).or_default().extend(outcome.clone().map(|it| (it, accepted)));
    };
    note(false);
    let mut reply = report(world, FinishedAttempt { lease, verdict }).await?;
    reply.answers.remove(0)?;
    note(true);
    Ok(reply.jobs)
}

async fn report(world: &World, attempt: FinishedAttempt) -> Result<FinishedAndClaimed> {
    let (queue, attempts) = (name(QUEUE), vec![attempt]);
    if world.dice.one_in(2) {
        let request = FinishAndClaim { queue, attempts, lease: None };
        return world.call(async |engine| engine.finish_and_claim(NS, request.clone()).await).await;
    }
    let request = Finish { queue, attempts };
    let Answers { answers } =
        world.call(async |engine| engine.finish(NS, request.clone()).await).await?;
    Ok(FinishedAndClaimed { answers, jobs: Vec::new() })
}
