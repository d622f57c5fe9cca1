//! Deletes a stream or a job whose time has come. Use of a stream never moves its one chore: a chore
//! that finds itself early schedules the next.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Expiry, Result, StreamId, Timestamp};
use bytes::Bytes;

use super::{removal, retention};
use crate::jobs::{dismissal, index};
use crate::schema::{Address, Chore, Force, Head, Job, keys};
use crate::state::Transaction;
use crate::state::paging::ROWS_PER_READ;

/// This keeps the chore of a stream that was deleted by hand from staying for years.
const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
/// How soon an expiry that a consumer or a job stopped is tried again.
const BLOCKED_WAIT: Duration = Duration::from_secs(60);
/// Jobs can be blocked by the million, so they are tried less often.
const BLOCKED_JOB_WAIT: Duration = Duration::from_mins(10);
/// A scan of heads searches the recent layers whole, so it counts as this many rows of a step.
const HEAD_SCAN_ROWS: usize = 500;
/// Keeps a watched stream with next to no idle time from keeping the writer busy.
const MIN_WATCHED_WAIT: Duration = Duration::from_secs(1);

pub fn schedule(transaction: &mut Transaction, address: &Address, head: &Head) -> Result<()> {
    let Some(expires) = head.expires() else { return Ok(()) };
    let wait = expires.since(transaction.now.wall).min(MAX_WAIT);
    transaction.schedule(&Chore::ExpireStream(address.clone(), head.id), wait)
}

pub fn expire_stream(transaction: &mut Transaction, address: Address, id: StreamId) -> Result<()> {
    let Some(head) = transaction.head(&address)?.filter(|head| head.id == id) else {
        return Ok(());
    };
    if head.expires().is_none_or(|expires| expires > transaction.now.wall) {
        return schedule(transaction, &address, &head);
    }
    let wait = match head.settings().and_then(|settings| settings.expiry) {
        Some(Expiry::Idle(idle)) if transaction.is_watched(&address) => {
            renew(transaction, address.clone(), head);
            idle.clamp(MIN_WATCHED_WAIT, MAX_WAIT)
        }
        _ if retention::obstacle(transaction, &address, &head)?.is_some() => BLOCKED_WAIT,
        _ => return removal::begin(transaction, address, &head, None, Force::None).map(drop),
    };
    transaction.schedule(&Chore::ExpireStream(address, id), wait)
}

/// Deletes a job's row and its stream, unless something still needs that stream.
pub fn expire_job(transaction: &mut Transaction, job: &Job) -> Result<()> {
    let address = job.address();
    if let Some(head) = transaction.head(&address)? {
        if !job.forced
            && (dismissal::needed_by_successor(transaction.view(), job)?.is_some()
                || retention::obstacle(transaction, &address, &head)?.is_some())
        {
            let again = transaction.now.steady.after(BLOCKED_JOB_WAIT);
            return dismissal::dismiss(transaction, job, Some(again));
        }
        let force = if job.forced { Force::Children } else { Force::None };
        removal::begin(transaction, address, &head, None, force)?;
    }
    index::update(transaction, Some(job), None)
}

/// Deletes some of the child streams of a job that is gone. It stops at one that is still needed, and
/// tries that one again later.
pub fn delete_children(
    transaction: &mut Transaction,
    job: Address,
    forced: bool,
    mut after: Bytes,
) -> Result<()> {
    let heads = keys::heads(&job.namespace, &format!("{}/", job.stream.workflow_id()));
    let heads = transaction.view().scan_heads(heads.all().after(&after), ROWS_PER_READ)?;
    transaction.count_examined(HEAD_SCAN_ROWS);
    let mut again = (heads.len() == ROWS_PER_READ).then_some(Duration::ZERO);
    for (key, (address, head)) in heads {
        if address != job && !head.is_being_deleted {
            if !forced && retention::obstacle(transaction, &address, &head)?.is_some() {
                again = Some(BLOCKED_JOB_WAIT);
                break;
            }
            let force = if forced { Force::Children } else { Force::None };
            removal::begin(transaction, address, &head, None, force)?;
        }
        after = key;
        if transaction.is_step_full() {
            again = Some(Duration::ZERO);
            break;
        }
    }
    let rest = Chore::DeleteChildren { job, forced, after };
    again.map_or(Ok(()), |wait| transaction.schedule(&rest, wait))
}

/// Makes sure that a stream which has just been read does not expire before `needed`.
pub fn put_off(
    transaction: &mut Transaction,
    address: Address,
    id: StreamId,
    needed: Timestamp,
) -> Result<()> {
    let head = transaction.head(&address)?;
    if let Some(head) = head.filter(|head| head.id == id && head.expires() < Some(needed)) {
        renew(transaction, address, head);
    }
    Ok(())
}

fn renew(transaction: &mut Transaction, address: Address, mut head: Head) {
    if let Some(declared) = &mut head.declared {
        Arc::make_mut(declared).renewed = transaction.now.wall;
    }
    transaction.put_head(address, head);
}
