//! Work that runs beside the writer, one piece at a time.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anabranch_types::{Error, Result};

/// Who decides when the engine's work runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scheduling {
    Threads,
    /// A [`Stepper`](super::Stepper), on its caller's thread.
    Steps,
}

type Work = Box<dyn FnOnce() -> Result<()> + Send>;

pub struct Background {
    scheduling: Scheduling,
    /// All work shares one thread. With a new one for each pack, the C allocator would give RocksDB
    /// another arena each time, and every arena would keep a pack's worth of memory.
    thread: Option<Sender<(Work, Sender<Result<()>>)>>,
}

pub enum Task {
    Running(Receiver<Result<()>>),
    Waiting(Work),
    Done(Result<()>),
}

impl Background {
    pub fn new(scheduling: Scheduling) -> Background {
        Background { scheduling, thread: None }
    }

    pub fn start(&mut self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Task {
        if self.scheduling == Scheduling::Steps {
            return Task::Waiting(Box::new(work));
        }
        let (done, outcome) = mpsc::channel();
        // A thread that could not start, or has panicked, drops `done`, and is tried anew next time.
        let thread = self.thread.take().unwrap_or_else(spawn);
        self.thread = thread.send((Box::new(work), done)).ok().map(|()| thread);
        Task::Running(outcome)
    }
}

fn spawn() -> Sender<(Work, Sender<Result<()>>)> {
    let (sender, queue) = mpsc::channel::<(Work, Sender<Result<()>>)>();
    let serve = move || queue.into_iter().for_each(|(work, done)| drop(done.send(work())));
    if let Err(error) = thread::Builder::new().name("anabranch-pack".into()).spawn(serve) {
        tracing::error!(%error, "cannot start the thread for packs");
    }
    sender
}

fn lost() -> Result<()> {
    Err(Error::unavailable("a pack did not run to its end"))
}

impl Task {
    pub fn is_finished(&mut self) -> bool {
        if let Task::Running(outcome) = self {
            match outcome.try_recv() {
                Err(mpsc::TryRecvError::Empty) => {}
                outcome => *self = Task::Done(outcome.unwrap_or_else(|_| lost())),
            }
        }
        matches!(self, Task::Done(_))
    }

    pub fn join(self) -> Result<()> {
        match self {
            Task::Running(outcome) => outcome.recv().unwrap_or_else(|_| lost()),
            Task::Waiting(work) => work(),
            Task::Done(result) => result,
        }
    }
}
