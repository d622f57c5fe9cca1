//! Stores the intent of a call that did not fit in one step, and tells its caller how it stands.

use std::time::Duration;

use anabranch_types::{Error, Name, Result};

use crate::schema::{Chore, Sweep, SweepId, SweepState, Work, keys};
use crate::state::{Transaction, View};

/// How long a finished sweep's row stays, for its caller to read.
const KEPT_FOR: Duration = Duration::from_mins(10);

/// Commits the intent. From here on the work gets done, whatever becomes of the caller or the server.
pub fn begin(
    transaction: &mut Transaction,
    id: SweepId,
    namespace: &Name,
    work: Work,
) -> Result<()> {
    save(transaction, &Sweep { id, namespace: namespace.clone(), work, state: SweepState::Running })
}

/// Stores a sweep after a step, and schedules its next one, or else the end of its row.
pub fn save(transaction: &mut Transaction, sweep: &Sweep) -> Result<()> {
    let wait = if sweep.state == SweepState::Running { Duration::ZERO } else { KEPT_FOR };
    transaction.schedule(&Chore::Sweep(sweep.id), wait)?;
    transaction.put(keys::sweep(sweep.id), sweep)
}

/// Gives `None` while the sweep is running, and then its work, with the final counts.
pub fn outcome(view: View, id: SweepId) -> Result<Option<Work>> {
    let forgotten = || Error::unavailable("the call is done, but its counts are no longer known");
    let Sweep { work, state, .. } = view.get(&keys::sweep(id))?.ok_or_else(forgotten)?;
    match state {
        SweepState::Running => Ok(None),
        SweepState::Done => Ok(Some(work)),
        SweepState::Stuck(damage) => {
            Err(Error::corrupt(format!("{damage}; the call goes on once the store is repaired")))
        }
    }
}
