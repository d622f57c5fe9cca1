//! The links below a stream, from their rows and without reading a record.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use anabranch_types::{Name, Offset, Result, StreamId};
use foldhash::HashSet;

use crate::schema::{Address, Head, Link, Reference, keys};
use crate::state::paging::ROWS_PER_READ;
use crate::state::{View, unless_damaged};

/// The links among these trimmed offsets that outlived their records, and whose targets still exist.
pub fn kept(view: View, address: &Address, offsets: Range<Offset>) -> Result<Vec<Link>> {
    let Some(head) = view.head(address)?.filter(|head| head.has_kept_links) else {
        return Ok(Vec::new());
    };
    let mut links = Vec::new();
    let mut rest = Some(offsets);
    while let Some(offsets) = rest {
        let targets;
        (targets, rest) = some_targets(view, &address.namespace, head.id, offsets)?;
        let link =
            |(Reference { stream, id, kept, .. }, _)| Some(Link { stream, id, terms: kept? });
        links.extend(targets.into_iter().filter_map(link));
    }
    Ok(links)
}

/// The same links, and also those whose targets have been deleted. A view that came upon the trim
/// before such a delete has reported on them, and must do so again when it is retraced.
pub fn kept_with_deleted(view: View, id: StreamId, offsets: Range<Offset>) -> Result<Vec<Link>> {
    let link = |Reference { stream, id, kept, .. }| Some(Link { stream, id, terms: kept? });
    Ok(view.all(keys::references(id).numbers(offsets))?.into_iter().filter_map(link).collect())
}

/// A part of a stream whose links are to be followed. `id` is that of the stream which wrote them.
pub struct Branch {
    pub id: StreamId,
    pub offsets: Range<Offset>,
    pub depth: usize,
}

impl Branch {
    /// These offsets of a stream. They make several branches if the stream is a fork.
    pub fn all_of(
        view: View,
        head: &Head,
        offsets: Range<Offset>,
        depth: usize,
    ) -> Result<VecDeque<Branch>> {
        if !head.has_references {
            return Ok(VecDeque::new());
        }
        let parts = view.stored_parts(head, offsets)?.into_iter();
        Ok(parts.map(|(id, offsets)| Branch { id, offsets, depth }).collect())
    }
}

/// Goes once over every stream that these branches link, at any depth, other than those already `seen`.
/// `visit` is given the link, its target and their depth, and says from which offset of the target to go on,
/// if at all.
pub fn walk_below(
    view: View,
    namespace: &Name,
    mut seen: HashSet<StreamId>,
    branches: VecDeque<Branch>,
    mut visit: impl FnMut(&Reference, &Head, usize) -> ControlFlow<(), Option<Offset>>,
) -> Result<()> {
    walk_links(view, namespace, branches, |link, head, depth| {
        let from = if seen.insert(link.id) { visit(link, head, depth)? } else { None };
        ControlFlow::Continue(from.map(|from| from..head.next))
    })
}

/// Does the same for every link, also those to a stream that it has come to before. `visit` says which
/// offsets of the target to go on with, and so must see to it that the walk ends.
pub fn walk_links(
    view: View,
    namespace: &Name,
    mut branches: VecDeque<Branch>,
    mut visit: impl FnMut(&Reference, &Head, usize) -> ControlFlow<(), Option<Range<Offset>>>,
) -> Result<()> {
    while let Some(Branch { id, offsets, depth }) = branches.pop_front() {
        let (targets, rest) = some_targets(view, namespace, id, offsets)?;
        branches.extend(rest.map(|offsets| Branch { id, offsets, depth }));
        for (link, head) in &targets {
            let ControlFlow::Continue(part) = visit(link, head, depth + 1) else { return Ok(()) };
            if let Some(offsets) = part {
                branches.extend(Branch::all_of(view, head, offsets, depth + 1)?);
            }
        }
    }
    Ok(())
}

type Targets = (Vec<(Reference, Head)>, Option<Range<Offset>>);

/// The first of the links at these offsets whose targets exist, and the offsets that are left.
fn some_targets(
    view: View,
    namespace: &Name,
    parent: StreamId,
    offsets: Range<Offset>,
) -> Result<Targets> {
    let rows = view.scan(keys::references(parent).numbers(offsets.clone()), ROWS_PER_READ)?;
    let last = rows.get(ROWS_PER_READ - 1).map(|(key, _)| keys::second_number(key));
    let mut links: Vec<_> =
        rows.into_iter().map(|(_, link)| link).filter(|link| link.linked).collect();
    for link in links.iter_mut().filter(|link| link.from.is_none() && !link.stream.is_reserved()) {
        let record = unless_damaged(view.record(parent, link.offset).map(Some))?;
        link.from = record.and_then(|record| record.link()).map(|link| link.terms.from);
    }
    let addresses: Vec<_> =
        links.iter().map(|it| Address::new(namespace, it.stream.clone())).collect();
    let existing = links
        .into_iter()
        .zip(view.heads(addresses.iter())?)
        .filter_map(|(link, head)| head.filter(|head| head.id == link.id).map(|head| (link, head)));
    Ok((existing.collect(), last.map(|last| last.saturating_add(1)..offsets.end)))
}
