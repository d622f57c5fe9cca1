//! The times in which the store takes no ordinary writes: after a failed one, and while it is full.
//!
//! Workers cannot renew their leases meanwhile, so running time stands still.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, Result};
use parking_lot::Mutex;

use super::journal;
use super::packer::Packer;
use crate::clock::{Stamp, Timekeeper};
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
    time: Arc<Timekeeper>,
    pub health: Health,
    /// The stamp at which running time stands still.
    began: Option<Stamp>,
    /// A write has failed, and none has succeeded since.
    has_failed: bool,
    /// Why the store takes only what frees space, if that is so.
    shortage: Option<Error>,
    resting_until: Option<Stamp>,
}

impl Outage {
    pub fn new(state: Arc<State>, time: Arc<Timekeeper>) -> Outage {
        let health = Arc::new(Mutex::new(Ok(())));
        Outage {
            state,
            time,
            health,
            began: None,
            has_failed: false,
            shortage: None,
            resting_until: None,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn shortage(&self) -> Option<&Error> {
        self.shortage.as_ref()
    }

    pub fn note_failure(&mut self, error: &Error) {
        self.has_failed = true;
        self.begin(error);
    }

    /// Notes that a write has succeeded, which is the only proof that a failure is over.
    pub fn note_write(&mut self) {
        self.has_failed = false;
        self.end_if_over();
    }

    /// Recovers if need be, and lets the packer keep up. Nothing is decided unless this succeeds.
    pub fn get_ready(&mut self, packer: &mut Packer) -> Result<()> {
        let tried = self.time.now().stamp;
        if self.resting_until.is_some_and(|until| tried < until) {
            return self.health.lock().clone();
        }
        let ready = self.recover(packer).and_then(|()| {
            self.check_room();
            packer.keep_up(tried, self.shortage.is_some())
        });
        let rest = |now: Stamp| now.after((now.since(tried) * REST_FACTOR).min(RETRY_INTERVAL));
        self.resting_until = ready.is_err().then(|| rest(self.time.now().stamp));
        ready.map_err(|cause| refusal(&cause)).inspect_err(|error| self.note_failure(error))
    }

    /// A write that failed may have landed, and only the journal can say.
    fn recover(&mut self, packer: &mut Packer) -> Result<()> {
        if self.has_failed {
            self.state.store.recover(Space::Journal)?;
            journal::replay(&self.state)?;
            packer.recover()?;
        }
        if let Some(began) = self.began {
            self.time.rewind_to(began.max(self.state.progress().watermark));
            self.time.note_resumed();
        }
        Ok(())
    }

    fn check_room(&mut self) {
        self.shortage = self.state.store.check_room().err().map(|cause| refusal(&cause));
        match self.shortage.clone() {
            Some(shortage) => self.begin(&shortage),
            None => self.end_if_over(),
        }
    }

    fn begin(&mut self, error: &Error) {
        if self.began.is_none() {
            tracing::error!(%error, "refusing writes until the store recovers");
            self.began = Some(self.time.now().stamp);
            self.state.meters.outages.inc();
        }
        *self.health.lock() = Err(error.clone());
    }

    fn end_if_over(&mut self) {
        if !self.has_failed && self.shortage.is_none() && self.began.take().is_some() {
            tracing::info!("the store takes writes again");
            *self.health.lock() = Ok(());
        }
    }
}

/// The error for requests of which nothing was written.
pub fn refusal(cause: &Error) -> Error {
    Error::unavailable(format!("the store takes no writes: {cause}"))
}
