//! What the actors share: the engine of the moment, and a record of what they were told.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use anabranch_engine::{Clock, Config, Engine, maintenance};
use anabranch_types::*;

use super::dice::Dice;
use super::disk::Disk;
use super::dump::{Dump, Seen};
use super::flaw::Flaw;
use super::time::Time;
pub use crate::shorthand::{NS, name, page_of, stream};
use crate::shorthand::{config, store_of};

/// These link each other, and the first is followed.
pub const TREE: [&str; 4] = ["root", "a", "b", "c"];
/// Trimmed all the time, while a consumer copies it.
pub const INBOX: &str = "inbox";
pub const COPIES: &str = "copies";
/// The queue that has workers.
pub const QUEUE: &str = "work";
/// A call waits on the real clock, which never moves here, so any wait is an endless one.
pub const ENDLESS: Duration = Duration::from_hours(1);
pub const YEAR: Duration = Duration::from_hours(365 * 24);

pub type View = Vec<(Arc<Place>, Event)>;

pub struct World {
    pub dice: Arc<Dice>,
    pub disk: Arc<Disk>,
    pub time: Time,
    pub flaw: Option<Flaw>,
    pub told: RefCell<Told>,
    /// How far the clock was set back with no commit after it before a crash. The next engine cannot know.
    pub hidden_time: Cell<Duration>,
    /// Each setting back of the clock since the last crash, with how many groups had landed by then.
    set_backs: RefCell<Vec<(usize, Duration)>>,
    config: Config,
    engine: RefCell<Option<Engine>>,
}

#[derive(Debug, Default)]
pub struct Told {
    pub acknowledged: BTreeMap<StreamRef, Vec<(Append, Ack)>>,
    /// The batches that were in flight before a migration, until their producers resend them.
    pub unanswered: Vec<Append>,
    /// What each follower saw before a migration, and what it saw from then on.
    pub views: Vec<(Vec<Seen>, View)>,
    pub leases: BTreeSet<(JobId, u32)>,
    /// The payload that came with each lease.
    pub payloads: Vec<(JobId, Data)>,
    /// The final outcomes that workers sent for each job, and whether each was accepted.
    pub endings: BTreeMap<JobId, Vec<(Outcome, bool)>>,
    pub inbox_floor: Offset,
    pub has_consumer: bool,
}

impl World {
    /// Begins with an empty store, or else with the migration of a dump.
    pub fn new(dice: Dice, flaw: Option<Flaw>, dump: Option<&Dump>) -> World {
        let (dice, time) = (Arc::new(dice), Time::new(flaw));
        let config = config(&time.clock, dice.pick(&[1, 4_000, 20_000, usize::MAX]));
        let config = Config { step_rows: dice.pick(&[1, 1, 10, 100, config.step_rows]), ..config };
        let rows = store_of(dump.map(|dump| dump.rows.clone()).unwrap_or_default());
        let disk = Arc::new(Disk::new(dice.clone(), flaw, rows));
        let (told, hidden_time, set_backs, engine) = Default::default();
        let world = World { dice, disk, time, flaw, told, hidden_time, set_backs, config, engine };
        if let Some(dump) = dump {
            world.go_on_from(dump);
            // The engine is opened again after each fault, so each is also a crash.
            world.disk.odds.store(world.dice.pick(&[8, 15, 50]), Ordering::Relaxed);
        }
        world.restart();
        world.disk.odds.store(0, Ordering::Relaxed);
        world
    }

    fn go_on_from(&self, dump: &Dump) {
        let downtime = Duration::from_secs(self.dice.pick(&[0, 5, 600]));
        self.time.jump_wall(dump.wall.since(self.time.clock.wall()) + downtime);
        let mut told = self.told.borrow_mut();
        for (append, ack) in dump.batches() {
            match ack {
                Some(ack) => told.note_acknowledged(append, ack),
                None => told.unanswered.push(append),
            }
        }
        (told.leases, told.endings) = (dump.leases().collect(), dump.endings());
        (told.inbox_floor, told.has_consumer) = (dump.inbox_floor, dump.has_consumer);
    }

