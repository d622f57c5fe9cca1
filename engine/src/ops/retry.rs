//! Retries a dead job, and shows its successor in the view that showed the dead one.
//!
//! A dead parent's stream takes no link. So its successor links the children that have been retried,
//! whether that was before the parent's own retry or after it.

use std::time::Duration;

use anabranch_types::{
    Entry, JobId, MAX_OPEN_IN_JOB, Name, Result, StreamLink, StreamRef, check_limit,
};

use super::append::append;
use super::prepare::{Prepared, Unresolved};
use crate::jobs::{clear, index};
use crate::log::{StreamBatch, SubmissionCache};
use crate::schema::{Address, Batch, Job, Phase, Queue, RetriedChild, keys};
use crate::state::Transaction;

/// Where a successor is to show.
enum Parent {
    Open(Address),
    /// A job that may yet be retried.
    Dead(Box<Job>),
}

pub fn retry(transaction: &mut Transaction, queue: &Queue, dead: &Job) -> Result<Option<JobId>> {
    let parent = parent_of(transaction, dead)?;
    if let Some((Parent::Dead(parent), _)) = &parent {
        let what = format!("the number of retried children of the dead job {}", parent.id);
        check_limit(&what, retried_children(parent) + 1, "fixed", MAX_OPEN_IN_JOB)?;
    }
    let successor = clear::succeed(transaction, queue, dead)?;
    link_retried_children(transaction, dead, successor)?;
    if let Some((parent, link)) = parent {
        let child = RetriedChild { job: successor, link };
        match parent {
            Parent::Open(address) => open_link(transaction, address, child)?,
            Parent::Dead(parent) => keep_for_successor(transaction, parent.id, &child)?,
        }
    }
    Ok(Some(successor))
}

/// The parent that linked a job, or what has taken that parent's place, and the name of the link.
fn parent_of(transaction: &Transaction, job: &Job) -> Result<Option<(Parent, Name)>> {
    let Some(source) = &job.source else { return Ok(None) };
    let (view, address) = (transaction.view(), Address::new(&job.namespace, source.stream.clone()));
    let head = transaction.head(&address)?;
    let Some(head) = head.filter(|head| head.id == source.id && !head.is_being_deleted) else {
        return Ok(None);
    };
    let parent = if head.is_closed() {
        let first = source.stream.job().map(|id| view.get(&keys::job(id))).transpose()?.flatten();
        // The successor of a job with no journal enqueues children of its own.
        let first = first.filter(|first| first.journal.is_some());
        match first.map(|first| first.latest(view)).transpose()?.filter(Job::is_needed) {
            Some(latest) if latest.phase == Phase::Dead => Parent::Dead(Box::new(latest)),
            Some(latest) => Parent::Open(latest.address()),
            None => return Ok(None),
        }
    } else {
        Parent::Open(address)
    };
    Ok(view.record(source.id, source.offset)?.link().map(|link| (parent, link.terms.name)))
}

fn retried_children(job: &Job) -> usize {
    job.journal.as_ref().map_or(0, |journal| journal.retried_children as usize)
}

fn keep_for_successor(
    transaction: &mut Transaction,
    parent: JobId,
    child: &RetriedChild,
) -> Result<()> {
    let before = Job::indexed(transaction.view(), parent)?;
    let mut after = before.clone();
    let journal = after.journal_mut();
    journal.retried_children = journal.retried_children.saturating_add(1);
    transaction.insert(keys::retried_children(parent).number(child.job.0), child)?;
    index::update(transaction, Some(&before), Some(&after))
}

/// Links, in the order of their retries, the children that were retried while their parent was dead.
fn link_retried_children(
    transaction: &mut Transaction,
    dead: &Job,
    successor: JobId,
) -> Result<()> {
    if retried_children(dead) == 0 {
        return Ok(());
    }
    let rows = transaction.view().scan(keys::retried_children(dead.id).all(), usize::MAX)?;
    let stream_of = |job| Address::of_job(&dead.namespace, job);
    transaction.prefetch_heads(rows.iter().map(|(_, child)| stream_of(child.job)));
    for (key, child) in rows {
        transaction.delete(key);
        if transaction.head(&stream_of(child.job))?.is_some() {
            open_link(transaction, stream_of(successor), child)?;
        }
    }
    Ok(())
}

/// The new link has the old one's name, so a later JOIN of that name waits for the successor.
fn open_link(transaction: &mut Transaction, address: Address, child: RetriedChild) -> Result<()> {
    let head = transaction.head(&address)?;
    let Some(head) = head.filter(|head| !head.is_being_deleted) else { return Ok(()) };
    let stream = StreamRef::of_job(child.job);
    let open = StreamLink::new(child.link, stream.clone()).with_patience(Duration::ZERO);
    let (pinned, identity, expected_offset, options, closes) = Default::default();
    let entries = Batch::of_one(&Entry::Open(open));
    let batch =
        StreamBatch { address, pinned, identity, expected_offset, options, entries, closes };
    let unresolved = vec![(0, Unresolved::Link { stream, from: None })];
    let prepared = Prepared { batch, unresolved, save: None, step: None };
    append(transaction, Some(head), prepared, &mut SubmissionCache::default()).map(drop)
}
