//! An engine that commits only while a call is waiting for it.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use anabranch_engine::{Config, Engine, ManualClock, Stepper, Store};
use anabranch_types::*;
use futures::TryStreamExt;
use tokio::runtime::Runtime;

use crate::shorthand::*;

/// Forged rows can describe work that has no end. Each step of it must still end.
const MOST_COMMITS: usize = 200;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

pub struct Stepped {
    pub clock: Arc<ManualClock>,
    engine: Engine,
    stepper: Stepper,
}

impl Stepped {
    pub fn open(store: Arc<dyn Store>, pack_bytes: usize, step_rows: u64) -> Result<Stepped> {
        let clock = Arc::new(ManualClock::default());
        let config = Config { step_rows, ..config(&clock, pack_bytes) };
        let (engine, stepper) = Engine::open_stepped(store, config)?;
        Ok(Stepped { clock, engine, stepper })
    }

    pub fn run<T>(&mut self, call: impl AsyncFnOnce(&Engine) -> Result<T>) -> Result<T> {
        self.run_for(MOST_COMMITS, call)
    }

    /// Gives up on the call after this many commits, or once the engine has nothing to do.
    pub fn run_for<T>(
        &mut self,
        commits: usize,
        call: impl AsyncFnOnce(&Engine) -> Result<T>,
    ) -> Result<T> {
        let _entered = RUNTIME.enter();
        let mut call = std::pin::pin!(call(&self.engine));
        for _ in 0..commits {
            if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return result;
            }
            if !self.stepper.commit(usize::MAX) {
                break;
            }
            self.stepper.pack();
        }
        Err(Error::unavailable("the call waits"))
    }

    /// Each item of a tree's view, with the position after it.
    pub fn view(&mut self, root: &str, start: Start) -> Result<Vec<(Item, FollowPosition)>> {
        let follow = Follow { start, wait: false, ..Follow::new(stream(root)) };
        let pages: Vec<_> =
            self.run(async |it| it.follow(NS, follow).await?.try_collect().await)?;
        let mut view = Vec::new();
        for pair in pages.windows(2) {
            let items = pair[1].items.decode()?.into_iter();
            view.extend(items.map(|item| (item.clone(), pair[0].position.at(item.mark))));
        }
        Ok(view)
    }
}
