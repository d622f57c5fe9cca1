//! Applies one batch, with its links, its jobs and its consumer's position. Every refusal comes
//! before the first change.

use anabranch_types::{Ack, Error, JobId, Offset, Result, StreamId, StreamRef};

use super::prepare::{Prepared, Unresolved};
use crate::jobs::attempts;
use crate::jobs::enqueue::{self, Home};
use crate::log::{self, Admission, SubmissionCache};
use crate::schema::{Address, Head, Reference, Source, Target, keys};
use crate::state::Transaction;

/// `head` is that of the batch's stream, as the transaction has it now.
pub fn append(
    transaction: &mut Transaction,
    mut head: Option<Head>,
    Prepared { batch, unresolved, save }: Prepared,
    cache: &mut SubmissionCache,
) -> Result<Ack> {
    let (view, address) = (transaction.view(), &batch.address);
    let (producer, in_sequence) = match log::admit(view, head.as_ref(), &batch, cache)? {
        Admission::Duplicate(ack) => return Ok(ack),
        Admission::New { producer, in_sequence } => (producer, in_sequence),
    };
    if let Some(identity) = batch.identity.as_ref().filter(|_| address.stream.is_reserved()) {
        attempts::check_lease_holder(view, address, identity.attempt)?;
    }
    in_sequence?;
    batch.check(view, head.as_ref(), cache)?;
    if !unresolved.is_empty() {
        check_targets(transaction, address, &unresolved)?;
    }
    if let Some(save) = &save {
        save.as_ref().map_err(Error::clone)?.apply(transaction)?;
        // The consumer may have this very stream open, and then the save has marked its head.
        head = transaction.head(address)?;
    }
    batch.write(transaction, head, producer, |transaction, address, head| {
        let (mut targets, mut jobs) = (Vec::new(), Vec::new());
        for (index, entry) in unresolved {
            let is_job = matches!(entry, Unresolved::Job { .. });
            let offset = head.next.saturating_add(index.into());
            let target = resolve(transaction, address, head, offset, entry)?;
            jobs.extend(is_job.then_some(JobId(target.id.0)));
            targets.push((index, target));
        }
        Ok((targets, jobs))
    })
}

/// Reads the head of each link's target, so that damage to one refuses this batch alone. A link
/// creates its target, but only an enqueue creates the stream of a job.
fn check_targets(
    transaction: &Transaction,
    parent: &Address,
    unresolved: &[(u32, Unresolved)],
) -> Result<()> {
    let target = |(_, entry): &(u32, Unresolved)| match entry {
        Unresolved::Link { stream, .. } => Some(Address::new(&parent.namespace, stream.clone())),
        Unresolved::Job { .. } => None,
    };
    let targets: Vec<_> = unresolved.iter().filter_map(target).collect();
    transaction.prefetch_heads(targets.iter());
    for target in &targets {
        if transaction.head(target)?.is_none() && target.stream.is_reserved() {
            return Err(target.not_found());
        }
    }
    Ok(())
}

/// Finds or makes what the OPEN or the job record at `offset` points at.
fn resolve(
    transaction: &mut Transaction,
    address: &Address,
    head: &Head,
    offset: Offset,
    entry: Unresolved,
) -> Result<Target> {
    let (reference, from) = match entry {
        Unresolved::Link { stream, from } => {
            let (id, floor) = if stream == address.stream {
                (head.id, head.floor)
            } else {
                find_or_create(transaction, Address::new(&address.namespace, stream.clone()))?
            };
            (Reference { offset, stream, id, linked: true, owns_job: false }, from.unwrap_or(floor))
        }
        Unresolved::Job { draft, linked } => {
            let home = Home::Stream(Source { stream: address.stream.clone(), id: head.id, offset });
            let (job, owns_job) = enqueue::one(transaction, &address.namespace, *draft, home)?;
            let (stream, id) = (StreamRef::of_job(job), StreamId(job.0));
            (Reference { offset, stream, id, linked, owns_job }, 0)
        }
    };
    transaction.insert(keys::references(head.id).number(offset), &reference)?;
    Ok(Target { id: reference.id, from })
}

fn find_or_create(transaction: &mut Transaction, address: Address) -> Result<(StreamId, Offset)> {
    if let Some(head) = transaction.head(&address)? {
        return Ok((head.id, head.floor));
    }
    let head = transaction.new_head();
    let id = head.id;
    transaction.put_head(address, head);
    Ok((id, 0))
}
