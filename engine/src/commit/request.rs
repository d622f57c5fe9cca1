//! What the writer runs.

use anabranch_types::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use crate::clock::SteadyTime;
use crate::schema::QueueName;
use crate::state::Transaction;

pub trait Request: Send {
    fn apply(&mut self, transaction: &mut Transaction) -> Applied;

    /// Answers the caller, once the group is on disk or has failed. Refusals wait for this too,
    /// since they may reveal what an earlier request of the group did.
    fn answer(self: Box<Self>, committed: Result<()>);

    fn space_use(&self) -> SpaceUse {
        SpaceUse::Takes
    }

    /// Only a request that has a place may give [`Applied::NotYet`].
    fn place_in_line(&self) -> Option<&PlaceInLine> {
        None
    }
}

pub enum Applied {
    Done,
    /// The request changed nothing, and waits in its line. It is applied again when a rule wakes
    /// that line, or at the time given.
    NotYet(Option<SteadyTime>),
}

/// Whether a request is taken while the store lives on its reserve of space.
#[derive(Clone, Copy, PartialEq)]
pub enum SpaceUse {
    Takes,
    Frees,
}

#[derive(Clone)]
pub struct PlaceInLine {
    pub line: QueueName,
    /// Lower tickets are served first.
    pub ticket: u64,
}

/// A request that runs one function.
pub struct Rule<F, T> {
    rule: Option<F>,
    space_use: SpaceUse,
    result: Option<Result<T>>,
    caller: oneshot::Sender<Result<T>>,
}

impl<F, T> Rule<F, T> {
    pub fn new(rule: F, space_use: SpaceUse, caller: oneshot::Sender<Result<T>>) -> Rule<F, T> {
        Rule { rule: Some(rule), space_use, result: None, caller }
    }
}

impl<F, T> Request for Rule<F, T>
where
    F: FnOnce(&mut Transaction) -> Result<T> + Send,
    T: Send,
{
    fn apply(&mut self, transaction: &mut Transaction) -> Applied {
        // Above all, no job is claimed for a worker that has left.
        if !self.caller.is_closed() {
            self.result = self.rule.take().map(|rule| transaction.atomically(rule));
        }
        Applied::Done
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        if let Some(result) = self.result.or_else(|| committed.clone().err().map(Err)) {
            let _ = self.caller.send(reply(committed, result));
        }
    }

    fn space_use(&self) -> SpaceUse {
        self.space_use
    }
}

/// A request that runs one function for a caller who does not wait.
pub struct Unanswered<F>(pub Option<F>);

impl<F: FnOnce(&mut Transaction) -> Result<()> + Send> Request for Unanswered<F> {
    fn apply(&mut self, transaction: &mut Transaction) -> Applied {
        if let Some(Err(error)) = self.0.take().map(|rule| transaction.isolated(rule)) {
            tracing::debug!(%error, "a write that nobody waits for has failed");
        }
        Applied::Done
    }

    fn answer(self: Box<Self>, _: Result<()>) {}
}

/// What a caller is told. Damage that it met is its own error, whatever then became of the group.
pub fn reply<T>(committed: Result<()>, own: Result<T>) -> Result<T> {
    match own {
        Err(error) if *error.kind() == ErrorKind::Corrupt => Err(error),
        own => committed.and(own),
    }
}

/// The error for a call that takes many commits. Once some have landed, it cannot say that nothing
/// was written.
pub fn stopped_after(count: u64, things: &str, error: Error) -> Error {
    if count == 0 || !error.is_retryable() {
        return error;
    }
    Error::new(ErrorKind::Indeterminate, format!("stopped after {count} {things}: {error}"))
}
