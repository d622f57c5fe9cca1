//! An engine with no threads, so that a test can look at it between any two commits.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_engine::{Config, Engine, ManualClock, MemoryStore, Stepper, Store};
use anabranch_types::*;
use bytes::Bytes;
use futures::FutureExt;

pub use crate::shorthand::*;

/// A call that has been made and may not have been answered yet.
pub type Call<T> = Pin<Box<dyn Future<Output = Result<T>>>>;

/// Its calls need a tokio runtime, which is never driven.
pub struct Stepped {
    pub clock: Arc<ManualClock>,
    pub disk: Arc<Disk>,
    pack_bytes: usize,
    engine: Engine,
    stepper: Stepper,
}

impl Stepped {
    pub fn new(pack_bytes: usize) -> Stepped {
        let (clock, disk) = (Arc::default(), Arc::<Disk>::default());
        let (engine, stepper) = open(&clock, &disk, pack_bytes);
        Stepped { clock, disk, pack_bytes, engine, stepper }
    }

    pub fn crash(&mut self) {
        (self.engine, self.stepper) = open(&self.clock, &self.disk, self.pack_bytes);
    }

    /// Makes a call, and lets it run until it first has to wait.
    pub fn start<T: 'static>(
        &self,
        call: impl AsyncFnOnce(&Engine) -> Result<T> + 'static,
    ) -> Call<T> {
        let engine = self.engine.clone();
        let mut call: Call<T> =
            Box::pin(tokio::task::unconstrained(async move { call(&engine).await }));
        match call.as_mut().now_or_never() {
            Some(answer) => Box::pin(std::future::ready(answer)),
            None => call,
        }
    }

    /// Commits one group, and packs if that is due. Gives false if there was nothing to do.
    pub fn commit(&mut self) -> bool {
        let has_work = tokio::task::unconstrained(async { self.stepper.commit(usize::MAX) });
        let has_work = has_work.now_or_never().unwrap();
        self.stepper.pack();
        has_work
    }

    /// Lets the cleaner rehearse and queue its next step, and commits nothing.
    pub fn rehearse(&mut self) {
        tokio::task::unconstrained(async { self.stepper.run_cleaner() }).now_or_never().unwrap();
    }

    /// Commits until the call is answered.
    pub fn finish<T>(&mut self, mut call: Call<T>) -> Result<T> {
        loop {
            match call.as_mut().now_or_never() {
                Some(answer) => return answer,
                None => assert!(self.commit(), "the call waits for ever"),
            }
        }
    }

    pub fn run<T: 'static>(
        &mut self,
        call: impl AsyncFnOnce(&Engine) -> Result<T> + 'static,
    ) -> Result<T> {
        self.finish(self.start(call))
    }

    /// Commits until nothing is left to do.
    pub fn settle(&mut self) {
        while self.commit() {}
    }

    pub fn append(&mut self, to: &str, entries: Vec<Entry>) -> Result<Ack> {
        let append = Append::new(stream(to), entries);
        self.run(async |engine| engine.append(NS, append).await)
    }

    pub fn enqueue(&mut self, queue: &str, count: usize, delay: Duration) -> Vec<JobId> {
        let options = JobOptions { delay, ..JobOptions::default() };
        let jobs = vec![PlainJob { payload: Data::text("work"), options }; count];
        let enqueue = Enqueue { queue: name(queue), jobs, idempotency_key: None };
        self.run(async |engine| engine.enqueue(NS, enqueue).await).unwrap().jobs
    }

    pub fn claim(&mut self, queue: &str, max_jobs: u32) -> Vec<Lease> {
        let claim = claim_now(queue, max_jobs);
        leases(self.run(async |engine| engine.claim(NS, claim).await).unwrap())
    }

    /// Begins a claim of one job that waits for an hour of real time, and so for ever.
    pub fn start_claim(&self, queue: &str) -> Call<Claimed> {
        let claim = Claim { wait: Duration::from_hours(1), ..claim_now(queue, 1) };
        self.start(async |engine| engine.claim(NS, claim).await)
    }

    pub fn configure(&mut self, queue: &str, changes: QueueChanges) {
        let configure = ConfigureQueue { queue: name(queue), changes };
        self.run(async |engine| engine.configure_queue(NS, configure).await).unwrap();
    }

    pub fn counts(&mut self, queue: &str) -> JobCounts {
        let queue = QueueRef { queue: name(queue) };
        self.run(async |engine| engine.get_queue(NS, queue).await).unwrap().counts
    }

    pub fn state_of(&mut self, of: &str) -> Option<StreamState> {
        let get = GetStream { stream: stream(of) };
        self.run(async |engine| engine.get_stream(NS, get).await).ok().map(|info| info.state)
    }

    pub fn health(&self) -> Result<()> {
        self.engine.health()
    }
}

pub fn leases(claimed: Claimed) -> Vec<Lease> {
    claimed.jobs.into_iter().map(|job| job.lease).collect()
}

fn open(clock: &Arc<ManualClock>, disk: &Arc<Disk>, pack_bytes: usize) -> (Engine, Stepper) {
    let config = Config { step_rows: 2_000, ..config(clock, pack_bytes) };
    Engine::open_stepped(Arc::new(Connection(disk.clone(), false)), config).unwrap()
}

/// A store in memory that can be full, and that counts what the engine asks of it.
#[derive(Default)]
pub struct Disk {
    pub rows: MemoryStore,
    pub is_full: AtomicBool,
    pub commits: AtomicUsize,
    pub largest_commit_bytes: AtomicUsize,
    pub reads_by_writer: AtomicUsize,
}

/// The flag says whether this is the writer's own connection.
struct Connection(Arc<Disk>, bool);

impl Store for Connection {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.0.reads_by_writer.fetch_add(self.1.into(), Relaxed);
        self.0.rows.get(space, keys)
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.0.reads_by_writer.fetch_add(self.1.into(), Relaxed);
        self.0.rows.scan(space, range, budget)
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        if space == Space::Journal {
            let bytes = batch.rows.iter().flat_map(|(_, value)| value).map(Bytes::len).sum();
            self.0.commits.fetch_add(1, Relaxed);
            self.0.largest_commit_bytes.fetch_max(bytes, Relaxed);
        }
        self.0.rows.write(space, batch)
    }

    fn recover(&self, _: Space) -> Result<()> {
        Ok(())
    }

    fn close(&self) {}

    fn check_room(&self) -> Result<()> {
        if self.0.is_full.load(Relaxed) { Err(Error::unavailable("no space")) } else { Ok(()) }
    }

    fn for_commits(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Connection(self.0.clone(), true)))
    }
}
