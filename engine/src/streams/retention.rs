//! Trims and deletes. Both stop at what a consumer or a job still needs, unless they are forced.

use std::ops::Range;

use anabranch_types::{Error, ErrorKind, Offset, Result, StreamId, Trimmed};

use super::{consumers, prune};
use crate::jobs;
use crate::state::{Address, Head, Transaction, View, keys};

/// The first offset that must stay, and why.
pub struct Obstacle {
    pub offset: Offset,
    pub reason: String,
}

pub fn trim(
    transaction: &mut Transaction,
    address: Address,
    pinned: Option<StreamId>,
    before: Offset,
    force: bool,
) -> Result<Trimmed> {
    let mut head = address.expect(transaction.head(&address)?, pinned)?;
    let stream = &address.stream;
    if stream.is_reserved() {
        return Err(Error::invalid(format!(
            "{stream} is a job's stream, which can be deleted but not trimmed"
        )));
    }
    if before > head.next {
        return Err(Error::invalid(format!(
            "stream {stream} ends at offset {}, before {before}",
            head.next
        )));
    }
    let close = head.is_closed().then(|| Obstacle {
        offset: head.next - 1,
        reason: "a close record is always kept".into(),
    });
    let in_use = if force { None } else { obstacle(transaction.view(), &head)? };
    let first = in_use.into_iter().chain(close).min_by_key(|obstacle| obstacle.offset);
    let stop = first.filter(|obstacle| obstacle.offset < before && head.floor < before);
    let floor = stop.as_ref().map_or(before, |obstacle| obstacle.offset).max(head.floor);
    if floor > head.floor {
        release(transaction, &head, head.floor..floor, force)?;
        prune::drop_trimmed_spans(transaction, &head, floor);
        prune::schedule(transaction, &address, &mut head, floor)?;
        transaction.raise_floor(address, head, floor);
    }
    Ok(Trimmed { floor, stopped_by: stop.map(|obstacle| obstacle.reason) })
}

pub fn delete(
    transaction: &mut Transaction,
    address: Address,
    pinned: Option<StreamId>,
    force: bool,
) -> Result<()> {
    let head = address.expect(transaction.head(&address)?, pinned)?;
    let job =
        address.stream.job().map(|job| transaction.get(&keys::job(job))).transpose()?.flatten();
    if !force {
        let own_job = job.as_ref().filter(|job| job.is_needed()).map(jobs::Job::describe);
        if let Some(reason) =
            own_job.or(obstacle(transaction.view(), &head)?.map(|obstacle| obstacle.reason))
        {
            let message = format!(
                "stream {} was not deleted, as {reason}; force it to go ahead",
                address.stream
            );
            return Err(Error::new(ErrorKind::Blocked, message));
        }
    }
    if let Some(job) = job {
        jobs::purge(transaction, job)?;
    }
    remove(transaction, address, &head, force)
}

/// Deletes a stream that nothing needs, or else with `force`.
pub fn remove(
    transaction: &mut Transaction,
    address: Address,
    head: &Head,
    force: bool,
) -> Result<()> {
    release(transaction, head, head.floor..head.next, force)?;
    consumers::delete_all(transaction, &address)?;
    if head.has_age_limit {
        transaction.delete(keys::age_limit(&address.namespace, Some(&address.stream)));
    }
    transaction.delete_stream(address, head.id);
    Ok(())
}

pub fn obstacle(view: View, head: &Head) -> Result<Option<Obstacle>> {
    let pins = view.all(keys::pins(head.id).all())?.into_iter().map(|pin| Obstacle {
        reason: format!(
            "consumer {} of {} has it open at offset {}",
            pin.consumer, pin.root, pin.offset
        ),
        offset: pin.offset,
    });
    let job = if head.has_references { jobs::first_needed(view, head)? } else { None };
    let job = job.map(|(offset, job)| Obstacle {
        offset,
        reason: format!("at offset {offset}, {}", job.describe()),
    });
    Ok(job.into_iter().chain(pins).min_by_key(|obstacle| obstacle.offset))
}

/// Lets go of the jobs and links whose records are about to be dropped.
fn release(
    transaction: &mut Transaction,
    head: &Head,
    offsets: Range<Offset>,
    force: bool,
) -> Result<()> {
    if !head.has_references {
        return Ok(());
    }
    if force {
        jobs::abandon_needed(transaction, head.id, offsets.clone())?;
    }
    jobs::sweep(transaction, head.id, offsets, force)
}
