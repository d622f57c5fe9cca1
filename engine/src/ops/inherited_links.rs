//! Gives a fork rows of its own for the inherited links that it is about to drop.
//!
//! Until then its links have rows only under the ancestors that wrote them, and its share is what leads
//! from those to its view. That share ends with the records, while the view may go on with the children.
//! With rows of its own, the fork [keeps links](super::kept_links) as any other stream does.

use std::ops::Range;

use anabranch_types::{Name, Offset, Result, StreamId};

use crate::schema::{Address, Head, Reference, keys};
use crate::state::paging::ROWS_PER_READ;
use crate::state::{Transaction, unless_damaged};

/// Goes over the inherited links from `from` up to `end`. Gives false if the step filled up first.
pub fn adopt_some(
    transaction: &mut Transaction,
    namespace: &Name,
    fork: &Head,
    from: &mut Offset,
    end: Offset,
) -> Result<bool> {
    let inherited = fork.floor.max(*from)..end.min(fork.own_floor());
    if inherited.is_empty() || !fork.has_references {
        return Ok(true);
    }
    // A fork that is damaged must still be removable.
    for (owner, offsets) in
        unless_damaged(transaction.view().stored_parts(fork, inherited.clone()))?
    {
        *from = offsets.start;
        while *from < offsets.end {
            *from = adopt_first(transaction, namespace, fork.id, owner, *from..offsets.end)?;
            if transaction.is_step_full() {
                return Ok(*from >= inherited.end);
            }
        }
    }
    Ok(true)
}

/// Copies the first of the owner's links at these offsets, and gives the offset to go on from.
fn adopt_first(
    transaction: &mut Transaction,
    namespace: &Name,
    fork: StreamId,
    owner: StreamId,
    offsets: Range<Offset>,
) -> Result<Offset> {
    let rows = keys::references(owner).numbers(offsets.clone());
    let rows = transaction.view().scan(rows, ROWS_PER_READ)?;
    transaction.count_examined(rows.len());
    let last = rows.get(ROWS_PER_READ - 1).map(|(key, _)| keys::second_number(key));
    let links: Vec<_> = rows.into_iter().map(|(_, link)| link).filter(|it| it.linked).collect();
    let target_of = |link: &Reference| Address::new(namespace, link.stream.clone());
    transaction.prefetch_heads(links.iter().map(target_of));
    transaction.prefetch(links.iter().map(|link| keys::backlink(link.id, fork)));
    for link in links {
        let address = target_of(&link);
        let Some(target) = transaction.head(&address)?.filter(|head| head.id == link.id) else {
            continue;
        };
        // A job's stream has counted no link so far, and so its backlinks would not be looked for.
        if target.links == 0 {
            transaction.put_head(address, Head { links: 1, ..target });
        }
        let backlink = keys::backlink(link.id, fork);
        if transaction.get(&backlink)? < Some(link.offset) {
            transaction.put(backlink, &link.offset)?;
        }
        let key = keys::references(fork).number(link.offset);
        transaction.put(key, &Reference { owns_job: false, kept: None, ..link })?;
    }
    Ok(last.map_or(offsets.end, |last| last + 1))
}
