//! Cancels a stream and, by cascade, all that it links, in one commit.

use std::future::ready;

use anabranch_types::{
    Cancelled, Entry, Error, ErrorKind, Outcome, Reach, Result, StreamRef, StreamState,
};
use foldhash::HashSet;
use futures::FutureExt;

use crate::jobs;
use crate::state::{Address, Head, Transaction, View, keys};

pub fn cancel(
    transaction: &mut Transaction,
    address: Address,
    cascade: bool,
    within: Option<Reach>,
) -> Result<Cancelled> {
    let head = address.expect(transaction.head(&address)?, None)?;
    let state = if head.is_closed() { head.state } else { StreamState::Cancelled };
    let mut tree = vec![(address, head)];
    if cascade {
        add_linked(transaction.view(), &mut tree)?;
    }
    tree.retain(|(_, head)| !head.is_closed());
    if let Some(reach) = &within {
        let view = transaction.view();
        tree.iter().try_for_each(|(address, _)| check_reach(view, reach, &address.stream))?;
    }
    let streams = tree.len() as u64;
    for (address, mut head) in tree {
        if let Some(job) = address.stream.job() {
            jobs::cancel(transaction, &address.namespace, job)?;
        } else {
            super::record(transaction, &mut head, Entry::Close(Outcome::Cancelled))?;
            transaction.put_head(address, head);
        }
    }
    Ok(Cancelled { streams, state })
}

/// The refusal names no stream, since its caller may have no right to read the links.
fn check_reach(view: View, reach: &Reach, stream: &StreamRef) -> Result<()> {
    let queue_and_source = |job| {
        let row = view.get(&keys::job(job));
        ready(row.map(|job| job.map(|job| (job.queue, job.source.map(|source| source.stream)))))
    };
    if reach.covers(stream, queue_and_source).now_or_never().transpose()? == Some(true) {
        return Ok(());
    }
    let message = "nothing was cancelled: the token lacks the cancel right on a stream or job that \
                   the cascade reaches";
    Err(Error::new(ErrorKind::Denied, message))
}

/// Goes through closed streams too, since their children may still be running.
fn add_linked(view: View, tree: &mut Vec<(Address, Head)>) -> Result<()> {
    let mut seen: HashSet<_> = tree.iter().map(|(_, head)| head.id).collect();
    let mut visited = 0;
    while let Some((parent, head)) = tree.get(visited).cloned() {
        visited += 1;
        if !head.has_references {
            continue;
        }
        for reference in view.all(keys::references(head.id).numbers(head.floor..head.next))? {
            if reference.linked && seen.insert(reference.id) {
                let child = Address::new(&parent.namespace, reference.stream);
                tree.extend(
                    view.head(&child)?
                        .filter(|head| head.id == reference.id)
                        .map(|head| (child, head)),
                );
            }
        }
    }
    Ok(())
}