    pub fn restart(&self) {
        self.restart_with(self.config.pack_bytes);
        // Among much else, this shows that a job which can still be claimed has its payload, at
        // whatever step of a sweep the crash came.
        if self.dice.one_in(4) {
            let findings = maintenance::verify(self.disk.rows.clone(), &|_| ()).unwrap();
            assert_eq!(findings.problems, [""; 0], "the store after a crash");
        }
    }

    pub fn restart_with(&self, pack_bytes: usize) {
        // The first group to land may have read the clock before it was set back.
        let landed = self.disk.groups_landed.load(Ordering::Relaxed);
        for (_, by) in self.set_backs.take().into_iter().filter(|(then, _)| landed < then + 2) {
            self.hidden_time.update(|hidden| hidden + by);
        }
        let config = Config { pack_bytes, ..self.config.clone() };
        let (engine, stepper) = loop {
            self.disk.crash();
            if let Some(opened) =
                unless_passing(Engine::open_stepped(self.disk.clone(), config.clone()))
            {
                break opened.unwrap();
            }
        };
        *self.disk.stepper.lock() = Some(stepper);
        self.engine.replace(Some(engine));
    }

    pub fn engine(&self) -> Engine {
        self.engine.borrow().clone().unwrap()
    }

    pub fn set_wall_back(&self, by: Duration) {
        self.set_backs.borrow_mut().push((self.disk.groups_landed.load(Ordering::Relaxed), by));
        self.time.set_wall_back(by);
    }

    pub fn advance(&self, by: Duration) {
        self.time.advance(by, self.engine().health().is_ok());
    }

    /// Sends a call until it gets a lasting answer. Some answers are lost on the way back.
    pub async fn call<T>(&self, call: impl AsyncFn(&Engine) -> Result<T>) -> Result<T> {
        loop {
            pause().await;
            match unless_passing(call(&self.engine()).await) {
                Some(answer) if !self.dice.one_in(12) => return answer,
                _ => {}
            }
        }
    }

    /// Waits until the fate of every earlier call is settled, and every sweep is done.
    pub async fn settle(&self) {
        self.call(async |engine| engine.cleaned().await).await.unwrap();
    }

    pub async fn info(&self, stream: &StreamRef) -> Result<StreamInfo> {
        self.call(async |engine| engine.get_stream(NS, GetStream { stream: stream.clone() }).await)
            .await
    }

    pub async fn await_close(&self, stream: &StreamRef) -> Result<Awaited> {
        let request = AwaitOutcome { stream: stream.clone(), stream_id: None, wait: ENDLESS };
        self.call(async |engine| engine.await_outcome(NS, request.clone()).await).await
    }

    /// The stamps of the records that a stream retains.
    pub fn stamps(&self, stream: &StreamRef) -> Vec<Duration> {
        let stepper = self.disk.stepper.lock();
        let read = || unless_passing(stepper.as_ref().unwrap().stamps(NS, stream));
        std::iter::repeat_with(read).flatten().next().unwrap().unwrap()
    }

    /// Lets the others go first for a while.
    pub async fn dawdle(&self) {
        for _ in 0..self.dice.below(8) {
            pause().await;
        }
    }
}

impl Told {
    pub fn note_acknowledged(&mut self, append: Append, ack: Ack) {
        self.acknowledged.entry(append.stream.clone()).or_default().push((append, ack));
    }
}

impl Drop for World {
    /// The stepper and the disk hold each other.
    fn drop(&mut self) {
        self.disk.stepper.lock().take();
    }
}

pub fn unless_passing<T>(result: Result<T>) -> Option<Result<T>> {
    Some(result).filter(|result| !result.as_ref().is_err_and(Error::is_retryable))
}

/// Lets the scheduler choose who goes next.
pub async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub fn identity(id: &Name, attempt: u32, sequence: u64) -> Option<BatchIdentity> {
    Some(BatchIdentity { id: id.clone(), attempt, sequence, digest: None })
}

pub async fn read_all(engine: &Engine, stream: &StreamRef) -> Vec<Record> {
    let (mut records, mut from) = (Vec::new(), None);
    loop {
        let page = engine.read(NS, page_of(stream, from)).await.unwrap().decode().unwrap();
        if page.records.is_empty() {
            return records;
        }
        from = Some(page.next);
        records.extend(page.records);
    }
}
