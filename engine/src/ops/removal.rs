//! Carries out a trim or a delete that has been decided.
//!
//! The jobs and consumers in its way are cleared first, in as many steps as that takes, and the
//! records go in the last step. So a job that can still be claimed always has its payload.

use anabranch_types::{Name, Offset, Result};

use super::{consumers, sweep};
use crate::jobs::dismissal;
use crate::log::prune;
use crate::schema::{Address, Force, Head, Removal, SweepId, SweepState, Work, keys};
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
    if advance(transaction, &address, &mut removal)? {
        return Ok(None);
    }
    let id = SweepId(transaction.allocate_id());
    sweep::begin(transaction, id, &address.namespace, Work::Removal(removal))?;
    if let Some(mut head) = transaction.head(&address)? {
        // Otherwise a producer could enqueue jobs faster than the sweep cancels them.
        head.is_being_deleted |= before.is_none();
        head.forced_removals =
            head.forced_removals.saturating_add(u32::from(force == Force::Descendants));
        transaction.put_head(address, head);
    }
    Ok(Some(id))
}

/// Takes a step of a removal that has become a sweep. Gives true once it is done.
pub fn step(
    transaction: &mut Transaction,
    namespace: &Name,
    removal: &mut Removal,
) -> Result<bool> {
    let address = Address::new(namespace, removal.stream.clone());
    let is_done = advance(transaction, &address, removal)?;
    if is_done
        && removal.force == Force::Descendants
        && let Some(mut head) = transaction.head(&address)?.filter(|head| head.id == removal.id)
    {
        head.forced_removals = head.forced_removals.saturating_sub(1);
        transaction.put_head(address, head);
    }
    Ok(is_done)
}

fn advance(
    transaction: &mut Transaction,
    address: &Address,
    removal: &mut Removal,
) -> Result<bool> {
    let descends = removal.force == Force::Descendants;
    dismissal::abandon_all(transaction, &mut removal.uncleared, descends)?;
    if !removal.uncleared.is_empty() {
        return Ok(false);
    }
    let head = transaction.head(address)?.filter(|head| head.id == removal.id);
    let Some(head) = head.filter(|head| removal.before.is_none_or(|floor| head.floor < floor))
    else {
        return Ok(true);
    };
    if has_links_in_use(transaction, &head, descends)? {
        return Ok(false);
    }
    if removal.before.is_none()
        && head.has_consumers
        && !consumers::delete_some(transaction, address)?
    {
        return Ok(false);
    }

    if head.has_references {
        let dropped = head.floor..removal.before.unwrap_or(head.next);
        dismissal::release(transaction, head.id, dropped, removal.force != Force::None)?;
    }
    if let Some(floor) = removal.before {
        return prune::trim(transaction, address.clone(), head, floor).map(|()| true);
    }
    if head.has_age_limit {
        transaction.delete(keys::age_limit(&address.namespace, Some(&address.stream)));
    }
    transaction.delete_stream(address.clone(), head.id);
    Ok(true)
}

/// Whether another sweep has yet to follow links that a removal would drop. A removal that `descends`
/// has done the work of any other. A sweep that is stuck on damage is not waited for.
fn has_links_in_use(transaction: &Transaction, head: &Head, descends: bool) -> Result<bool> {
    let awaits_removal = head.forced_removals > 0 && !descends;
    if head.cascades == 0 && !awaits_removal {
        return Ok(false);
    }
    let sweeps = transaction.view().all(keys::all_sweeps().all())?;
    Ok(sweeps.iter().filter(|it| it.state == SweepState::Running).any(|it| match &it.work {
        Work::Cascade(_) => head.cascades > 0,
        Work::Removal(other) => {
            awaits_removal && other.id == head.id && other.force == Force::Descendants
        }
    }))
}
