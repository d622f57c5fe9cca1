//! The time from a failed write until the store takes one again.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, Result};
use parking_lot::Mutex;

use super::{Packer, journal};
use crate::clock::{RunningTime, Stamp};
use crate::state::State;
use crate::store::Space;

pub const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A recovery that failed is followed by a rest this many times as long. It reopens the store,
/// which holds up reads, and clients that retry would otherwise keep it at that.
const REST_FACTOR: u32 = 10;

/// Why writes are being refused, if they are.
pub type Health = Arc<Mutex<Result<()>>>;

pub struct Outage {
    state: Arc<State>,
    time: Arc<RunningTime>,
    pub health: Health,
    /// When the store failed. Running time stands still from there until it takes writes again.
    began: Option<Stamp>,
    resting_until: Option<Stamp>,
}

impl Outage {
    pub fn new(state: Arc<State>, time: Arc<RunningTime>) -> Outage {
        let health = Arc::new(Mutex::new(Ok(())));
        Outage { state, time, health, began: None, resting_until: None }
    }

    pub fn is_on(&self) -> bool {
        self.began.is_some()
    }

    pub fn begin(&mut self, error: &Error) {
        if self.began.is_none() {
            tracing::error!(%error, "refusing writes until the store recovers");
            self.began = Some(self.time.now());
            self.state.meters.outages.inc();
        }
        *self.health.lock() = Err(error.clone());
    }

    pub fn end(&mut self) {
        tracing::info!("the store takes writes again");
        self.began = None;
        *self.health.lock() = Ok(());
    }

    /// Recovers if need be, and lets the packer keep up. Nothing is decided unless this succeeds.
    pub fn get_ready(&mut self, packer: &mut Packer) -> Result<()> {
        let tried = self.time.now();
        if self.resting_until.is_some_and(|until| tried < until) {
            return self.health.lock().clone();
        }
        let ready = self.recover(packer).and_then(|()| packer.keep_up(self.time.now()));
        let rest = |now: Stamp| now.after((now.since(tried) * REST_FACTOR).min(RETRY_INTERVAL));
        self.resting_until = ready.is_err().then(|| rest(self.time.now()));
        ready.map_err(|cause| refusal(&cause)).inspect_err(|error| self.begin(error))
    }

    /// A write that failed may have landed, and only the journal can say.
    fn recover(&mut self, packer: &mut Packer) -> Result<()> {
        let Some(began) = self.began else { return Ok(()) };
        self.state.store.recover(Space::Journal)?;
        journal::replay(&self.state)?;
        packer.recover()?;
        self.time.set(began.max(self.state.progress().watermark));
        Ok(())
    }
}

/// For requests of which nothing was written.
pub fn refusal(cause: &Error) -> Error {
    Error::unavailable(format!("the store takes no writes: {cause}"))
}
