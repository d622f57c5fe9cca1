//! A small store with every kind of row, and a way to run calls on it without threads.

#[path = "../../engine/tests/engine/shorthand.rs"]
pub mod shorthand;

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use anabranch_engine::store::Rows;
use anabranch_engine::{Engine, ManualClock, MemoryStore, Stepper, Store};
use anabranch_types::*;
use futures::TryStreamExt;
use tokio::runtime::Runtime;

pub use self::shorthand::*;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

/// The rows of each space. One tree is packed, and another is in the journal.
pub static SAMPLE: LazyLock<[Rows; 2]> = LazyLock::new(|| {
    let store = Arc::new(MemoryStore::default());
    Stepped::open(store.clone(), usize::MAX).unwrap().fill("packed");
    Stepped::open(store.clone(), 1).unwrap().fill("other");
    Stepped::open(store.clone(), usize::MAX).unwrap().fill("journal");
    all_rows(&store)
});

pub struct Stepped {
    pub clock: Arc<ManualClock>,
    engine: Engine,
    stepper: Stepper,
}

impl Stepped {
    pub fn open(store: Arc<dyn Store>, pack_bytes: usize) -> Result<Stepped> {
        let clock = Arc::new(ManualClock::default());
        let (engine, stepper) = Engine::open_stepped(store, config(&clock, pack_bytes))?;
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
            let items = pair[1].items.decode().unwrap_or_default().into_iter();
            items.map(|item| (item.clone(), pair[0].position.at(item.mark)))
        });
        Ok(items.collect())
    }

    fn fill(&mut self, root: &str) {
        let child = format!("{root}-child");
        let job = |link| {
            let (queue, payload) = (name(root), Data::text("work"));
            let options = JobOptions { key: Some(name("k")), ..JobOptions::default() };
            Entry::Job(Box::new(NewJob { queue, payload, link, options }))
        };
        for append in [
            batch(root, "p", (1, 0), vec![text("x"), link("c", &child), job(Some(name("j")))]),
            batch(root, "p", (2, 0), vec![job(None)]),
            batch(
                root,
                "p",
                (2, 1),
                vec![Entry::Join(Join { name: name("c"), until: None }), text("x")],
            ),
            batch(&child, "p", (1, 0), vec![text("x"), Entry::Close(Outcome::Cancelled)]),
        ] {
            self.run(async |engine| engine.append(NS, append).await).unwrap();
        }
        self.run(async |engine| engine.claim(NS, claim_now(root, 1)).await).unwrap();
        let (_, position) = self.view(root, Start::Oldest).unwrap().remove(3);
        let save = SaveConsumer { stream: stream(root), name: name("c"), position, version: 0 };
        self.run(async |engine| engine.save_consumer(NS, save).await).unwrap();
    }
}
