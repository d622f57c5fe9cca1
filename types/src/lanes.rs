//! The promise of [`Append::lane`](crate::Append::lane): once a batch is refused, no later batch of
//! its lane lands.

use std::collections::HashSet;

use crate::{Error, ErrorKind, Result};

/// Past this many, a session ends, and the client's next one starts with none.
const MAX_STOPPED_LANES: usize = 100_000;

/// Those of one append session.
#[derive(Default)]
pub struct StoppedLanes(HashSet<u64>);

impl StoppedLanes {
    #[inline]
    pub fn check(&self, lane: u64) -> Result<()> {
        if self.0.contains(&lane) {
            let message = "an earlier batch of this producer was refused";
            return Err(Error::new(ErrorKind::Stopped, message));
        }
        Ok(())
    }

    /// Lane 0 is no lane.
    pub fn stop(&mut self, lane: u64) {
        self.0.extend((lane != 0).then_some(lane));
    }

    pub fn check_room(&self) -> Result<()> {
        if self.0.len() > MAX_STOPPED_LANES {
            return Err(Error::unavailable(
                "this append session has too many stopped lanes, one for each refused batch: open another",
            ));
        }
        Ok(())
    }
}
