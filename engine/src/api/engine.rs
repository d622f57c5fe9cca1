//! Opens and closes an engine.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::{self, JoinHandle};

use anabranch_types::{Error, Limits, Result};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};

use super::cleaner;
use super::follow::{Context, Directory};
use super::quota::Quota;
use super::runner::Runner;
use super::stepper::Stepper;
use crate::clock::{Clock, SystemClock, Timekeeper};
use crate::commit::{self, Format, Health, Inbox, Packer, Scheduling, SpaceUse, Writer};
use crate::format1;
use crate::meters::Meters;
use crate::ops::timers::{self, DueChores, EngineTimers};
use crate::schema::{Lineage, Progress, Run, Sealer, keys};
use crate::state::{State, View};
use crate::store::Store;

#[derive(Clone)]
pub struct Config {
    pub limits: Limits,
    pub clock: Arc<dyn Clock>,
    /// How much gathers in memory before it is packed. The engine holds up to three times this,
    /// and the heads of four more packs. A restart replays up to twice this.
    pub pack_bytes: usize,
    /// How many rows one step of a long task may change. The default takes the writer a few
    /// milliseconds, which is all that the requests behind a step have to wait.
    pub step_rows: u64,
}

impl Default for Config {
    fn default() -> Config {
        let (limits, clock) = (Limits::default(), Arc::new(SystemClock));
        Config { limits, clock, pack_bytes: 32 << 20, step_rows: 4_000 }
    }
}

/// One log, with one commit order. Clones share it, and dropping the last one closes it.
#[derive(Clone)]
pub struct Engine(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub runner: Runner,
    pub merges: Arc<Directory>,
    pub sealer: Arc<Sealer>,
    /// The next ticket for a place in a line.
    pub tickets: AtomicU64,
    limits: Limits,
    health: Health,
    due_chores: watch::Receiver<DueChores>,
    follows: Quota,
    waiting_calls: Quota,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl Engine {
    /// Recovers whatever the store holds, after migrating it if it has an older format. It blocks
    /// while it does.
    pub fn open(store: Arc<dyn Store>, config: Config) -> Result<Engine> {
        let (engine, Stepper { writer, inbox, cleaner, .. }) =
            Engine::recover(store, config, Scheduling::Threads)?;
        let writer = spawn("anabranch-write", move |runtime| writer.run(inbox, runtime))?;
        *engine.0.writer.lock() = Some(writer);
        spawn("anabranch-clean", move |runtime| runtime.block_on(cleaner))?;
        Ok(engine)
    }

    /// Opens an engine that starts no thread. Its reads block their caller.
    pub fn open_stepped(store: Arc<dyn Store>, config: Config) -> Result<(Engine, Stepper)> {
        Engine::recover(store, config, Scheduling::Steps)
    }

    fn recover(
        store: Arc<dyn Store>,
        Config { mut limits, clock, pack_bytes, step_rows }: Config,
        scheduling: Scheduling,
    ) -> Result<(Engine, Stepper)> {
        if commit::format_of(&*store)? == Format::Older {
            format1::migrate(&*store, clock.wall(), pack_bytes)?;
        }
        let (secret, checkpoint) = commit::open_store(&*store)?;
        let state = Arc::new(State::new(store, checkpoint).with_sizes(pack_bytes, step_rows));
        commit::replay(&state)?;

        let Progress { watermark, steady, lead, .. } = state.progress();
        let time = Arc::new(Timekeeper::resume(clock, watermark, steady, lead));
        let nonce = getrandom::u32().map_err(cannot_start)?.to_le_bytes();
        let run = Run { first: time.now().run_began, nonce };
        let lineage =
            Lineage { earlier: View::durable(&state).all(keys::runs().all())?, current: run };

        let (timers, due_chores) = watch::channel(DueChores::default());
        let timers = Box::new(EngineTimers { due_chores: timers });
        let packer = Packer::new(state.clone(), checkpoint.group, scheduling);
        let writer = Writer::new(state.clone(), time.clone(), run, packer, timers, scheduling);

        limits.pending_bytes = limits.pending_bytes.clamp(1, u32::MAX as usize);
        let (inbox, messages) = mpsc::unbounded_channel();
        let runner = Runner::new(state.clone(), time, scheduling, inbox, limits.pending_bytes);
        let sealer = Arc::new(Sealer::new(secret, lineage));
        let merges =
            Arc::new(Directory::new(Context::new(runner.clone(), sealer.clone(), &limits)));
        let cleaner = cleaner::clean(merges.clone(), due_chores.clone()).boxed().fuse();
        let engine = Engine(Arc::new(Shared {
            runner,
            merges,
            sealer,
            tickets: AtomicU64::default(),
            limits,
            health: writer.health(),
            due_chores,
            follows: Quota::new("follows", "max-follows", limits.follows),
            waiting_calls: Quota::new("waiting calls", "max-waiting-calls", limits.waiting_calls),
            writer: Mutex::default(),
        }));
        Ok((engine, Stepper { writer, inbox: Inbox::new(messages), cleaner, state }))
    }

    /// Commits what is queued, ends every wait with an error, and releases the store.
    pub async fn close(&self) {
        let shared = self.0.clone();
        let _ = tokio::task::spawn_blocking(move || shared.stop()).await;
    }

    /// Fails, with the cause, while the engine cannot take writes.
    pub fn health(&self) -> Result<()> {
        self.runner().state.watchers.check_open()?;
        self.0.health.lock().clone()
    }

    /// Waits until no expiry, age limit or sweep is due. Those run beside the calls, so a test that
    /// has moved its clock needs this before it looks at what they did.
    pub async fn cleaned(&self) -> Result<()> {
        // The writer announces what is due before its group is durable, and the group may then fail.
        // So only the answer of a commit counts.
        let mut due = self.0.due_chores.clone();
        while self.runner().commit_that(SpaceUse::Frees, 0, timers::is_any_chore_due).await? {
            let _ = due.wait_for(|due| due.iter().all(Option::is_none)).await;
        }
        Ok(())
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn meters(&self) -> &Meters {
        &self.runner().state.meters
    }

    pub fn follows(&self) -> &Quota {
        &self.0.follows
    }

    pub fn waiting_calls(&self) -> &Quota {
        &self.0.waiting_calls
    }

    /// How much is waiting to commit.
    pub fn pending_bytes(&self) -> usize {
        self.runner().pending_bytes()
    }

    pub(super) fn runner(&self) -> &Runner {
        &self.0.runner
    }
}

impl Shared {
    fn stop(&self) {
        self.runner.stop();
        // The lock is held while joining, so a second caller also waits for the store to close.
        if let Some(writer) = self.writer.lock().take()
            && writer.join().is_err()
        {
            tracing::error!("the writer panicked");
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The thread gets a runtime of its own, so an engine does not depend on that of its first caller.
fn spawn(name: &str, work: impl FnOnce(Runtime) + Send + 'static) -> Result<JoinHandle<()>> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().thread_name(name).enable_time().build();
    let runtime = runtime.map_err(cannot_start)?;
    thread::Builder::new().name(name.into()).spawn(move || work(runtime)).map_err(cannot_start)
}

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the engine cannot start: {cause}"))
}
