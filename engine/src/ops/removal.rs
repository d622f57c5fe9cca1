//! Carries out a trim or a delete that has been decided.
//!
//! The jobs and consumers in its way are cleared first, in as many steps as that takes, and the
//! records go in the last step. So a job that can still be claimed always has its payload.

use anabranch_types::{Name, Offset, Result};

use super::{consumers, sweep};
use crate::jobs::dismissal;
use crate::log::prune;
use crate::schema::{Address, Force, Head, Removal, SweepId, Work, keys};
use crate::state::Transaction;

/// Drops a stream's records below `before`, or else the whole stream. Gives the sweep that goes on
/// with it, if it did not fit in the step.
pub fn begin(
    transaction: &mut Transaction,
    address: Address,
    head: &Head,
    before: Option<Offset>,
    force: Force,
) -> Result<Option<SweepId>> {
    let stream = address.stream.clone();
    let own_jobs = (head.id, head.floor..before.unwrap_or(head.next));
    let uncleared =
        Vec::from_iter((force != Force::None && head.has_references).then_some(own_jobs));
    let mut removal = Removal { stream, id: head.id, before, force, uncleared };
    if step(transaction, &address.namespace, &mut removal)? {
        return Ok(None);
    }
    let id = SweepId(transaction.allocate_id());
    sweep::begin(transaction, id, &address.namespace, Work::Removal(removal))?;
    // Otherwise a producer could enqueue jobs faster than the sweep cancels them.
    if let Some(head) = transaction.head(&address)?.filter(|_| before.is_none()) {
        transaction.put_head(address, Head { is_being_deleted: true, ..head });
    }
    Ok(Some(id))
}

/// Gives true once the removal is done.
pub fn step(
    transaction: &mut Transaction,
    namespace: &Name,
    removal: &mut Removal,
) -> Result<bool> {
    let address = Address::new(namespace, removal.stream.clone());
    let head = transaction.head(&address)?.filter(|head| head.id == removal.id);
    let Some(head) = head.filter(|head| removal.before.is_none_or(|floor| head.floor < floor))
    else {
        return Ok(true);
    };
    dismissal::abandon_all(
        transaction,
        &mut removal.uncleared,
        removal.force == Force::Descendants,
    )?;
    if !removal.uncleared.is_empty() {
        return Ok(false);
    }
    if removal.before.is_none()
        && head.has_consumers
        && !consumers::delete_some(transaction, &address)?
    {
        return Ok(false);
    }

    if head.has_references {
        let dropped = head.floor..removal.before.unwrap_or(head.next);
        dismissal::release(transaction, head.id, dropped, removal.force != Force::None)?;
    }
    if let Some(floor) = removal.before {
        return prune::trim(transaction, address, head, floor).map(|()| true);
    }
    if head.has_age_limit {
        transaction.delete(keys::age_limit(namespace, Some(&address.stream)));
    }
    transaction.delete_stream(address, head.id);
    Ok(true)
}
