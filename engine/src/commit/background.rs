//! Work that runs beside the writer, one piece at a time.

use std::future::pending;
use std::sync::mpsc;
use std::thread;

use anabranch_types::{Error, Result};
use tokio::sync::oneshot::{self, error::TryRecvError};

/// Who decides when the engine's work runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scheduling {
    Threads,
    /// A simulation, which runs each piece of work on its own thread when it chooses to.
    Steps,
}

type Work<T> = Box<dyn FnOnce() -> Result<T> + Send>;
type Order<T> = (Work<T>, oneshot::Sender<Result<T>>);

pub struct Background<T> {
    name: &'static str,
    scheduling: Scheduling,
    /// All work shares one thread. With a new one for each pack, the C allocator would give RocksDB
    /// another arena each time, and every arena would keep a pack's worth of memory.
    thread: Option<mpsc::Sender<Order<T>>>,
}

pub enum Task<T> {
    Running(oneshot::Receiver<Result<T>>),
    /// Runs on the thread that joins it.
    Waiting(Work<T>),
    Done(Result<T>),
}

impl<T: Send + 'static> Background<T> {
    pub fn new(name: &'static str, scheduling: Scheduling) -> Background<T> {
        Background { name, scheduling, thread: None }
    }

    pub fn start(&mut self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
        if self.scheduling == Scheduling::Steps {
            return Task::Waiting(Box::new(work));
        }
        let (done, outcome) = oneshot::channel();
        // A thread that could not start, or has panicked, drops `done`, and is tried anew next time.
        let thread = self.thread.take().unwrap_or_else(|| self.spawn());
        self.thread = thread.send((Box::new(work), done)).ok().map(|()| thread);
        Task::Running(outcome)
    }

    fn spawn(&self) -> mpsc::Sender<Order<T>> {
        let (sender, queue) = mpsc::channel::<Order<T>>();
        let serve = move || queue.into_iter().for_each(|(work, done)| drop(done.send(work())));
        if let Err(error) = thread::Builder::new().name(self.name.into()).spawn(serve) {
            tracing::error!(%error, "cannot start the thread {}", self.name);
        }
        sender
    }
}

fn lost<T>() -> Result<T> {
    Err(Error::unavailable("a write did not run to its end"))
}

impl<T> Task<T> {
    /// Whether another thread is still at it.
    pub fn is_running(&mut self) -> bool {
        if let Task::Running(outcome) = self {
            match outcome.try_recv() {
                Err(TryRecvError::Empty) => return true,
                outcome => *self = Task::Done(outcome.unwrap_or_else(|_| lost())),
            }
        }
        false
    }

    pub fn is_done(&mut self) -> bool {
        !self.is_running() && matches!(self, Task::Done(_))
    }

    /// It is safe to cancel.
    pub async fn done(&mut self) {
        match self {
            Task::Running(outcome) => *self = Task::Done(outcome.await.unwrap_or_else(|_| lost())),
            Task::Waiting(_) => pending().await,
            Task::Done(_) => {}
        }
    }

    pub fn join(self) -> Result<T> {
        match self {
            Task::Running(outcome) => outcome.blocking_recv().unwrap_or_else(|_| lost()),
            Task::Waiting(work) => work(),
            Task::Done(result) => result,
        }
    }
}
