//! The three ways to run a rule: as a query, in a commit, or as one step of a long task.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Expiry, Name, Result, StreamInfo};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::clock::Timekeeper;
use crate::commit::{
    Arrival, Message, PlaceInLine, REQUEST_OVERHEAD_BYTES, Request, Rule, Scheduling, SpaceUse,
    Unanswered,
};
use crate::ops::expiry;
use crate::schema::Address;
use crate::state::{State, Transaction, View};

/// A pack can begin between a rehearsal and its step, and then the step is rehearsed again. After
/// this many, the writer does the reading itself, and takes a smaller step for it.
const MAX_REHEARSALS: usize = 3;
/// The writer never makes a long search itself, so a step that keeps needing another one fails after this many.
const MAX_SEARCHES: usize = 10;

/// Clones share one writer. A runner does not keep the engine open.
#[derive(Clone)]
pub struct Runner {
    pub state: Arc<State>,
    pub time: Arc<Timekeeper>,
    scheduling: Scheduling,
    inbox: mpsc::UnboundedSender<Message>,
    /// The permits are bytes, and bound the inbox.
    room: Arc<Semaphore>,
    room_bytes: usize,
}

impl Runner {
    pub fn new(
        state: Arc<State>,
        time: Arc<Timekeeper>,
        scheduling: Scheduling,
        inbox: mpsc::UnboundedSender<Message>,
        room_bytes: usize,
    ) -> Runner {
        Runner {
            state,
            time,
            scheduling,
            inbox,
            room: Arc::new(Semaphore::new(room_bytes)),
            room_bytes,
        }
    }

    pub fn pending_bytes(&self) -> usize {
        self.room_bytes - self.room.available_permits()
    }

    /// Has the writer stop once it has committed what is queued.
    pub fn stop(&self) {
        self.room.close();
        let _ = self.inbox.send(Message::Stop);
    }

    /// Reads durable state: in place if memory can answer, or else on a thread that may block.
    pub async fn query<T: Send + 'static>(
        &self,
        query: impl Fn(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.state.watchers.check_open()?;
        match View::try_in_memory(&self.state, &query) {
            Some(answer) => answer,
            None => self.blocking(move |state| query(View::durable(state))).await?,
        }
    }

    /// Begins a query on a thread that may block, if the engine has threads.
    pub fn start_query<T: Send + 'static>(
        &self,
        query: impl FnOnce(View) -> T + Send + 'static,
    ) -> Option<JoinHandle<T>> {
        let state = self.state.clone();
        let start = || tokio::task::spawn_blocking(move || query(View::durable(&state)));
        (self.scheduling == Scheduling::Threads).then(start)
    }

    /// Runs `work` on a thread that may block, or in place if the engine has no threads.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T> {
        self.state.watchers.check_open()?;
        if self.scheduling == Scheduling::Steps {
            return Ok(work(&self.state));
        }
        let state = self.state.clone();
        let done = tokio::task::spawn_blocking(move || work(&state)).await;
        done.map_err(|error| Error::unavailable(format!("a read did not finish: {error}")))
    }

    /// Runs `rule` on the writer, and gives its result once that is durable. `bytes` is the size
    /// of the payloads that it carries.
    pub async fn commit<T: Send + 'static>(
        &self,
        bytes: usize,
        rule: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.commit_that(SpaceUse::Takes, bytes, rule).await
    }

    /// Commits one step of a task that may read and change very many rows. The rule stops once
    /// [its step is full](Transaction::is_step_full).
    ///
    /// The rule is first rehearsed off the writer, only for the sake of what it reads, so that the
    /// writer does not wait for the store. If it fails, it fails no other request.
    pub async fn step<T: Send + 'static>(
        &self,
        space_use: SpaceUse,
        rule: impl Fn(&mut Transaction) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (rule, mut rehearsals) = (Arc::new(rule), 0);
        loop {
            let (rehearsed, rule, now) = (rule.clone(), rule.clone(), self.time.now());
            let rehearse = move |transaction: &mut Transaction| {
                let _ = rehearsed(transaction);
                transaction.changes() as usize
            };
            let (changes, fetched) =
                self.blocking(move |state| Transaction::rehearse(state, now, rehearse)).await?;
            rehearsals += 1;
            let step = move |transaction: &mut Transaction| {
                if !transaction.adopt(fetched) && rehearsals < MAX_REHEARSALS {
                    return Ok(None);
                }
                transaction.begin_step();
                let answer = transaction.isolated(&*rule);
                let lacks_search = transaction.take_lack_of_search() && answer.is_err();
                if lacks_search && rehearsals < MAX_SEARCHES { Ok(None) } else { answer.map(Some) }
            };
            // Weighed by its changes, a full step shares its group with few others.
            let bytes = changes * REQUEST_OVERHEAD_BYTES;
            if let Some(answer) = self.commit_that(space_use, bytes, step).await? {
                return Ok(answer);
            }
        }
    }

    /// Commits the next of many steps. Those would fill memory faster than packs empty it, and then
    /// every write would have to wait, so this waits instead.
    pub async fn next_step<T: Send + 'static>(
        &self,
        space_use: SpaceUse,
        rule: impl Fn(&mut Transaction) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.state.give_way_to_pack().await;
        self.step(space_use, rule).await
    }

    /// Does what [`Runner::commit`] does, for a rule that may be one that frees space.
    pub async fn commit_that<T: Send + 'static>(
        &self,
        space_use: SpaceUse,
        bytes: usize,
        rule: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, answer) = oneshot::channel();
        self.submit(bytes, Box::new(Rule::new(rule, space_use, caller))).await?;
        answered(answer).await
    }

    /// Queues a rule whose result nobody needs. If it fails, it fails no other request.
    pub async fn commit_unanswered(
        &self,
        bytes: usize,
        rule: impl FnOnce(&mut Transaction) -> Result<()> + Send + 'static,
    ) {
        let _ = self.submit(bytes, Box::new(Unanswered(Some(rule)))).await;
    }

    /// Makes sure that a stream which has just been read has its whole idle time ahead of it.
    pub async fn note_read(&self, namespace: &Name, info: &StreamInfo) {
        let Some(Expiry::Idle(idle)) = info.settings.expiry else { return };
        let needed = self.time.now().wall.after(idle);
        if info.expires < Some(needed) {
            let (address, id) = (Address::new(namespace, info.stream.clone()), info.id);
            // Reads go on while the store takes no writes, and the writer has reported why.
            let _ = self.commit(0, move |it| expiry::put_off(it, address, id, needed)).await;
        }
    }

    /// Waits for room, and queues a request.
    pub async fn submit(&self, bytes: usize, request: Box<dyn Request>) -> Result<()> {
        let closed = || Error::unavailable("the engine has been closed");
        let bytes = (bytes + REQUEST_OVERHEAD_BYTES).min(self.room_bytes) as u32;
        let permit = self.room.clone().acquire_many_owned(bytes).await.map_err(|_| closed())?;
        self.inbox.send(Message::Arrival(Arrival::Request(request, permit))).map_err(|_| closed())
    }

    /// Has a request answered now, if it is still waiting in its line.
    pub fn leave(&self, place: PlaceInLine) {
        let _ = self.inbox.send(Message::Arrival(Arrival::Leave(place)));
    }
}

pub async fn answered<T>(
    answer: impl Future<Output = Result<Result<T>, oneshot::error::RecvError>>,
) -> Result<T> {
    let unanswered =
        |_| Error::new(ErrorKind::Indeterminate, "the engine closed before it answered");
    answer.await.map_err(unanswered)?
}
