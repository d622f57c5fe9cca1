//! Whether a database takes this server's writes. A lease can be renewed while every other write
//! fails, as when a right is revoked, a table is locked or a quota is used up.

use std::time::{Duration, Instant};

use anabranch_types::Error;
use parking_lot::Mutex;

/// How long a failure counts at least. A full disk may take a small write, so one that succeeds
/// does not show that the next large one will.
const MEMORY: Duration = Duration::from_secs(5);

/// Holds the last failure, and when it happened.
#[derive(Default)]
pub struct WriteHealth(Mutex<Option<(Error, Instant)>>);

impl WriteHealth {
    pub fn trouble(&self) -> Option<Error> {
        self.0.lock().as_ref().map(|(error, _)| error.clone())
    }

    pub fn failed(&self, error: &Error) {
        let earlier = self.0.lock().replace((error.clone(), Instant::now()));
        if earlier.is_none() {
            tracing::error!(%error, "a database takes no writes");
        }
    }

    pub fn probe_succeeded(&self) {
        if self.0.lock().take_if(|(_, at)| at.elapsed() >= MEMORY).is_some() {
            tracing::info!("a database takes writes again");
        }
    }
}
