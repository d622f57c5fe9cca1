//! A running engine on a manual clock, and what a follow of it shows.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::{Config, Engine, ManualClock, MemoryStore, RocksStore, Store};
use anabranch_types::*;
use futures::TryStreamExt;

use crate::model::Shown;
pub use crate::shorthand::*;

/// An engine that can be reopened on the same store and clock.
pub struct Rig {
    pub engine: Engine,
    pub clock: Arc<ManualClock>,
    pack_bytes: usize,
    /// The size of a step from the next [`Rig::reopen`] on.
    pub step_rows: u64,
    store: Box<dyn Fn() -> Arc<dyn Store>>,
}

impl Rig {
    pub fn on(store: Arc<dyn Store>, pack_bytes: usize) -> Rig {
        Rig::new(Box::new(move || store.clone()), pack_bytes)
    }

    pub fn in_memory(pack_bytes: usize) -> Rig {
        Rig::on(Arc::new(MemoryStore::default()), pack_bytes)
    }

    pub fn on_rocksdb(pack_bytes: usize) -> Rig {
        let folder = tempfile::tempdir().unwrap();
        Rig::new(Box::new(move || Arc::new(RocksStore::open(folder.path()).unwrap())), pack_bytes)
    }

    fn new(store: Box<dyn Fn() -> Arc<dyn Store>>, pack_bytes: usize) -> Rig {
        let clock = Arc::new(ManualClock::default());
        let engine = Engine::open(store(), config(&clock, pack_bytes)).unwrap();
        Rig { engine, clock, pack_bytes, step_rows: Config::default().step_rows, store }
    }

    pub async fn try_reopen(&mut self) -> Result<()> {
        self.engine.close().await;
        let config = Config { step_rows: self.step_rows, ..config(&self.clock, self.pack_bytes) };
        self.engine = Engine::open((self.store)(), config)?;
        Ok(())
    }

    pub async fn reopen(&mut self) {
        self.try_reopen().await.unwrap();
    }

    /// Lets time pass, and then every timer and chore run.
    pub async fn pass(&self, time: Duration) {
        self.clock.advance(time);
        self.engine.cleaned().await.unwrap();
    }

    pub async fn append(&self, to: &str, entries: Vec<Entry>) -> Ack {
        self.engine.append(NS, Append::new(stream(to), entries)).await.unwrap()
    }

    /// All that a follow delivers without waiting.
    pub async fn view(&self, request: Follow) -> Result<Seen> {
        let pages = self.engine.follow(NS, Follow { wait: false, ..request }).await?;
        let mut seen = Seen::default();
        pages.try_collect::<Vec<_>>().await?.into_iter().for_each(|page| seen.add(page));
        Ok(seen)
    }
}

#[derive(Default)]
pub struct Seen {
    pub items: Vec<(Place, Event)>,
    /// One for each item.
    pub positions: Vec<FollowPosition>,
    /// The positions of the first page, which has no items, and of the last.
    pub first: Option<FollowPosition>,
    pub last: Option<FollowPosition>,
    pub end: Option<FollowEnd>,
}

impl Seen {
    pub fn add(&mut self, page: FollowPage) {
        for item in page.items.decode().unwrap() {
            self.positions.push(self.last.as_ref().unwrap().at(item.mark));
            self.items.push(((*item.place).clone(), item.event));
        }
        self.first.get_or_insert_with(|| page.position.clone());
        (self.last, self.end) = (Some(page.position), page.end);
    }

    pub fn shown(&self) -> Vec<Shown> {
        self.items.iter().map(|(place, event)| Shown::of(place, event)).collect()
    }
}

pub fn after(root: &str, position: &FollowPosition) -> Follow {
    Follow { start: Start::After(position.clone()), ..Follow::new(stream(root)) }
}

/// For property tests, whose bodies are not async.
pub fn block_on<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(test)
}

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
