//! Lets the links to live streams outlive a trim of their records. Otherwise a new follower would never
//! see such a stream, and a cascade would miss it. A delete likewise keeps the way from its children to the
//! views above.

use std::ops::ControlFlow;

use anabranch_types::{Name, Offset, Result, StreamId};

use crate::schema::{Address, Head, LinkTerms, Reference, keys};
use crate::state::{Transaction, View, unless_damaged};
use crate::views::links::{self, Branch};

/// A closed stream with more than this many below it counts as live, which costs only a row.
const MAX_SEARCHED_STREAMS: usize = 200;
/// Each link can cost the writer such a search, and the decoding of a chunk.
const LINKS_AT_ONCE: usize = 64;

/// Goes over a stream's links from `from` up to its new floor, and marks those that are to be kept. A
/// link that an earlier trim kept is looked at again. Gives false if the step filled up first.
pub fn mark_some(
    transaction: &mut Transaction,
    address: &Address,
    head: &mut Head,
    from: &mut Offset,
    floor: Offset,
) -> Result<bool> {
    while *from < floor {
        let rows = keys::references(head.id).numbers(*from..floor);
        let rows = transaction.view().scan(rows, LINKS_AT_ONCE)?;
        transaction.count_examined(rows.len());
        let end =
            rows.get(LINKS_AT_ONCE - 1).map_or(floor, |(_, last)| last.offset.saturating_add(1));
        // The record that enqueued a job is dropped only with that job.
        let links = rows.into_iter().map(|(_, link)| link).filter(|it| it.has_backlink());
        let links: Vec<_> =
            links.filter(|it| it.offset >= head.floor || it.kept.is_some()).collect();
        transaction.prefetch(links.iter().map(|link| keys::backlink(link.id, head.id)));
        transaction.prefetch_heads(
            links.iter().map(|it| Address::new(&address.namespace, it.stream.clone())),
        );
        links.into_iter().try_for_each(|link| mark(transaction, address, head, link))?;
        *from = end.max(from.saturating_add(1));
        if transaction.is_step_full() {
            break;
        }
    }
    Ok(*from >= floor)
}

/// Gives the streams that a stream links backlinks to the `roots` whose views hold it, before it is
/// deleted. Those views go on with its children, and a later trim of one must still find them. Gives
/// false if the step filled up first.
pub fn hand_over_some(
    transaction: &mut Transaction,
    namespace: &Name,
    head: &Head,
    from: &mut Offset,
    roots: &[StreamId],
) -> Result<bool> {
    while head.has_references && !roots.is_empty() && *from < head.next {
        let rows = keys::references(head.id).numbers(*from..head.next);
        let rows = transaction.view().scan(rows, LINKS_AT_ONCE)?;
        transaction.count_examined(rows.len());
        for (key, link) in &rows {
            if link.has_backlink() && link.id != head.id {
                hand_over(transaction, namespace, link, roots)?;
            }
            *from = keys::second_number(key).saturating_add(1);
            if transaction.is_step_full() {
                return Ok(false);
            }
        }
        if rows.len() < LINKS_AT_ONCE {
            *from = head.next;
        }
    }
    Ok(true)
}

fn hand_over(
    transaction: &mut Transaction,
    namespace: &Name,
    link: &Reference,
    roots: &[StreamId],
) -> Result<()> {
    let target = transaction.head(&Address::new(namespace, link.stream.clone()))?;
    if target.is_none_or(|target| target.id != link.id) {
        return Ok(());
    }
    let roots = roots.iter().filter(|root| **root != link.id);
    let backlinks: Vec<_> = roots.map(|root| keys::backlink(link.id, *root)).collect();
    transaction.count_examined(backlinks.len());
    let stored = transaction.view().get_each(&backlinks)?;
    let mut missing = backlinks.into_iter().zip(stored).filter(|(_, stored)| stored.is_none());
    missing.try_for_each(|(backlink, _)| transaction.put(backlink, &0))
}

fn mark(
    transaction: &mut Transaction,
    parent: &Address,
    head: &mut Head,
    link: Reference,
) -> Result<()> {
    let view = transaction.view();
    // A stream that is linked again and again needs only its newest link.
    let is_newest = view.get(&keys::backlink(link.id, head.id))?.is_none_or(|it| it == link.offset);
    let target = Address::new(&parent.namespace, link.stream.clone());
    let is_kept = is_newest && link.id != head.id && is_live(view, &target, &link)?;
    if is_kept == link.kept.is_some() {
        return Ok(());
    }
    let kept = if is_kept { terms_of(view, head, &link)? } else { None };
    if is_kept && !std::mem::replace(&mut head.has_kept_links, true) {
        transaction.put_head(parent.clone(), head.clone());
    }
    transaction.put(keys::references(head.id).number(link.offset), &Reference { kept, ..link })
}

/// Whether a stream is open, or links one that is.
fn is_live(view: View, address: &Address, link: &Reference) -> Result<bool> {
    let Some(head) = view.head(address)?.filter(|head| head.id == link.id) else {
        return Ok(false);
    };
    let (mut is_live, mut searched) = (!head.is_closed(), 0);
    if !is_live && head.has_references {
        let all = Branch::all_of(view, &head, 0..head.next, 0)?;
        links::walk_below(
            view,
            &address.namespace,
            [head.id].into_iter().collect(),
            all,
            |_, below, _| {
                searched += 1;
                is_live = !below.is_closed() || searched > MAX_SEARCHED_STREAMS;
                if is_live { ControlFlow::Break(()) } else { ControlFlow::Continue(Some(0)) }
            },
        )?;
    }
    Ok(is_live)
}

/// A record that is damaged must not stop the trim that drops it.
fn terms_of(view: View, parent: &Head, link: &Reference) -> Result<Option<LinkTerms>> {
    let record = unless_damaged(view.record_of(parent, link.offset).map(Some))?;
    Ok(record.and_then(|record| record.link()).map(|link| link.terms))
}
