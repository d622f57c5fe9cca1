//! What a stream remembers of its producers, and how a batch that landed is found again.

use std::ops::Range;

use anabranch_types::{Body, EntryRef, JobId, Name, Offset, ProducerInfo, Result};

use super::dedupe::{Identity, Landed};
use super::submission_cache::SubmissionCache;
use crate::schema::{Address, Batch, Frame, Head, Origin, Producer, Receipt, Span, keys};
use crate::state::paging::PAGE_BYTES;
use crate::state::{Transaction, View};

/// How much of a stream is read, at most, to find one old batch.
const SPAN_BYTES: u64 = 96 * 1024;

pub fn find(view: View, head: &Head, id: &Name) -> Result<Option<Producer>> {
    match &head.producer {
        Some(producer) if producer.id == *id => Ok(Some(producer.clone())),
        _ if head.has_other_producers => view.get(&keys::producers(head.id).name(id)),
        _ => Ok(None),
    }
}

pub fn producer_info(view: View, address: &Address, id: &Name) -> Result<ProducerInfo> {
    let Some(head) = view.head(address)? else { return Ok(ProducerInfo::default()) };
    let producer = find(view, &head, id)?;
    Ok(ProducerInfo {
        stream_id: Some(head.id),
        attempt: producer.as_ref().map(|producer| producer.attempt),
        next_sequence: producer.map_or(0, |producer| producer.sequence.saturating_add(1)),
    })
}

pub fn landed(
    view: View,
    head: &Head,
    producer: &Producer,
    batch: &Identity,
    cache: &mut SubmissionCache,
) -> Result<Landed> {
    let (sent, newest) = ((batch.attempt, batch.sequence), (producer.attempt, producer.sequence));
    if sent > newest {
        return Ok(Landed::Nothing);
    }
    if sent == newest {
        return Ok(Landed::Batch(producer.newest.clone()));
    }
    if let Some(receipt) = cache.receipt(head.id, batch) {
        return Ok(Landed::Batch(receipt));
    }
    let span = if sent >= (producer.attempt, producer.span.sequence) {
        Some(producer.span.offset..producer.newest.first)
    } else {
        view.first(
            keys::spans(head.id, &producer.id, batch.attempt).numbers(batch.sequence..u64::MAX),
        )?
    };
    match span {
        Some(span) => search(view, head, span, batch, cache),
        // Sequences have no gaps, so it landed, and its span has been pruned.
        None if batch.attempt == producer.attempt => Ok(Landed::Trimmed),
        None => Ok(Landed::Nothing),
    }
}

fn search(
    view: View,
    head: &Head,
    mut span: Range<Offset>,
    batch: &Identity,
    cache: &mut SubmissionCache,
) -> Result<Landed> {
    span.start = span.start.max(head.floor);
    let sole_producer = batch.author.is_some().then_some(&batch.producer);
    let is_wanted = |origin: &&Origin| {
        *sole_producer.unwrap_or(&origin.producer) == batch.producer
            && origin.attempt == batch.attempt
    };
    while !span.is_empty() {
        let frames = view.frames(head.id, span.clone(), SPAN_BYTES as usize)?;
        // Resends come in sequence, so the next ones are among these.
        frames
            .iter()
            .filter(|frame| frame.first >= head.floor)
            .for_each(|frame| cache.note(head.id, frame, sole_producer));
        for frame in frames {
            let sent = frame.origin.as_ref().filter(is_wanted).and_then(|origin| origin.sent);
            if let Some(sent) = sent.filter(|sent| sent.sequence == batch.sequence) {
                let (first, next) = (frame.first, frame.first.saturating_add(sent.count.into()));
                let (digest, jobs) = (frame.digest(&sent), job_ids(view, head, frame, next)?);
                return Ok(Landed::Batch(Receipt { digest, first, next, jobs }));
            }
            if sent.is_some_and(|sent| sent.sequence > batch.sequence) {
                return Ok(Landed::Trimmed);
            }
            span.start = frame.next();
        }
    }
    Ok(Landed::Trimmed)
}

/// The jobs of the batch that begins with `frame` and ends before `next`.
fn job_ids(view: View, head: &Head, frame: Frame, next: Offset) -> Result<Vec<JobId>> {
    let mut records = Vec::new();
    let offsets = frame.first..next;
    frame.split_into(&offsets, &mut records)?;
    while let Some(rest) =
        records.last().map(|last| last.offset + 1..next).filter(|rest| !rest.is_empty())
    {
        records.extend(view.records(head.id, rest, PAGE_BYTES)?);
    }
    let bodies = records.iter().filter_map(|logged| logged.structure());
    Ok(bodies
        .filter_map(|body| if let Body::Job(job) = body { Some(job.id) } else { None })
        .collect())
}

/// Marks what `producer` has written so far as superseded by `attempt`, unless that has been done.
pub fn supersede(
    transaction: &mut Transaction,
    head: &mut Head,
    producer: &mut Producer,
    attempt: u32,
) {
    if attempt > producer.attempt && !producer.superseded {
        supersede_author(transaction, head, producer.id.clone(), attempt);
        producer.superseded = true;
    }
}

/// Tells readers to drop the data that bears this name and is from before `attempt`.
pub fn supersede_author(
    transaction: &mut Transaction,
    head: &mut Head,
    producer: Name,
    attempt: u32,
) {
    let origin = Origin { producer, attempt, sent: None };
    transaction.append(head, Some(origin), Batch::of_ref(&EntryRef::Superseded), &[]);
}

/// Notes a batch that has just been appended, when the stream held `bytes_before`.
pub fn remember(
    transaction: &mut Transaction,
    head: &mut Head,
    before: Option<Producer>,
    batch: Identity,
    receipt: Receipt,
    bytes_before: u64,
) -> Result<()> {
    let mut span = Span { sequence: batch.sequence, offset: receipt.first, bytes: bytes_before };
    match before {
        Some(before)
            if before.attempt == batch.attempt
                && bytes_before.saturating_sub(before.span.bytes) < SPAN_BYTES =>
        {
            span = before.span;
        }
        Some(before) => {
            let key = keys::spans(head.id, &before.id, before.attempt).number(before.sequence);
            transaction.put(key, &(before.span.offset..before.newest.next))?;
        }
        None => {}
    }
    if let Some(displaced) = head.producer.take().filter(|last| last.id != batch.producer) {
        transaction.put(keys::producers(head.id).name(&displaced.id), &displaced)?;
        head.has_other_producers = true;
    }
    let Identity { producer: id, attempt, sequence, .. } = batch;
    head.producer =
        Some(Producer { id, attempt, sequence, newest: receipt, span, superseded: false });
    Ok(())
}
