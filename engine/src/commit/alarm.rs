//! When the writer must run although no request has come.

use anabranch_types::Result;

use super::outage::RETRY_INTERVAL;
use crate::clock::Stamp;
use crate::state::Transaction;

/// What happens on the writer as time passes.
pub trait Timers: Send {
    /// Does a bounded part of what is due. It runs before the requests of each group, and must
    /// leave no work half done if it fails.
    fn fire(&mut self, transaction: &mut Transaction) -> Result<()>;

    /// When [`Timers::fire`] should next run. The writer asks after the requests of each group.
    fn next(&mut self, transaction: &mut Transaction) -> Result<Option<Stamp>>;
}

pub struct Alarm {
    timers: Box<dyn Timers>,
    /// Timers that have failed rest until then, so that requests do not pay for their retries.
    resting_until: Stamp,
    at: Option<Stamp>,
}

impl Alarm {
    /// The alarm is due at once, since the store may hold timers that are.
    pub fn new(timers: Box<dyn Timers>) -> Alarm {
        Alarm { timers, resting_until: Stamp::default(), at: Some(Stamp::default()) }
    }

    pub fn at(&self) -> Option<Stamp> {
        self.at
    }

    pub fn fire_timers(&mut self, transaction: &mut Transaction) {
        if transaction.now.stamp >= self.resting_until
            && let Err(error) = self.timers.fire(transaction)
        {
            tracing::error!(%error, "timers failed, and will be tried again");
            self.resting_until = transaction.now.stamp.after(RETRY_INTERVAL);
        }
    }

    /// Sets the alarm for the next timer, in place of whatever it was set for.
    pub fn set_for_timers(&mut self, transaction: &mut Transaction) {
        let retry = Some(transaction.now.stamp.after(RETRY_INTERVAL));
        let next = self.timers.next(transaction).unwrap_or(retry);
        self.at = next.map(|next| next.max(self.resting_until));
    }

    pub fn set_for_retry(&mut self, now: Stamp) {
        self.at = Some(now.after(RETRY_INTERVAL));
    }

    pub fn bring_forward(&mut self, to: Option<Stamp>) {
        self.at = self.at.into_iter().chain(to).min();
    }
}
