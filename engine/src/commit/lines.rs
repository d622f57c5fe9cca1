//! Requests that wait on the writer for something to change, in lines.
//!
//! When a rule wakes a line, its requests are applied again in the same commit, the longest waiting
//! first, until one has to go on waiting. So a change costs the same however many wait for it.

use std::collections::{BTreeMap, BTreeSet};

use anabranch_types::{Error, Result};
use tokio::sync::oneshot;

use super::request::{Applied, PlaceInLine, Request, reply};
use crate::clock::{Moment, Stamp, SteadyTime};
use crate::schema::QueueName;
use crate::state::{Transaction, Wake};

type Line = BTreeMap<u64, Box<dyn Request>>;

#[derive(Default)]
pub struct Lines {
    lines: BTreeMap<QueueName, Line>,
    /// When to wake a line although no rule has.
    retries: BTreeSet<(SteadyTime, QueueName)>,
}

impl Lines {
    pub fn join(
        &mut self,
        PlaceInLine { line, ticket }: PlaceInLine,
        request: Box<dyn Request>,
        retry_at: Option<SteadyTime>,
    ) {
        self.retries.extend(retry_at.map(|time| (time, line.clone())));
        self.lines.entry(line).or_default().insert(ticket, request);
    }

    /// Gives `None` if the request has been served already.
    pub fn leave(&mut self, place: &PlaceInLine) -> Option<Box<dyn Request>> {
        let line = self.lines.get_mut(&place.line)?;
        let request = line.remove(&place.ticket);
        if line.is_empty() {
            self.lines.remove(&place.line);
        }
        request
    }

    /// Serves the lines that have been woken, and adds the requests that are done to `served`.
    pub fn serve(&mut self, transaction: &mut Transaction, served: &mut Vec<Box<dyn Request>>) {
        let now = transaction.now.steady;
        while self.retries.first().is_some_and(|(time, _)| *time <= now)
            && let Some((_, name)) = self.retries.pop_first()
        {
            transaction.wake_line(name, Wake::InTurn);
        }
        transaction.begin_step();
        while let Some((name, wake)) = transaction.take_woken_line() {
            let Some(line) = self.lines.get_mut(&name) else { continue };
            let retry_at = serve_line(transaction, line, wake, served);
            if line.is_empty() {
                self.lines.remove(&name);
            } else if let Some(time) = retry_at {
                self.retries.insert((time, name));
            }
        }
    }

    pub fn next_retry(&self, now: &Moment) -> Option<Stamp> {
        self.retries.first().map(|(time, _)| now.next_check_for(*time))
    }

    /// Ends every wait. A request may be waiting because of changes that were then not written, so
    /// after a failure each has to be made anew.
    pub fn fail_all(&mut self, cause: &Error) {
        self.retries.clear();
        for request in std::mem::take(&mut self.lines).into_values().flat_map(Line::into_values) {
            request.answer(Err(cause.clone()));
        }
    }
}

/// Gives the time at which to serve the line again.
fn serve_line(
    transaction: &mut Transaction,
    line: &mut Line,
    wake: Wake,
    served: &mut Vec<Box<dyn Request>>,
) -> Option<SteadyTime> {
    let (mut next_ticket, mut retry_at) = (0, None);
    while let Some((&ticket, request)) = line.range_mut(next_ticket..).next() {
        if wake == Wake::InTurn && transaction.is_step_full() {
            return Some(transaction.now.steady);
        }
        match request.apply(transaction) {
            Applied::Done => served.extend(line.remove(&ticket)),
            Applied::NotYet(time) if wake == Wake::InTurn => return time,
            Applied::NotYet(time) => retry_at = retry_at.or(time),
        }
        next_ticket = ticket + 1;
    }
    retry_at
}

/// What came of one try of a [`Waiter`]'s rule.
pub enum Tried<T> {
    Done(T),
    /// See [`Applied::NotYet`].
    NotYet(Option<SteadyTime>),
}

/// A request that tries one function until that is done. If it leaves its line first, its caller
/// gets `None`.
pub struct Waiter<F, T> {
    rule: F,
    place: PlaceInLine,
    result: Option<Result<T>>,
    caller: oneshot::Sender<Result<Option<T>>>,
}

impl<F, T> Waiter<F, T> {
    pub fn new(rule: F, place: PlaceInLine, caller: oneshot::Sender<Result<Option<T>>>) -> Self {
        Waiter { rule, place, result: None, caller }
    }
}

impl<F, T> Request for Waiter<F, T>
where
    F: FnMut(&mut Transaction) -> Result<Tried<T>> + Send,
    T: Send,
{
    fn apply(&mut self, transaction: &mut Transaction) -> Applied {
        if !self.caller.is_closed() {
            self.result = match transaction.atomically(&mut self.rule) {
                Ok(Tried::NotYet(retry_at)) => return Applied::NotYet(retry_at),
                Ok(Tried::Done(answer)) => Some(Ok(answer)),
                Err(error) => Some(Err(error)),
            };
        }
        Applied::Done
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let answer = match self.result {
            Some(result) => reply(committed, result).map(Some),
            // It changed nothing, whatever became of the group.
            None => committed.map(|()| None).map_err(|cause| Error::unavailable(cause.message())),
        };
        let _ = self.caller.send(answer);
    }

    fn place_in_line(&self) -> Option<&PlaceInLine> {
        Some(&self.place)
    }
}
