//! What the writer runs.

use anabranch_types::{ErrorKind, Result};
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
        let result = match (committed, self.result) {
            (Ok(()), Some(result)) => result,
            // Damage is its own error, whatever then became of the group.
            (Err(_), Some(Err(error))) if *error.kind() == ErrorKind::Corrupt => Err(error),
            (Err(error), _) => Err(error),
            (Ok(()), None) => return,
        };
        let _ = self.caller.send(result);
    }
}
