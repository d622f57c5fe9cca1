//! Carries out a trim or a delete that has been decided.
//!
//! The jobs and consumers in its way are cleared first, in as many steps as that takes, and the
//! records go in the last step. So a job that can still be claimed always has its payload. Before
//! that, the views that hold the records are checkpointed, which is done off the writer.

use std::ops::Range;

use anabranch_types::{Name, Offset, Result, StreamId, StreamRef};

use super::{consumers, inherited_links, kept_links, shares, sweep};
use crate::feed::{origin, removals, tidy};
use crate::jobs::journal::wakes;
use crate::jobs::{cancel, dismissal};
use crate::log::prune;
use crate::schema::{
    Address, Foot, Force, Head, Records, Removal, SweepId, SweepState, Work, keys,
};
use crate::state::Transaction;
use crate::views::ascent::Ascent;
use crate::views::checkpoints;

pub enum Progress {
    Done,
    Unfinished,
    /// It goes on once [`note_protected`] has been called.
    WaitsForViews(Pending),
}

/// Records that are about to be dropped, and the views that may hold them.
pub struct Pending {
    pub namespace: Name,
    pub id: StreamId,
    /// The floor of a trim. `None` is a delete.
    pub before: Option<Offset>,
    /// The offsets at which links may be dropped.
    pub links: Range<Offset>,
    pub roots: Vec<StreamId>,
    /// The removal is wide, and the other roots are to be searched for from here.
    pub wide_from: Option<Foot>,
    pub stream: StreamRef,
}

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
    let job = stream.owner().map(|job| origin(transaction.view(), job)).transpose()?.flatten();
    let mut removal = Removal {
        job,
        stream,
        id: head.id,
        before,
        force,
        uncleared,
        links_marked_before: head.first_link_offset(),
        links_adopted_before: 0,
        followed_roots: Vec::new(),
        has_protected_views: false,
        wide_from: None,
    };
    if let Progress::Done = advance(transaction, &address, &mut removal)? {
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

/// Takes a step of a removal that has become a sweep.
pub fn step(
    transaction: &mut Transaction,
    namespace: &Name,
    removal: &mut Removal,
) -> Result<Progress> {
    let address = Address::new(namespace, removal.stream.clone());
    let progress = advance(transaction, &address, removal)?;
    if let Progress::Done = progress
        && removal.force == Force::Descendants
        && let Some(mut head) = transaction.head(&address)?.filter(|head| head.id == removal.id)
    {
        head.forced_removals = head.forced_removals.saturating_sub(1);
        transaction.put_head(address, head);
    }
    Ok(progress)
}

/// Lets a removal go on, now that the views which it waited for have been checkpointed.
pub fn note_protected(transaction: &mut Transaction, id: SweepId) -> Result<()> {
    let Some(mut sweep) = transaction.get(&keys::sweep(id))? else { return Ok(()) };
    if let Work::Removal(removal) = &mut sweep.work {
        removal.has_protected_views = true;
    }
    transaction.put(keys::sweep(id), &sweep)
}

fn advance(
    transaction: &mut Transaction,
    address: &Address,
    removal: &mut Removal,
) -> Result<Progress> {
    let (descends, before) = (removal.force == Force::Descendants, removal.before);
    dismissal::abandon_all(transaction, &mut removal.uncleared, descends)?;
    if !removal.uncleared.is_empty() {
        return Ok(Progress::Unfinished);
    }
    let head = transaction.head(address)?.filter(|head| head.id == removal.id);
    let Some(mut head) = head.filter(|head| before.is_none_or(|floor| head.floor < floor)) else {
        return Ok(Progress::Done);
    };
    if has_links_in_use(transaction, &head, descends)? {
        return Ok(Progress::Unfinished);
    }

    note_followed_roots(transaction, address, &head, removal)?;
    let has_views = !removal.followed_roots.is_empty() || removal.wide_from.is_some();
    // A delete leaves nothing that needs the links, unless views above go on with their targets.
    if before.is_some() || has_views {
        let (from, end) = (&mut removal.links_adopted_before, before.unwrap_or(head.next));
        if !inherited_links::adopt_some(transaction, &address.namespace, &head, from, end)? {
            return Ok(Progress::Unfinished);
        }
    }
    if has_views && !removal.has_protected_views {
        return Ok(Progress::WaitsForViews(Pending {
            namespace: address.namespace.clone(),
            stream: address.stream.clone(),
            id: head.id,
            before,
            links: link_offsets(&head, before),
            roots: removal.followed_roots.clone(),
            wide_from: removal.wide_from.clone(),
        }));
    }
    // This comes after the views, which are replayed with the links that earlier trims kept.
    let is_cleared = match before {
        Some(floor) if head.has_references => {
            let from = &mut removal.links_marked_before;
            kept_links::mark_some(transaction, address, &mut head, from, floor)?
        }
        Some(_) => true,
        None => {
            let (namespace, from) = (&address.namespace, &mut removal.links_marked_before);
            kept_links::hand_over_some(
                transaction,
                namespace,
                &head,
                from,
                &removal.followed_roots,
            )? && (!head.has_consumers || consumers::delete_some(transaction, address)?)
        }
    };
    if !is_cleared {
        return Ok(Progress::Unfinished);
    }

    begin_generations(transaction, &address.namespace, removal)?;
    removals::note(transaction, address, &mut head, removal)?;
    release_links(transaction, &head, removal)?;
    shares::note_removal(transaction, address, &head, before)?;
    if let Some(floor) = before {
        return prune::trim(transaction, address.clone(), head, floor).map(|()| Progress::Done);
    }
    if head.has_age_limit {
        transaction.delete(keys::age_limit(&address.namespace, Some(&address.stream)));
    }
    wakes::note_deleted(transaction, address, &head)?;
    transaction.unlist_run(address, &mut head);
    if head.is_forked {
        transaction.delete_forked_stream(address.clone(), head.id);
    } else {
        transaction.delete_stream(address.clone(), head.id);
    }
    Ok(Progress::Done)
}

fn begin_generations(
    transaction: &mut Transaction,
    namespace: &Name,
    removal: &Removal,
) -> Result<()> {
    if removal.wide_from.is_some() {
        checkpoints::begin_wide_generation(transaction, namespace, removal.id)?;
        // The pass that finds the namespace emptied deletes those rows.
        let now = transaction.take_stamp();
        tidy::schedule(transaction, namespace, now)?;
    }
    let mut roots = removal.followed_roots.iter();
    roots.try_for_each(|root| checkpoints::begin_generation(transaction, namespace, *root))
}

fn release_links(transaction: &mut Transaction, head: &Head, removal: &Removal) -> Result<()> {
    let links = link_offsets(head, removal.before);
    let (links, records) = match removal.before {
        _ if head.is_forked => (head.floor..links.end, Records::Shared),
        Some(_) => (links, Records::Trimmed),
        None => (links, Records::Deleted),
    };
    if links.is_empty() {
        return Ok(());
    }
    dismissal::release(transaction, head.id, links, removal.force != Force::None, records)
}

/// The offsets at which a removal may drop links.
fn link_offsets(head: &Head, before: Option<Offset>) -> Range<Offset> {
    if head.has_references { head.first_link_offset()..before.unwrap_or(head.next) } else { 0..0 }
}

/// Adds the roots whose views have checkpoints and may hold the stream, or else finds that the removal
/// is wide. A stream's own view goes with it, so that counts only for a trim.
fn note_followed_roots(
    transaction: &Transaction,
    address: &Address,
    head: &Head,
    removal: &mut Removal,
) -> Result<()> {
    let (view, mut above) = (transaction.view(), Vec::new());
    if removal.wide_from.is_none() {
        let foot = Foot::of(view, address, head)?;
        let mut ascent = Ascent::within(view, transaction.rows_per_search());
        match ascent.streams_above(&foot)? {
            _ if ascent.is_cut_short() => removal.wide_from = Some(foot),
            streams => above = streams,
        }
    }
    above.extend((removal.before.is_some() && head.has_references).then_some(head.id));
    removal.followed_roots.extend(checkpoints::followed(view, &address.namespace, &above)?);
    removal.followed_roots.sort_unstable();
    removal.followed_roots.dedup();
    Ok(())
}

/// Whether another sweep has yet to follow links that a removal would drop. A removal that `descends`
/// has done the work of any other. A sweep that is stuck on damage is not waited for.
fn has_links_in_use(transaction: &Transaction, head: &Head, descends: bool) -> Result<bool> {
    let awaits_removal = head.forced_removals > 0 && !descends;
    if head.cascades == 0 && !awaits_removal {
        return Ok(false);
    }
    if head.cascades > 0 && cancel::is_under_way(transaction)? {
        return Ok(true);
    }
    let sweeps = transaction.view().all(keys::all_sweeps().all())?;
    Ok(sweeps.iter().filter(|it| it.state == SweepState::Running).any(|it| match &it.work {
        Work::Cascade(_) => head.cascades > 0,
        Work::Removal(other) => {
            awaits_removal && other.id == head.id && other.force == Force::Descendants
        }
    }))
}
