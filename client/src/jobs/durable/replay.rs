//! Folds a journal's entries into what is known of each call.

use std::collections::HashMap;

use anabranch_types::{Data, Error, JobId, JournalEntry, JournalEvent, Name, Outcome, Result};

use super::scope::{self, Counts, Scope, Seal};
use super::turns::Order;

/// Where an earlier run last recorded a call, and the output that it had written by then in each scope
/// around it.
pub struct Mark {
    pub order: Order,
    pub written: Vec<Counts>,
}

#[derive(Default)]
pub struct Call {
    pub mark: Option<Mark>,
    pub stands: Stands,
    /// The result or the error.
    pub data: Data,
    pub spawned: Option<JobId>,
    pub wait: WaitState,
}

/// What a replay is given in place of running the call.
#[derive(Default, PartialEq)]
pub enum Stands {
    #[default]
    Nothing,
    Result,
    Error,
}

#[derive(Default)]
pub struct WaitState {
    pub has_begun: bool,
    /// The streams that have closed, each with its place in the wait's list.
    pub closed: Vec<(u32, Outcome)>,
    pub ending: Option<Ending>,
    /// The place of the engine's last entry for the wait, which in the end is that of its ending.
    pub order: Order,
}

pub enum Ending {
    StreamsClosed,
    Signal(Data),
    TimedOut,
}

#[derive(Default)]
pub struct Replay {
    pub calls: HashMap<Name, Call>,
    pub scopes: HashMap<String, Scope>,
    /// How many entries have been taken in, or given their place by this run.
    pub entries: u64,
}

impl Replay {
    pub fn scope(&mut self, key: &str) -> &mut Scope {
        self.scopes.entry(key.into()).or_default()
    }

    pub fn next_order(&mut self) -> Order {
        self.entries += 1;
        Order::of_entry(self.entries)
    }

    pub fn add(&mut self, entry: JournalEntry) -> Result<()> {
        let JournalEntry { key, event, data, sealed, job, index, outcome } = entry;
        let is_mark = event.is_by_worker()
            && !matches!(event, JournalEvent::Caught | JournalEvent::Forgotten);
        let mark = is_mark.then(|| self.mark(&key, sealed.as_deref())).transpose()?;
        let order = (!event.is_by_worker()).then(|| self.next_order());
        let (call, data) = (self.calls.entry(key).or_default(), data.unwrap_or_default());
        call.mark = mark.or(call.mark.take());
        call.wait.order = order.unwrap_or(call.wait.order);
        match event {
            JournalEvent::Finished => {
                (call.stands, call.data, call.spawned) = (Stands::Result, data, job)
            }
            JournalEvent::Raised => (call.stands, call.data) = (Stands::Nothing, data),
            JournalEvent::Caught => call.stands = Stands::Error,
            JournalEvent::Forgotten => (call.stands, call.wait) = Default::default(),
            JournalEvent::Waiting => {
                call.wait = WaitState { has_begun: true, ..WaitState::default() }
            }
            JournalEvent::Sealed => {}
            JournalEvent::Closed => {
                call.wait.closed.extend(outcome.map(|outcome| (index, outcome)))
            }
            JournalEvent::Woken => call.wait.ending = Some(Ending::StreamsClosed),
            JournalEvent::Signalled => call.wait.ending = Some(Ending::Signal(data)),
            JournalEvent::TimedOut => call.wait.ending = Some(Ending::TimedOut),
        }
        Ok(())
    }

    fn mark(&mut self, key: &Name, sealed: Option<&str>) -> Result<Mark> {
        let seals: Vec<Seal> = serde_json::from_str(sealed.unwrap_or("[]")).map_err(|error| {
            Error::invalid(format!(
                "the seal of {key} in the job's journal cannot be read: {error}"
            ))
        })?;
        if self.calls.get(key).is_none_or(|call| call.mark.is_none()) {
            self.scope(scope::around(key).last().unwrap_or_default()).calls_ahead += 1;
        }
        let order = self.next_order();
        let load = |(scope, seal)| self.scope(scope).load(order, seal);
        Ok(Mark { order, written: scope::around(key).zip(seals).map(load).collect::<Result<_>>()? })
    }
}
