//! Work that runs beside the writer.

use std::thread::{self, JoinHandle};

use anabranch_types::{Error, Result};

/// Who decides when the engine's work runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scheduling {
    Threads,
    /// A [`Stepper`](super::Stepper), on its caller's thread.
    Steps,
}

pub enum Background {
    Thread(JoinHandle<Result<()>>),
    Waiting(Box<dyn FnOnce() -> Result<()> + Send>),
    Done(Result<()>),
}

impl Background {
    pub fn start(
        scheduling: Scheduling,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Background {
        if scheduling == Scheduling::Steps {
            return Background::Waiting(Box::new(work));
        }
        let failed = |error| Error::unavailable(format!("cannot start a pack: {error}"));
        let spawned = thread::Builder::new().name("anabranch-pack".into()).spawn(work);
        spawned.map_or_else(|error| Background::Done(Err(failed(error))), Background::Thread)
    }

    pub fn is_finished(&self) -> bool {
        match self {
            Background::Thread(thread) => thread.is_finished(),
            Background::Waiting(_) => false,
            Background::Done(_) => true,
        }
    }

    pub fn join(self) -> Result<()> {
        match self {
            Background::Thread(thread) => {
                thread.join().map_err(|_| Error::unavailable("a pack panicked"))?
            }
            Background::Waiting(work) => work(),
            Background::Done(result) => result,
        }
    }
}
