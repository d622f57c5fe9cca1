//! Holds the rows of a stream's links to its records. Without those rows, a cascade would miss a child,
//! and a trim would not know of the views and the consumers above it.

use anabranch_types::{Body, Offset, Result, StreamRef};

use crate::schema::{Address, Head, Logged, Reference, keys};
use crate::state::Transaction;
use crate::state::paging::ROWS_PER_READ;

/// Gives a record that is an OPEN or a job its row, and true if it lacked that.
pub fn mend_reference(fixes: &mut Transaction, head: &Head, logged: &Logged) -> Result<bool> {
    let (offset, Some(id)) = (logged.offset, logged.target()) else { return Ok(false) };
    let key = keys::references(head.id).number(offset);
    if !Reference::is_needed(head.id, offset, id) || fixes.get(&key)?.is_some_and(|it| it.id == id)
    {
        return Ok(false);
    }
    let (stream, owns_job) = match logged.structure() {
        Some(Body::Open(link)) => (link.stream.clone(), false),
        Some(Body::Job(job)) => {
            let source = fixes.get(&keys::job(job.id))?.and_then(|job| job.source);
            let owns_job = source.is_some_and(|it| (it.id, it.offset) == (head.id, offset));
            (StreamRef::of_job(job.id), owns_job)
        }
        _ => return Ok(false),
    };
    let link = logged.link();
    let (linked, from) = (link.is_some(), Some(link.map_or(0, |link| link.terms.from)));
    fixes.put(key, &Reference { offset, stream, id, linked, owns_job, from, kept: None })?;
    Ok(true)
}

/// Gives each target of a stream's links its backlink, and the names of those that lacked it.
pub fn mend_backlinks(
    fixes: &mut Transaction,
    address: &Address,
    head: &Head,
) -> Result<Vec<StreamRef>> {
    let (mut from, mut lacking): (Offset, _) = (0, Vec::new());
    while let rows =
        fixes.view().scan(keys::references(head.id).numbers(from..head.next), ROWS_PER_READ)?
        && !rows.is_empty()
    {
        for (key, link) in rows {
            let offset = keys::second_number(&key);
            from = offset + 1;
            let backlink = keys::backlink(link.id, head.id);
            if !link.has_backlink()
                || offset < head.floor && link.kept.is_none()
                || fixes.get(&backlink)? >= Some(offset)
            {
                continue;
            }
            let target = fixes.head(&Address::new(&address.namespace, link.stream.clone()))?;
            if target.is_some_and(|target| target.id == link.id) {
                fixes.put(backlink, &offset)?;
                lacking.push(link.stream);
            }
        }
    }
    lacking.sort_unstable();
    lacking.dedup();
    Ok(lacking)
}
