//! Workers that run each job's script from the top, and that fail, dawdle and die.

use std::pin::pin;
use std::time::Duration;

use anabranch_types::*;
use futures::FutureExt;
use futures::future::{Either, LocalBoxFuture, join_all, select};

use super::attempt::{Attempt, Ran, Stop};
use super::script::*;
use crate::simulation::flaw::Flaw;
use crate::simulation::workers;
use crate::simulation::world::*;

/// A result of this size is not copied into its journal row.
const LARGE_BYTES: usize = 9_000;

pub async fn work(cast: &Cast<'_>) {
    let world = cast.world;
    loop {
        let claimed = world.call(async |engine| workers::claim(world, engine).await).await;
        for ClaimedJob { lease, payload, origin, has_journal, .. } in claimed.unwrap().jobs {
            workers::note_given(world, lease);
            let (attempt, job) = (Attempt::new(world, lease), text_of(&payload));
            let handler = Handler { cast, attempt, job, is_successor: origin.is_some() };
            let verdict = match handler.run(has_journal).await {
                Ok(()) => Verdict::Complete(Some(payload.clone())),
                Err(Stop::Verdict(verdict)) => verdict,
                Err(Stop::Gone) => continue,
            };
            let attempts = vec![FinishedAttempt { lease, verdict }];
            let finish = Finish { queue: name(QUEUE), attempts };
            let finished = world.call(async |engine| engine.finish(NS, finish.clone()).await).await;
            let _gone = finished.unwrap().answers.remove(0).map_err(Stop::from);
        }
    }
}

struct Handler<'a> {
    cast: &'a Cast<'a>,
    attempt: Attempt<'a>,
    job: &'a str,
    is_successor: bool,
}

