//! A small store with every kind of row, and a way to run calls on it without threads.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anabranch_engine::store::{Budget, Rows, Space, WriteBatch, every_key};
use anabranch_engine::{Config, Engine, ManualClock, MemoryStore, Stepper, Store};
use anabranch_types::*;
use futures::TryStreamExt;
use tokio::runtime::Runtime;

pub const NS: &Name = &Name::DEFAULT_NAMESPACE;
pub const SPACES: [Space; 2] = [Space::Journal, Space::Packed];

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

/// The rows of each space. One tree is packed, and another is in the journal.
pub static SAMPLE: LazyLock<[Rows; 2]> = LazyLock::new(|| {
    let store = Arc::new(MemoryStore::default());
    Stepped::open(store.clone(), usize::MAX).unwrap().fill("packed");
    Stepped::open(store.clone(), 1).unwrap().fill("other");
    Stepped::open(store.clone(), usize::MAX).unwrap().fill("journal");
    SPACES.map(|space| store.scan(space, &every_key(), Budget::rows(usize::MAX)).unwrap())
});

pub fn store_of(spaces: [Rows; 2]) -> Arc<MemoryStore> {
    let store = MemoryStore::default();
    for (space, rows) in SPACES.into_iter().zip(spaces) {
        let rows = rows.into_iter().map(|(key, value)| (key, Some(value))).collect();
        store.write(space, WriteBatch { rows, ..WriteBatch::default() }).unwrap();
    }
    Arc::new(store)
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn stream(text: &str) -> StreamRef {
    text.parse().unwrap()
}

pub fn batch(to: &str, attempt: u32, sequence: u64, entries: Vec<Entry>) -> Append {
    let producer = BatchIdentity { id: name("p"), attempt, sequence, digest: None };
    Append { producer: Some(producer), ..Append::new(stream(to), entries) }
}

pub fn claim(queue: &str) -> Claim {
    Claim { queue: name(queue), max_jobs: 1, wait: Duration::ZERO, lease: None }
}

pub struct Stepped {
    pub clock: Arc<ManualClock>,
    engine: Engine,
    stepper: Stepper,
}

impl Stepped {
    pub fn open(store: Arc<dyn Store>, pack_bytes: usize) -> Result<Stepped> {
        let clock = Arc::new(ManualClock::default());
        let config = Config { clock: clock.clone(), pack_bytes, ..Config::default() };
        let (engine, stepper) = Engine::open_stepped(store, config)?;
        Ok(Stepped { clock, engine, stepper })
    }

    pub fn run<T>(&mut self, call: impl AsyncFnOnce(&Engine) -> Result<T>) -> Result<T> {
        let _entered = RUNTIME.enter();
        let mut call = std::pin::pin!(call(&self.engine));
        loop {
            if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return result;
            }
            if !self.stepper.commit(usize::MAX) {
                return Err(Error::unavailable("the call waits"));
            }
            self.stepper.pack();
        }
    }

    /// Each item of a tree's view, with the position after it.
    pub fn view(&mut self, root: &str, start: Start) -> Result<Vec<(Item, FollowPosition)>> {
        let follow = Follow { start, wait: false, ..Follow::new(stream(root)) };
        let pages: Vec<_> =
            self.run(async |it| it.follow(NS, follow).await?.try_collect().await)?;
        let items = pages.windows(2).flat_map(|pair| {
            pair[1].items.iter().map(|item| (item.clone(), pair[0].position.at(item.mark)))
        });
        Ok(items.collect())
    }

    fn fill(&mut self, root: &str) {
        let (child, text) = (format!("{root}-child"), || Entry::Data(Data::text("x")));
        let job = |link| {
            let (queue, payload) = (name(root), Data::text("work"));
            let options = JobOptions { key: Some(name("k")), ..JobOptions::default() };
            Entry::Job(Box::new(NewJob { queue, payload, link, options }))
        };
        let open = Entry::Open(StreamLink::new(name("c"), stream(&child)));
        for append in [
            batch(root, 1, 0, vec![text(), open, job(Some(name("j")))]),
            batch(root, 2, 0, vec![job(None)]),
            batch(root, 2, 1, vec![Entry::Join(Join { name: name("c"), until: None }), text()]),
            batch(&child, 1, 0, vec![text(), Entry::Close(Outcome::Cancelled)]),
        ] {
            self.run(async |engine| engine.append(NS, append).await).unwrap();
        }
        self.run(async |engine| engine.claim(NS, claim(root)).await).unwrap();
        let (_, position) = self.view(root, Start::Oldest).unwrap().remove(3);
        let save = SaveConsumer { stream: stream(root), name: name("c"), position, version: 0 };
        self.run(async |engine| engine.save_consumer(NS, save).await).unwrap();
    }
}
