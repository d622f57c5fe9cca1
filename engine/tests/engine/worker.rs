//! A worker that is driven by hand, and a store with every row of a journal. The fuzz targets use this
//! file too.

use anabranch_engine::Engine;
use anabranch_types::*;

use crate::shorthand::*;

pub struct Worker {
    pub lease: Lease,
    engine: Engine,
    queue: Name,
    sequence: u64,
}

impl Worker {
    /// Claims the first job of a queue.
    pub async fn claim(engine: &Engine, queue: &str) -> Result<Worker> {
        let lease = engine.claim(NS, claim_now(queue, 1)).await?.jobs.remove(0).lease;
        Ok(Worker { lease, engine: engine.clone(), queue: name(queue), sequence: 0 })
    }

    /// Enqueues a job in the stream `workflow`, and claims it.
    pub async fn start(engine: &Engine, workflow: &str, queue: &str) -> Result<Worker> {
        engine.append(NS, Append::new(stream(workflow), vec![job(queue)])).await?;
        Worker::claim(engine, queue).await
    }

    pub async fn send(&mut self, key: &str, entries: Vec<Entry>) -> Result<Ack> {
        let ack =
            self.engine.append(NS, by_worker(self.lease, key, self.sequence, entries)).await?;
        self.sequence += 1;
        Ok(ack)
    }

    pub async fn note(&mut self, key: &str, event: JournalEvent) -> Result<()> {
        self.send(key, vec![journal_record(event, Data::default())]).await.map(drop)
    }

    /// Finishes many steps in one commit.
    pub async fn finish_steps(&mut self, count: u64) -> Result<()> {
        let finished = || vec![journal_record(JournalEvent::Finished, Data::default())];
        let step = |at: u64| by_worker(self.lease, &at.to_string(), at, finished());
        let steps = (self.sequence..self.sequence + count).map(step).collect();
        self.sequence += count;
        let acks = self.engine.append_session(NS).await?.submit(steps).await?.await?;
        acks.into_iter().try_for_each(|ack| ack.map(drop))
    }

    /// The result is too large to be copied into its row.
    pub async fn finish_large_step(&mut self, key: &str) -> Result<()> {
        let result = journal_record(JournalEvent::Finished, Data::text("large ".repeat(2_000)));
        self.send(key, vec![result]).await.map(drop)
    }

    pub async fn spawn(&mut self, key: &str, queue: &str) -> Result<JobId> {
        let Entry::Job(child) = job(queue) else { unreachable!() };
        let child = Entry::Job(Box::new(NewJob { link: Some(name(key)), ..*child }));
        let spawn = vec![child, journal_record(JournalEvent::Finished, Data::default())];
        Ok(self.send(key, spawn).await?.jobs[0])
    }

    pub async fn wait(&mut self, key: &str, wait: Wait) -> Result<()> {
        self.send(key, vec![waiting(&wait)]).await.map(drop)
    }

    pub fn child_stream(&self, topic: &str) -> String {
        format!("{JOB_PREFIX}{}/{topic}", self.lease.job)
    }

    pub async fn end(&self, verdict: Verdict) -> Result<()> {
        let attempts = vec![FinishedAttempt { lease: self.lease, verdict }];
        self.engine
            .finish(NS, Finish { queue: self.queue.clone(), attempts })
            .await?
            .answers
            .remove(0)
    }

    /// Gives up the worker, having seen no wait end.
    pub async fn suspend(&self) -> Result<JobId> {
        self.end(Verdict::Wait { seen: 0 }).await.map(|()| self.lease.job)
    }

    /// Makes the job dead and retries it, and claims its successor.
    pub async fn die_and_go_on(&self) -> Result<Worker> {
        self.end(Verdict::Fail { error: "no".into() }).await?;
        let dead = DeadJobs { queue: self.queue.clone(), job: Some(self.lease.job) };
        self.engine.retry_dead(NS, dead).await?;
        Worker::claim(&self.engine, &self.queue).await
    }
}

pub fn for_streams(streams: impl IntoIterator<Item = StreamRef>) -> Wait {
    Wait { streams: streams.into_iter().collect(), ..Wait::default() }
}

pub fn for_signal(called: &str) -> Wait {
    Wait { signal: Some(name(called)), ..Wait::default() }
}

pub async fn send_signal(engine: &Engine, job: JobId, called: &str) -> Result<Signalled> {
    let (name, data) = (name(called), Data::text(called));
    engine.signal(NS, Signal { job, idempotency_key: Some(name.clone()), name, data }).await
}

pub fn after_job(queue: &str, other: JobId) -> Entry {
    let Entry::Job(job) = job(queue) else { unreachable!() };
    let options = JobOptions { after: vec![other], ..JobOptions::default() };
    Entry::Job(Box::new(NewJob { options, ..*job }))
}

/// Leaves a successor running in the queue `durable`, whose waits name the stream `awaited`.
pub async fn fill_journals(engine: &Engine, awaited: &str) -> Result<()> {
    let mut dead = Worker::start(engine, "durable", "durable").await?;
    dead.finish_large_step("large").await?;
    let child = dead.spawn("child", "children").await?;
    let mut worker = dead.die_and_go_on().await?;

    worker.send("caught", vec![text("x")]).await?;
    worker.note("caught", JournalEvent::Caught).await?;
    for signal in ["taken", "kept"] {
        send_signal(engine, worker.lease.job, signal).await?;
    }
    worker.wait("ended", for_signal("taken")).await?;
    let streams = vec![StreamRef::of_job(child), stream(awaited)];
    let timeout_ms = Some(60_000);
    worker.wait("open", Wait { streams, timeout_ms, ..for_signal("late") }).await?;
    worker.send("writing", vec![text("x"), link("beside", &worker.child_stream("beside"))]).await?;
    engine.append(NS, Append::new(stream("durable"), vec![after_job("children", child)])).await?;
    Ok(())
}
