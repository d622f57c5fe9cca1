//! What the writer runs.

use anabranch_types::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use crate::state::Transaction;

pub trait Request: Send {
    fn apply(&mut self, transaction: &mut Transaction);

    /// Answers the caller, once the group is on disk or has failed. Refusals wait for this too,
    /// since they may reveal what an earlier request of the group did. A request that was never
    /// applied is only ever told of a failure.
    fn answer(self: Box<Self>, committed: Result<()>);
}

/// A request that runs one function.
pub struct Rule<F, T> {
    rule: Option<F>,
    result: Option<Result<T>>,
    caller: oneshot::Sender<Result<T>>,
}

impl<F, T> Rule<F, T> {
    pub fn new(rule: F, caller: oneshot::Sender<Result<T>>) -> Rule<F, T> {
        Rule { rule: Some(rule), result: None, caller }
    }
}

impl<F, T> Request for Rule<F, T>
where
    F: FnOnce(&mut Transaction) -> Result<T> + Send,
    T: Send,
{
    fn apply(&mut self, transaction: &mut Transaction) {
        // Above all, no job is claimed for a worker that has left.
        if !self.caller.is_closed() {
            self.result = self.rule.take().map(|rule| transaction.atomically(rule));
        }
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        if let Some(result) = self.result.or_else(|| committed.clone().err().map(Err)) {
            let _ = self.caller.send(reply(committed, result));
        }
    }
}

/// What a caller is told. Damage that it met is its own error, whatever then became of the group.
pub fn reply<T>(committed: Result<()>, own: Result<T>) -> Result<T> {
    match own {
        Err(error) if *error.kind() == ErrorKind::Corrupt => Err(error),
        own => committed.and(own),
    }
}

/// For a call that takes many commits. Once some have landed, it cannot say that nothing was written.
pub fn stopped_after(count: u64, things: &str, error: Error) -> Error {
    if count == 0 || !error.is_retryable() {
        return error;
    }
    Error::new(ErrorKind::Indeterminate, format!("stopped after {count} {things}: {error}"))
}
