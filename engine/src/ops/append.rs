//! Applies one batch, with its links, its jobs and its consumer's position. Every refusal comes
//! before the first change.

use anabranch_types::{Ack, Error, JobId, Offset, Result, StreamId, StreamRef};

use super::prepare::{Prepared, Unresolved};
use crate::jobs::attempts;
use crate::jobs::enqueue::{self, Home};
use crate::jobs::journal::worker::WorkerBatch;
use crate::log::{self, Admission, SubmissionCache};
use crate::schema::{Address, Head, Reference, Source, Target, Waiters, keys};
use crate::state::Transaction;

/// `head` is that of the batch's stream, as the transaction has it now.
pub fn append(
    transaction: &mut Transaction,
    mut head: Option<Head>,
    Prepared { mut batch, unresolved, save, step }: Prepared,
    cache: &mut SubmissionCache,
) -> Result<Ack> {
    let (view, address) = (transaction.view(), &batch.address);
    let (producer, in_sequence) = match log::admit(view, head.as_ref(), &batch, cache)? {
        Admission::Duplicate(ack) => return Ok(ack),
        Admission::New { producer, in_sequence } => (producer, in_sequence),
    };
    let (mut worker, mut is_of_plain_job) = (None, false);
    if let Some(identity) = batch.identity.as_ref().filter(|_| address.stream.is_reserved()) {
        let job = attempts::check_lease_holder(view, address, identity.attempt)?;
        is_of_plain_job = job.source.is_none() && address.stream.job().is_some();
        worker =
            Some(Box::new(WorkerBatch::new(job, step.map(|step| *step), &batch, head.is_none())));
    }
    in_sequence?;
    batch.check(view, head.as_ref(), cache)?;
    if !unresolved.is_empty() {
        let new_children = check_targets(transaction, address, &unresolved)?;
        worker.iter_mut().for_each(|worker| worker.new_children.extend_from_slice(&new_children));
    }
    worker.iter().try_for_each(|worker| worker.check(transaction))?;
    if let Some(save) = &save {
        save.as_ref().map_err(Error::clone)?.apply(transaction)?;
        // The consumer may have this very stream open, and then the save has marked its head.
        head = transaction.head(address)?;
    }
    if let Some((worker, identity)) = worker.as_mut().zip(batch.identity.as_mut()) {
        identity.author = Some(worker.prepare(transaction)?);
    }
    let ack = batch.write(transaction, head, producer, |transaction, address, head| {
        head.is_run |= is_of_plain_job && head.links == 0;
        let (mut targets, mut jobs) = (Vec::new(), Vec::new());
        for (index, entry) in unresolved {
            let is_job = matches!(entry, Unresolved::Job { .. });
            let offset = head.next.saturating_add(index.into());
            let target = resolve(transaction, address, head, offset, entry)?;
            jobs.extend(is_job.then_some(JobId(target.id.0)));
            targets.push((index, target));
        }
        Ok((targets, jobs))
    })?;
    worker.map_or(Ok(()), |worker| worker.apply(transaction, &ack)).map(|()| ack)
}

/// Reads the head of each link's target, so that damage to one refuses this batch alone. A link
/// creates its target, but only an enqueue creates the stream of a job, and only that job its child
/// streams. Gives the child streams that the batch will create.
fn check_targets(
    transaction: &Transaction,
    parent: &Address,
    unresolved: &[(u32, Unresolved)],
) -> Result<Vec<StreamRef>> {
    let (mut targets, mut new_children) = (Vec::new(), Vec::new());
    for (_, entry) in unresolved {
        match entry {
            Unresolved::Link { stream, .. } => {
                targets.push(Address::new(&parent.namespace, stream.clone()))
            }
            Unresolved::Job { draft, .. } => draft.check(transaction, &parent.namespace)?,
        }
    }
    transaction.prefetch_heads(targets.iter());
    for target in targets {
        if transaction.head(&target)?.is_none() && target.stream.is_reserved() && target != *parent
        {
            if target.stream.owner().is_none_or(|owner| parent.stream.owner() != Some(owner)) {
                return Err(target.not_found());
            }
            new_children.push(target.stream);
        }
    }
    new_children.sort_unstable();
    new_children.dedup();
    Ok(new_children)
}

/// Finds or makes what the OPEN or the job record at `offset` points at.
fn resolve(
    transaction: &mut Transaction,
    address: &Address,
    head: &mut Head,
    offset: Offset,
    entry: Unresolved,
) -> Result<Target> {
    let (stream, id, from, linked, owns_job) = match entry {
        Unresolved::Link { stream, from } if stream == address.stream => {
            (stream, head.id, from.unwrap_or(head.floor), true, false)
        }
        Unresolved::Link { stream, from } => {
            let target = Address::new(&address.namespace, stream.clone());
            let (id, floor) = count_link(transaction, target, 1)?;
            (stream, id, from.unwrap_or(floor), true, false)
        }
        Unresolved::Job { draft, linked } => {
            let home = Home::Stream(Source { stream: address.stream.clone(), id: head.id, offset });
            // The batch puts this head last, over the one in which `after` has noted its waiter.
            if draft.after.contains(&JobId(head.id.0)) {
                head.waiters = Waiters::Waiting;
            }
            let (job, owns_job) = enqueue::one(transaction, &address.namespace, *draft, home)?;
            let target = Address::of_job(&address.namespace, job);
            if linked && !owns_job && target != *address && transaction.head(&target)?.is_some() {
                count_link(transaction, target.clone(), Head::MANY_LINKS)?;
            }
            (target.stream, StreamId(job.0), 0, linked, owns_job)
        }
    };
    let reference =
        Reference { offset, stream, id, linked, owns_job, from: Some(from), kept: None };
    if reference.has_backlink() {
        transaction.put(keys::backlink(id, head.id), &offset)?;
    }
    transaction.insert(keys::references(head.id).number(offset), &reference)?;
    Ok(Target { id, from })
}

/// Creates the target of a link if it does not exist, and gives its id and its floor.
fn count_link(
    transaction: &mut Transaction,
    target: Address,
    links: u8,
) -> Result<(StreamId, Offset)> {
    let created = |it: &mut Transaction| Head { is_run: false, ..it.new_head(&target) };
    let mut head = transaction.head(&target)?.unwrap_or_else(|| created(transaction));
    let (id, floor) = (head.id, head.floor);
    if head.links < Head::MANY_LINKS || head.is_run {
        transaction.unlist_run(&target, &mut head);
        let links = Head::MANY_LINKS.min(head.links + links);
        transaction.put_head(target, Head { links, ..head });
    }
    Ok((id, floor))
}
