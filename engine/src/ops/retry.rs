//! Retries a dead job, and shows its successor in the view that showed the dead one.

use std::time::Duration;

use anabranch_types::{Entry, JobId, Result, StreamLink, StreamRef};

use super::append::append;
use super::prepare::{Prepared, Unresolved};
use crate::jobs::clear;
use crate::log::{StreamBatch, SubmissionCache};
use crate::schema::{Address, Batch, Job, Queue};
use crate::state::Transaction;

pub fn retry(transaction: &mut Transaction, queue: &Queue, dead: &Job) -> Result<Option<JobId>> {
    let successor = clear::succeed(transaction, queue, dead)?;
    let Some(source) = &dead.source else { return Ok(Some(successor)) };
    let address = Address::new(&dead.namespace, source.stream.clone());
    let head = transaction.head(&address)?;
    if let Some(head) =
        head.filter(|head| head.id == source.id && !head.is_closed() && !head.is_being_deleted)
        && let Some(link) = transaction.view().record(source.id, source.offset)?.link()
    {
        // The new link has the old one's name, so a later JOIN of that name waits for the successor.
        let stream = StreamRef::of_job(successor);
        let open = StreamLink::new(link.terms.name, stream.clone()).with_patience(Duration::ZERO);
        let (pinned, identity, expected_offset, options, closes) = Default::default();
        let entries = Batch::of_one(&Entry::Open(open));
        let batch =
            StreamBatch { address, pinned, identity, expected_offset, options, entries, closes };
        let unresolved = vec![(0, Unresolved::Link { stream, from: None })];
        let prepared = Prepared { batch, unresolved, save: None, step: None };
        append(transaction, Some(head), prepared, &mut SubmissionCache::default())?;
    }
    Ok(Some(successor))
}
