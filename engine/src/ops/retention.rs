//! Decides trims and deletes. Both stop at what a consumer or a job still needs, unless they are
//! forced. Each gives the sweep that goes on with it, if it did not fit in one step.

use anabranch_types::{Error, ErrorKind, Offset, Result, StreamId, Trimmed};

use super::{feed_consumers, holds, removal};
use crate::jobs::{dismissal, index};
use crate::schema::{Address, Force, Head, Hold, Job, Pin, SweepId, keys};
use crate::state::Transaction;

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
) -> Result<(Trimmed, Option<SweepId>)> {
    let head = address.expect(transaction.head(&address)?, pinned)?;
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
        offset: head.next.saturating_sub(1),
        reason: "a close record is always kept".into(),
    });
    let in_use = if force { None } else { obstacle(transaction, &address, &head)? };
    let first = in_use.into_iter().chain(close).min_by_key(|obstacle| obstacle.offset);
    let stop = first.filter(|obstacle| obstacle.offset < before && head.floor < before);
    let floor = stop.as_ref().map_or(before, |obstacle| obstacle.offset).max(head.floor);
    let sweep = removal::begin(transaction, address, &head, Some(floor), force_of(force))?;
    Ok((Trimmed { floor, stopped_by: stop.map(|obstacle| obstacle.reason) }, sweep))
}

pub fn delete(
    transaction: &mut Transaction,
    address: Address,
    pinned: Option<StreamId>,
    force: bool,
) -> Result<Option<SweepId>> {
    let head = address.expect(transaction.head(&address)?, pinned)?;
    let owner =
        address.stream.owner().map(|job| transaction.get(&keys::job(job))).transpose()?.flatten();
    if !force {
        let user = match &owner {
            Some(job) if job.is_needed() => Some(job.clone()),
            Some(job) => dismissal::needed_by_successor(transaction.view(), job)?,
            None => None,
        };
        if let Some(reason) =
            user.as_ref()
                .map(Job::describe)
                .or(obstacle(transaction, &address, &head)?.map(|obstacle| obstacle.reason))
        {
            let message = format!(
                "stream {} was not deleted, as {reason}; force it to go ahead",
                address.stream
            );
            return Err(Error::new(ErrorKind::Blocked, message));
        }
    }
    // The job's row goes last, since it says which readers of the feed are told of the delete.
    let job = owner.filter(|_| address.stream.job().is_some());
    let job = job.map(|job| dismissal::end(transaction, job)).transpose()?;
    let sweep = removal::begin(transaction, address, &head, None, force_of(force))?;
    job.iter().try_for_each(|job| index::update(transaction, Some(job), None))?;
    Ok(sweep)
}

fn force_of(is_forced: bool) -> Force {
    if is_forced { Force::Descendants } else { Force::None }
}

/// The earliest of a stream's records that something still needs.
pub fn obstacle(
    transaction: &Transaction,
    address: &Address,
    head: &Head,
) -> Result<Option<Obstacle>> {
    if head.cascades > 0 {
        let reason = "a cancel is still on its way through the stream's links".into();
        return Ok(Some(Obstacle { offset: head.floor, reason }));
    }
    if head.forced_removals > 0 {
        let reason = "a forced trim or delete is still cancelling the stream's jobs".into();
        return Ok(Some(Obstacle { offset: head.floor, reason }));
    }
    let view = transaction.view();
    let pin = holds::first(transaction, address, head)?.map(|Hold { pin, is_open }| {
        let Pin { root, consumer, offset } = pin;
        let need = if is_open { "has it open at" } else { "has yet to open it and read from" };
        Obstacle { offset, reason: format!("consumer {consumer} of {root} {need} offset {offset}") }
    });
    let job = if head.has_references { dismissal::first_needed(view, head)? } else { None };
    let job = job.map(|(offset, job)| Obstacle {
        offset,
        reason: format!("at offset {offset}, {}", job.describe()),
    });
    let feed =
        feed_consumers::first_unread(view, address, head)?.map(|(offset, consumer)| Obstacle {
            offset,
            reason: format!("consumer {consumer} of the feed has yet to read offset {offset}"),
        });
    Ok(job.into_iter().chain(pin).chain(feed).min_by_key(|obstacle| obstacle.offset))
}