impl Handler<'_> {
    async fn run(&self, has_journal: bool) -> Ran {
        let (world, mut children) = (self.cast.world, Vec::new());
        let predecessor = self.cast.predecessors.borrow().get(self.job).copied();
        if let Some(job) = predecessor.filter(|_| !self.is_successor) {
            let has_succeeded = |it: &Outcome| matches!(it, Outcome::Completed(_));
            assert!(self.has_ended(job, has_succeeded).await, "a job started before its turn");
        }
        if has_journal {
            self.attempt.read(None).await?;
        }
        for (number, action) in self.cast.script(self.job).iter().enumerate() {
            match action {
                Action::Say => self.attempt.say(OUTSIDE).await?,
                Action::Steps(steps) => self.at_once(steps).await?,
                Action::Spawn(after) => {
                    let child = self.spawn(number, *after, children.last().copied()).await?;
                    // A job cannot wait for one that runs after it.
                    children.extend((!matches!(after, SpawnAfter::Parent)).then_some(child));
                }
                Action::Wait(pause) => self.wait(number, pause, &children).await?,
            }
            if world.dice.one_in(20) {
                return Err(Stop::Verdict(Verdict::Release));
            }
        }
        Ok(())
    }

    fn at_once<'b>(&'b self, steps: &'b [Step]) -> LocalBoxFuture<'b, Ran> {
        join_all(steps.iter().map(|step| self.step(step))).map(Result::from_iter).boxed_local()
    }

    async fn step(&self, Step { key, nested }: &Step) -> Ran {
        let (attempt, dice) = (&self.attempt, &self.cast.world.dice);
        let give_up = || match dice.one_in(4) {
            true => Stop::Verdict(Verdict::Fail { error: key.clone() }),
            false => Stop::Verdict(Verdict::Retry { error: key.clone(), after: None }),
        };
        if self.is_finished(key) {
            return Ok(());
        }
        if !attempt.call(key).has_standing_error {
            match dice.one_in(4) {
                true => attempt.say_in_child_stream(key).await?,
                false => attempt.say(key).await?,
            }
            if let Err(stop) = self.at_once(nested).await {
                attempt.note(key, JournalEvent::Raised).await?;
                return Err(stop);
            }
            attempt.say(key).await?;
            if !dice.one_in(3) {
                let padding = " ".repeat(if dice.one_in(12) { LARGE_BYTES } else { 0 });
                return self
                    .finish(key, format!("{:?}{padding}", attempt.lease), None)
                    .await
                    .map(drop);
            }
            attempt.note(key, JournalEvent::Raised).await?;
            if dice.one_in(4) {
                return Err(give_up());
            }
            attempt.note(key, JournalEvent::Caught).await?;
        }
        // A handler may raise an error again that it had caught.
        if dice.one_in(5) {
            attempt.note(key, JournalEvent::Forgotten).await?;
            return Err(give_up());
        }
        Ok(())
    }

    /// Whether the journal has a call's result. It must if an earlier attempt was told that it was stored.
    fn is_finished(&self, key: &str) -> bool {
        let (stored, Lease { job, attempt }) = (self.attempt.call(key).result, self.attempt.lease);
        let finished = self.cast.finished.borrow();
        let earlier = finished.get(&(self.job.into(), key.into()));
        if let Some((_, result)) = earlier.filter(|(by, _)| (by.job, by.attempt) < (job, attempt)) {
            assert!(stored.is_some(), "a finished step ran again: {key} of {job}");
            assert_eq!(stored.as_ref(), Some(result), "the result of {key} of {job}");
        }
        stored.is_some()
    }

    async fn finish(&self, key: &str, result: String, spawn: Option<Entry>) -> Ran<Option<JobId>> {
        let result = Data::text(result);
        let spawned =
            self.attempt.record(key, JournalEvent::Finished, result.clone(), spawn).await?;
        let call = (self.job.into(), key.into());
        self.cast.finished.borrow_mut().insert(call, (self.attempt.lease, result));
        Ok(spawned)
    }

    async fn spawn(&self, number: usize, after: SpawnAfter, sibling: Option<JobId>) -> Ran<JobId> {
        let (key, child) = (format!("spawn:#{number}"), format!("{}.{number}", self.job));
        if self.is_finished(&key) {
            return Ok(self.attempt.call(&key).spawned.unwrap());
        }
        let mut options = options_of_child(&self.cast.world.dice);
        // The roots may have this key too, so the job that waits for this one may close a circle.
        if self.job.contains('.') && self.cast.world.dice.one_in(2) {
            options.key = Some(name(KEY));
        }
        let predecessor = match after {
            SpawnAfter::Nothing => None,
            SpawnAfter::Sibling => sibling,
            SpawnAfter::Parent => Some(self.attempt.lease.job),
        };
        if self.cast.world.flaw != Some(Flaw::WorkerForgetsAfter) {
            options.after.extend(predecessor);
        }
        let id = self.finish(&key, String::new(), Some(job_called(&child, options))).await?;
        self.cast.predecessors.borrow_mut().extend(predecessor.map(|job| (child, job)));
        Ok(id.unwrap())
    }

    async fn wait(&self, number: usize, pause: &Pause, children: &[JobId]) -> Ran {
        let (attempt, key) = (&self.attempt, format!("wait:#{number}"));
        let wait = self.conditions(&key, pause, children).await;
        let sleep = Wait { timeout_ms: Some(500), ..Wait::default() };
        // The sleep wins whenever both have ended, so that signals are given back.
        let rival = pause.races.then(|| (format!("sleep:#{number}"), &sleep));
        let waits: Vec<_> = rival.into_iter().chain([(key.clone(), &wait)]).collect();

        let mut winner = waits.iter().position(|(key, _)| self.is_finished(key));
        let mut is_open: Vec<_> =
            waits.iter().map(|(key, _)| attempt.call(key).has_begun).collect();
        for ((key, wait), is_open) in waits.iter().zip(&mut is_open).filter(|_| winner.is_none()) {
            if !std::mem::replace(is_open, true) {
                self.begin(key, wait, pause.until).await?;
            }
        }
        if pause.dies && !self.is_successor {
            return Err(Stop::Verdict(Verdict::Fail { error: "a bug".into() }));
        }
        self.at_once(pause.beside.as_slice()).await?;
        if winner.is_none() {
            let first = self.first_to_end(&waits).await?;
            self.finish(&waits[first].0, String::new(), None).await?;
            winner = Some(first);
        }
        for (place, (key, wait)) in waits.iter().enumerate() {
            if Some(place) == winner {
                self.check_outcomes(key, wait, pause.until).await;
            } else if is_open[place] {
                attempt.note(key, JournalEvent::Forgotten).await?;
            }
        }
        Ok(())
    }

    async fn conditions(&self, key: &str, pause: &Pause, children: &[JobId]) -> Wait {
        let mut wait = Wait { timeout_ms: pause.timeout_ms, ..Wait::default() };
        match pause.until {
            Until::AllChildren | Until::AnyChild if !children.is_empty() => {
                wait.streams.extend(children.iter().copied().map(StreamRef::of_job));
                wait.any = pause.until == Until::AnyChild;
            }
            Until::Signal => wait.signal = Some(name(SIGNAL)),
            Until::Gate(gate) => wait.streams.push(gate.stream(self.attempt.lease.job, key)),
            Until::PlainJob => {
                let called = format!("{}.{key}.{PLAIN}", self.job);
                let jobs = vec![PlainJob {
                    payload: Data::text(called.clone()),
                    options: Default::default(),
                }];
                let enqueue =
                    Enqueue { queue: name(QUEUE), jobs, idempotency_key: Some(name(&called)) };
                let enqueued =
                    self.cast.world.call(async |it| it.enqueue(NS, enqueue.clone()).await);
                wait.streams.push(StreamRef::of_job(enqueued.await.unwrap().jobs[0]));
            }
            _ => wait.timeout_ms = wait.timeout_ms.or(Some(3_000)),
        }
        wait
    }

    async fn begin(&self, key: &str, wait: &Wait, until: Until) -> Ran {
        let json = Data::raw_json(serde_json::to_string(wait).unwrap());
        self.attempt.record(key, JournalEvent::Waiting, json, None).await?;
        if let Some(plain) = wait.streams.first().filter(|_| until == Until::PlainJob)
            && self.cast.world.info(plain).await.is_ok()
        {
            self.cast.began_in_time.borrow_mut().push((self.attempt.lease.job, key.into()));
        }
        Ok(())
    }

    /// Watches for a while, and then gives up the worker unless one of the waits has ended.
    async fn first_to_end(&self, waits: &[(String, &Wait)]) -> Ran<usize> {
        let (attempt, world) = (&self.attempt, self.cast.world);
        let ended = || waits.iter().position(|(key, _)| attempt.call(key).ending.is_some());
        if ended().is_none()
            && let Either::Left((watched, _)) =
                select(pin!(attempt.read(Some(ENDLESS))), pin!(world.dawdle())).await
        {
            watched?;
        }
        attempt.read(Some(Duration::ZERO)).await?;
        if let Some(first) = ended() {
            return Ok(first);
        }
        attempt.note(&waits[0].0, JournalEvent::Sealed).await?;
        // The wait may end between the last read and the verdict.
        world.dawdle().await;
        Err(Stop::Verdict(Verdict::Wait { seen: attempt.seen.get() }))
    }

    async fn check_outcomes(&self, key: &str, wait: &Wait, until: Until) {
        let (call, job) = (self.attempt.call(key), self.attempt.lease.job);
        if call.ending == Some(JournalEvent::Woken) {
            let needed = if wait.any { 1 } else { wait.streams.len() };
            assert_eq!(
                call.closed.len(),
                needed,
                "the outcomes that {key} of {job} was woken with"
            );
        }
        for (index, copied) in call.closed {
            let is_true = match until {
                Until::Gate(gate) => copied == gate.outcome(),
                // A job that had expired before the wait began counts as cancelled.
                Until::PlainJob => {
                    matches!(copied, Outcome::Completed(Some(_)))
                        || !self.cast.began_in_time.borrow().contains(&(job, key.into()))
                }
                _ => {
                    let job = wait.streams[index as usize].job().unwrap();
                    self.has_ended(job, |outcome| *outcome == copied).await
                }
            };
            assert!(is_true, "{key} of {job} was given a wrong outcome");
        }
    }

    /// A dead job that was retried before the wait began stands for its successor.
    async fn has_ended(&self, mut job: JobId, is_right: impl Fn(&Outcome) -> bool) -> bool {
        loop {
            let info = self.cast.world.call(async |it| it.get_job(NS, JobRef { job }).await).await;
            match info.unwrap() {
                info if info.outcome.as_ref().is_some_and(&is_right) => return true,
                JobInfo { successor: Some(next), .. } => job = next,
                _ => return false,
            }
        }
    }
}
