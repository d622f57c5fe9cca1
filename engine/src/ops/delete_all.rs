//! Deletes the streams of a workflow, a prefix of workflow ids or a namespace, a step at a time.

use anabranch_types::{DeletedAll, ErrorKind, Result};
use bytes::Bytes;

use super::retention;
use crate::schema::{Address, Job, SweepId, keys};
use crate::state::Transaction;

const REASONS_GIVEN: usize = 10;

/// What one step did.
pub struct Deleted {
    pub tally: DeletedAll,
    /// The deletes that did not fit in the step.
    pub sweeps: Vec<SweepId>,
    /// The key of the last head that the step came to.
    pub last: Bytes,
}

/// Deletes as many of `streams` as the step has room for, and adds them to `tally`. They were found
/// off the writer, so each is looked at again.
pub fn delete_some(
    transaction: &mut Transaction,
    streams: &[(Bytes, Address)],
    force: bool,
    tally: DeletedAll,
) -> Result<Deleted> {
    transaction.prefetch_heads(streams.iter().map(|(_, address)| address));
    transaction.prefetch(streams.iter().filter_map(|(_, it)| it.stream.owner()).map(keys::job));
    let mut deleted = Deleted { tally, sweeps: Vec::new(), last: Bytes::new() };
    for (key, address) in streams {
        deleted.last = key.clone();
        let job = address.stream.owner().map(|job| transaction.get(&keys::job(job))).transpose()?;
        // A job's streams are deleted with the job's record, not by themselves.
        if job.flatten().is_some_and(|job: Job| job.source.is_some()) {
            continue;
        }
        match retention::delete(transaction, address.clone(), None, force) {
            Ok(sweep) => {
                deleted.tally.streams += 1;
                deleted.sweeps.extend(sweep);
            }
            Err(error) if *error.kind() == ErrorKind::NotFound => {}
            Err(error) if *error.kind() == ErrorKind::Blocked => {
                deleted.tally.kept += 1;
                deleted.tally.stopped_by.push(error.to_string());
                deleted.tally.stopped_by.truncate(REASONS_GIVEN);
            }
            Err(error) => return Err(error),
        }
        if transaction.is_step_full() {
            break;
        }
    }
    Ok(deleted)
}
