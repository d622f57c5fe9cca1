//! Opens and closes an engine, and gives the rules their three ways in: to query, to commit, and
//! to wait.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Limits, Name, Result};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, broadcast, mpsc, oneshot};

use crate::clock::RunningTime;
use crate::commit::{
    self, Health, Inbox, Message, Packer, Request, Rule, Scheduling, Stepper, Writer,
};
use crate::follow::Sealer;
use crate::state::{Lineage, Run, State, Topic, Transaction, View, Watch, keys};
use crate::{Clock, Quota, Share, Store, SystemClock};

/// What a request counts for, beyond its payloads, against the bytes that may be waiting.
pub(crate) const REQUEST_OVERHEAD_BYTES: usize = 256;

#[derive(Clone)]
pub struct Config {
    pub limits: Limits,
    pub clock: Arc<dyn Clock>,
    /// How much gathers in memory before it is packed. The engine holds up to three times this,
    /// and the heads of four more packs. A restart replays up to twice this.
    pub pack_bytes: usize,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            limits: Limits::default(),
            clock: Arc::new(SystemClock::default()),
            pack_bytes: 32 << 20,
        }
    }
}

/// One log, with one commit order. Clones share it, and dropping the last one closes it.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    state: Arc<State>,
    time: Arc<RunningTime>,
    limits: Limits,
    sealer: Sealer,
    health: Health,
    scheduling: Scheduling,
    inbox: mpsc::UnboundedSender<Message>,
    /// Bounds the inbox, in bytes.
    room: Arc<Semaphore>,
    follows: Quota,
    waiting_calls: Quota,
    /// The namespace, queue and id of each claim that is to wait no longer.
    ended_claims: broadcast::Sender<(Name, Name, u64)>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl Engine {
    /// Recovers whatever the store holds. It blocks while it does.
    pub fn open(store: Arc<dyn Store>, config: Config) -> Result<Engine> {
        let (engine, Stepper { writer, inbox }) =
            Engine::recover(store, config, Scheduling::Threads)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .map_err(cannot_start)?;
        let thread = thread::Builder::new().name("anabranch-write".into());
        let thread = thread.spawn(move || writer.run(inbox, runtime)).map_err(cannot_start)?;
        *engine.0.writer.lock() = Some(thread);
        Ok(engine)
    }

    /// An engine that starts no thread. Its reads block their caller.
    pub fn open_stepped(store: Arc<dyn Store>, config: Config) -> Result<(Engine, Stepper)> {
        Engine::recover(store, config, Scheduling::Steps)
    }

    fn recover(
        store: Arc<dyn Store>,
        config: Config,
        scheduling: Scheduling,
    ) -> Result<(Engine, Stepper)> {
        let (secret, checkpoint) = commit::open_store(&*store)?;
        let state = Arc::new(State::new(store, checkpoint));
        commit::replay(&state)?;

        let watermark = state.progress().watermark;
        let time = Arc::new(RunningTime::starting_at(watermark, config.clock));
        let nonce = getrandom::u32().map_err(cannot_start)?.to_le_bytes();
        let run = Run { first: watermark.next(), nonce };
        let lineage =
            Lineage { earlier: View::durable(&state).all(keys::runs().all())?, current: run };

        let packer = Packer::new(state.clone(), config.pack_bytes, checkpoint.group, scheduling);
        let writer = Writer::new(state.clone(), time.clone(), run, packer, scheduling);
        let health = writer.health();
        let (inbox, messages) = mpsc::unbounded_channel();

        let mut limits = config.limits;
        limits.pending_bytes = limits.pending_bytes.clamp(1, u32::MAX as usize);
        let engine = Engine(Arc::new(Shared {
            state,
            time,
            limits,
            sealer: Sealer::new(secret, lineage),
            health,
            scheduling,
            inbox,
            room: Arc::new(Semaphore::new(limits.pending_bytes)),
            follows: Quota::new("follows", "max-follows", limits.follows),
            waiting_calls: Quota::new("waiting calls", "max-waiting-calls", limits.waiting_calls),
            ended_claims: broadcast::Sender::new(64),
            writer: Mutex::default(),
        }));
        Ok((engine, Stepper { writer, inbox: Inbox::new(messages) }))
    }

    /// Commits what is queued, ends every wait with an error, and releases the store.
    pub async fn close(&self) {
        let shared = self.0.clone();
        let _ = tokio::task::spawn_blocking(move || shared.stop()).await;
    }

    /// Fails, with the cause, while the engine cannot take writes.
    pub fn health(&self) -> Result<()> {
        self.0.state.watchers.check_open()?;
        self.0.health.lock().clone()
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn follows(&self) -> &Quota {
        &self.0.follows
    }

    pub fn waiting_calls(&self) -> &Quota {
        &self.0.waiting_calls
    }

    /// How much is waiting to commit.
    pub fn pending_bytes(&self) -> usize {
        self.0.limits.pending_bytes - self.0.room.available_permits()
    }

    /// Counts a call as waiting, from the first time that it has to.
    pub(crate) fn begin_to_wait(&self, share: &mut Option<Share>) -> Result<()> {
        if share.is_none() {
            *share = Some(self.0.waiting_calls.take_one()?);
        }
        Ok(())
    }

    pub(crate) fn state(&self) -> &State {
        &self.0.state
    }

    pub(crate) fn time(&self) -> &RunningTime {
        &self.0.time
    }

    pub(crate) fn sealer(&self) -> &Sealer {
        &self.0.sealer
    }

    /// Reads durable state: in place if memory can answer, or else on a thread that may block.
    pub(crate) async fn query<T: Send + 'static>(
        &self,
        query: impl Fn(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.state.watchers.check_open()?;
        if let Some(answer) = View::try_in_memory(&self.0.state, &query) {
            return answer;
        }
        if self.0.scheduling == Scheduling::Steps {
            return query(View::durable(&self.0.state));
        }
        let state = self.0.state.clone();
        let answer = tokio::task::spawn_blocking(move || query(View::durable(&state))).await;
        answer.map_err(|error| Error::unavailable(format!("a read did not finish: {error}")))?
    }

    /// Begins a query on a thread that may block, if the engine has threads.
    pub(crate) fn start_query<T: Send + 'static>(
        &self,
        query: impl FnOnce(View) -> T + Send + 'static,
    ) -> Option<tokio::task::JoinHandle<T>> {
        let state = self.0.state.clone();
        let start = || tokio::task::spawn_blocking(move || query(View::durable(&state)));
        (self.0.scheduling == Scheduling::Threads).then(start)
    }

    /// Runs `rule` on the writer, and gives its result once that is durable. `bytes` is the size
    /// of the payloads that it carries.
    pub(crate) async fn commit<T: Send + 'static>(
        &self,
        bytes: usize,
        rule: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, answer) = oneshot::channel();
        self.submit(bytes, Box::new(Rule::new(rule, caller))).await?;
        answered(answer).await
    }

    /// Waits for room, and queues a request.
    pub(crate) async fn submit(&self, bytes: usize, request: Box<dyn Request>) -> Result<()> {
        let closed = || Error::unavailable("the engine has been closed");
        let bytes = (bytes + REQUEST_OVERHEAD_BYTES).min(self.0.limits.pending_bytes) as u32;
        let permit = self.0.room.clone().acquire_many_owned(bytes).await.map_err(|_| closed())?;
        self.0.inbox.send(Message::Request(request, permit)).map_err(|_| closed())
    }

    pub(crate) fn ended_claims(&self) -> &broadcast::Sender<(Name, Name, u64)> {
        &self.0.ended_claims
    }

    pub(crate) fn watch(&self, topic: Topic) -> Watch {
        let mut watch = self.0.state.watchers.watch();
        watch.add(topic);
        watch
    }

    /// Repeats a query each time `topic` changes, until its answer is `settled` or time is up.
    pub(crate) async fn long_poll<T: Send + 'static>(
        &self,
        topic: Topic,
        wait: Duration,
        query: impl Fn(View) -> Result<T> + Clone + Send + 'static,
        settled: impl Fn(&T) -> bool,
    ) -> Result<T> {
        if wait.is_zero() {
            return self.query(query).await;
        }
        let (watch, mut share) = (self.watch(topic), None);
        let mut time_up = std::pin::pin!(tokio::time::sleep(wait));
        loop {
            watch.take_touched();
            let answer = self.query(query.clone()).await;
            if answer.as_ref().map_or_else(|error| *error.kind() != ErrorKind::NotFound, &settled) {
                return answer;
            }
            // That wait is the server's own.
            if topic != Topic::TARGETS {
                self.begin_to_wait(&mut share)?;
            }
            tokio::select! {
                biased;
                () = &mut time_up => return answer,
                touched = watch.touched() => touched?,
            }
        }
    }
}

impl Shared {
    fn stop(&self) {
        self.room.close();
        let _ = self.inbox.send(Message::Stop);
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

pub(crate) async fn answered<T>(answer: oneshot::Receiver<Result<T>>) -> Result<T> {
    let unanswered =
        |_| Error::new(ErrorKind::Indeterminate, "the engine closed before it answered");
    answer.await.map_err(unanswered)?
}

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the engine cannot start: {cause}"))
}
