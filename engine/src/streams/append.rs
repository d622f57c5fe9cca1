//! Applies one batch. Every refusal comes before the first change.

use anabranch_types::{Ack, Error, ErrorKind, JobId, Offset, Result, StreamId, StreamRef};

use super::dedupe::{self, Landed, Verdict};
use super::prepare::{Prepared, Unresolved};
use super::recall::Recall;
use super::{Reference, options, producers};
use crate::jobs::{self, Source};
use crate::state::{
    Address, Head, Origin, Producer, Receipt, Sent, Target, Transaction, View, keys,
};

/// `head` is that of the batch's stream, as the transaction has it now.
pub fn append(
    transaction: &mut Transaction,
    head: Option<Head>,
    batch: Prepared,
    recall: &mut Recall,
) -> Result<Ack> {
    batch.address.check_pin(head.as_ref(), batch.pinned)?;
    if batch.options.as_ref().is_some_and(|options| options.must_exist) && head.is_none() {
        return Err(batch.address.not_found());
    }
    let view = transaction.view();
    let (producer, landed) = history(view, head.as_ref(), &batch, recall)?;
    let verdict =
        batch.identity.as_ref().map(|identity| dedupe::judge(identity, producer.as_ref(), landed));
    if let (Some(Ok(Verdict::Duplicate(receipt))), Some(head)) = (&verdict, &head) {
        let Receipt { first, next, jobs, .. } = receipt.clone();
        return Ok(Ack { stream_id: head.id, first, next, duplicate: true, jobs });
    }
    if let Some(identity) = batch.identity.as_ref().filter(|_| batch.address.stream.is_reserved()) {
        jobs::check_lease_holder(view, &batch.address, identity.attempt)?;
    }
    verdict.transpose()?;
    head.iter().try_for_each(|head| recall.check_open(view, &batch.address.stream, head))?;
    check_offset(head.as_ref(), &batch)?;
    if let (Some(head), Some(options)) = (&head, &batch.options) {
        options::check(view, &batch.address.stream, head, options)?;
    }
    check_targets(transaction, &batch)?;
    if let Some(save) = &batch.save {
        save.as_ref().map_err(Error::clone)?.apply(transaction)?;
    }
    store(transaction, head, producer, batch)
}

fn history(
    view: View,
    head: Option<&Head>,
    batch: &Prepared,
    recall: &mut Recall,
) -> Result<(Option<Producer>, Landed)> {
    if let (Some(head), Some(identity)) = (head, &batch.identity)
        && let Some(producer) = producers::find(view, head, &identity.producer)?
    {
        let landed = producers::landed(view, head, &producer, identity, recall)?;
        return Ok((Some(producer), landed));
    }
    Ok((None, Landed::Nothing))
}

fn check_offset(head: Option<&Head>, batch: &Prepared) -> Result<()> {
    let stream = &batch.address.stream;
    let next = head.map_or(0, |head| head.next);
    match batch.expected_offset {
        Some(expected) if expected != next => {
            let message =
                format!("stream {stream} is at offset {next}, and the batch expected {expected}");
            Err(Error::new(ErrorKind::Moved { next }, message))
        }
        _ => Ok(()),
    }
}

/// Reads the head of each link's target, so that damage to one refuses this batch alone. A link
/// creates its target, but only an enqueue creates the stream of a job.
fn check_targets(transaction: &mut Transaction, batch: &Prepared) -> Result<()> {
    let targets = batch.unresolved.iter().filter_map(|(_, unresolved)| match unresolved {
        Unresolved::Link { stream, .. } => Some(stream.clone()),
        Unresolved::Job { .. } => None,
    });
    let targets: Vec<_> =
        targets.map(|stream| Address::new(&batch.address.namespace, stream)).collect();
    transaction.prefetch(targets.iter());
    for target in &targets {
        if transaction.head(target)?.is_none() && target.stream.is_reserved() {
            return Err(target.not_found());
        }
    }
    Ok(())
}

fn store(
    transaction: &mut Transaction,
    head: Option<Head>,
    mut producer: Option<Producer>,
    batch: Prepared,
) -> Result<Ack> {
    let Prepared { address, identity, entries, unresolved, closes, options, .. } = batch;
    let mut head = head.unwrap_or_else(|| transaction.new_head());
    if let Some(key) = options.as_ref().and_then(|options| options.order_key.as_ref()) {
        transaction.put(keys::order_key(head.id), &key.to_vec())?;
    }
    if let (Some(producer), Some(identity)) = (&mut producer, &identity)
        && !options.is_some_and(|options| options.keep_earlier_attempts)
    {
        producers::supersede(transaction, &mut head, producer, identity.attempt)?;
    }

    let (mut targets, mut jobs) = (Vec::new(), Vec::new());
    for (index, unresolved) in unresolved {
        let source = Source {
            stream: address.stream.clone(),
            id: head.id,
            offset: head.next + u64::from(index),
        };
        let is_job = matches!(unresolved, Unresolved::Job { .. });
        let target = resolve(transaction, &address, &head, source, unresolved)?;
        jobs.extend(is_job.then_some(JobId(target.id.0)));
        targets.push((index, target));
        head.has_references = true;
    }

    let origin = identity.as_ref().map(|identity| Origin {
        producer: identity.producer.clone(),
        attempt: identity.attempt,
        sent: Some(Sent {
            sequence: identity.sequence,
            digest: identity.digest,
            count: entries.count,
        }),
    });
    let bytes_before = head.bytes;
    let offsets = transaction.append(&mut head, origin, entries, &targets);
    let ack =
        Ack { stream_id: head.id, first: offsets.start, next: offsets.end, duplicate: false, jobs };
    if let Some(identity) = identity {
        let receipt = Receipt {
            digest: identity.digest,
            first: ack.first,
            next: ack.next,
            jobs: ack.jobs.clone(),
        };
        producers::remember(transaction, &mut head, producer, identity, receipt, bytes_before)?;
    }
    head.state = closes.unwrap_or(head.state);
    transaction.put_head(address, head);
    Ok(ack)
}

/// Finds or makes what an OPEN or a job record points at.
fn resolve(
    transaction: &mut Transaction,
    address: &Address,
    head: &Head,
    source: Source,
    entry: Unresolved,
) -> Result<Target> {
    let offset = source.offset;
    let (reference, from) = match entry {
        Unresolved::Link { stream, from } => {
            let (id, floor) = if stream == address.stream {
                (head.id, head.floor)
            } else {
                find_or_create(transaction, Address::new(&address.namespace, stream.clone()))?
            };
            (Reference { offset, stream, id, linked: true, owns_job: false }, from.unwrap_or(floor))
        }
        Unresolved::Job { order, linked } => {
            let (job, owns_job) =
                jobs::enqueue_from_stream(transaction, &address.namespace, *order, source)?;
            (
                Reference {
                    offset,
                    stream: StreamRef::of_job(job),
                    id: StreamId(job.0),
                    linked,
                    owns_job,
                },
                0,
            )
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
