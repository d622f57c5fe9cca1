//! What the actors share: the engine of the moment, and a record of what they were told.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Poll;

use anabranch_engine::{Engine, ManualClock};
use anabranch_types::*;

use super::dice::Dice;
use super::disk::{Disk, Flaw};
use crate::shorthand::config;
pub use crate::shorthand::{NS, name, page_of, stream};

/// These link each other, and the first is followed.
pub const TREE: [&str; 4] = ["root", "a", "b", "c"];
/// Trimmed all the time, while a consumer copies it.
pub const INBOX: &str = "inbox";
pub const COPIES: &str = "copies";

pub type View = Vec<(Arc<Place>, Event)>;

pub struct World {
    pub dice: Arc<Dice>,
    pub disk: Arc<Disk>,
    pub clock: Arc<ManualClock>,
    pub told: RefCell<Told>,
    pack_bytes: usize,
    engine: RefCell<Option<Engine>>,
}

#[derive(Debug, Default)]
pub struct Told {
    pub acknowledged: BTreeMap<StreamRef, Vec<(Append, Ack)>>,
    pub views: Vec<View>,
    pub leases: BTreeSet<(JobId, u32)>,
    /// The final outcomes that workers sent for each job, and whether each was accepted.
    pub endings: BTreeMap<JobId, Vec<(Outcome, bool)>>,
    pub inbox_floor: Offset,
    pub has_consumer: bool,
}

impl World {
    pub fn new(dice: Dice, flaw: Option<Flaw>) -> World {
        let dice = Arc::new(dice);
        let (clock, told, engine) = Default::default();
        let pack_bytes = dice.pick(&[1, 4_000, 20_000, usize::MAX]);
        let disk = Arc::new(Disk::new(dice.clone(), flaw));
        let world = World { dice, disk, clock, told, pack_bytes, engine };
        world.restart();
        world
    }

    pub fn restart(&self) {
        let config = config(&self.clock, self.pack_bytes);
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
