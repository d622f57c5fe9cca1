//! Cancels a stream and, by cascade, all that it links.
//!
//! A cascade closes a stream before it reads that stream's links, so no link can be added behind it.
//! It goes through closed streams too, since their children may still be running. One that is too
//! large for a step goes on as a sweep. It does not follow the links that a fork has inherited.

use std::collections::VecDeque;

use anabranch_types::{
    Cancelled, Entry, Error, ErrorKind, Name, Offset, Outcome, Reach, Result, StreamId, StreamState,
};
use foldhash::HashSet;

use super::sweep;
use crate::feed::{origin, reaches};
use crate::jobs::cancel;
use crate::log;
use crate::schema::{Address, Cascade, Head, SweepId, Visit, Work, keys};
use crate::state::paging::ROWS_PER_READ;
use crate::state::{Transaction, View};

/// Closes the root, and takes the first step. Gives the sweep that goes on, if that was not all.
pub fn begin(
    transaction: &mut Transaction,
    root: &Address,
    descends: bool,
    within: Option<Reach>,
) -> Result<(Cancelled, Option<SweepId>)> {
    let head = root.expect(transaction.head(root)?, None)?;
    let state = if head.is_closed() { head.state } else { StreamState::Cancelled };
    if !may_close(transaction.view(), within.as_ref(), root, &head)? {
        return Err(denied());
    }
    let (visits, current, offset, forgotten, closed, left) = Default::default();
    let mut cascade = Cascade { within, visits, current, offset, forgotten, closed, left };
    let (id, namespace) = (SweepId(transaction.allocate_id()), &root.namespace);
    let mut walk = Walk { transaction, id, namespace, cascade: &mut cascade };
    if descends {
        walk.arrive(root, head)?;
    } else {
        walk.close(root, head)?;
    }
    let is_done = walk.step()?;
    let so_far = Cancelled { streams: cascade.closed, left: cascade.left, state };
    if !is_done {
        sweep::begin(transaction, id, namespace, Work::Cascade(cascade))?;
    }
    Ok((so_far, (!is_done).then_some(id)))
}

/// A cascade at work in one transaction.
pub struct Walk<'a, 'b> {
    pub transaction: &'a mut Transaction<'b>,
    pub id: SweepId,
    pub namespace: &'a Name,
    pub cascade: &'a mut Cascade,
}

impl Walk<'_, '_> {
    /// Goes on for as long as the step has room. Gives true once the cascade is done.
    pub fn step(&mut self) -> Result<bool> {
        let is_done = |cascade: &Cascade| cascade.forgotten >= cascade.visits;
        while !is_done(self.cascade) {
            if self.cascade.current < self.cascade.visits {
                self.follow_some_links()?;
            } else {
                self.forget_some_visits()?;
            }
            if self.transaction.is_step_full() {
                break;
            }
        }
        Ok(is_done(self.cascade))
    }

    fn arrive(&mut self, address: &Address, head: Head) -> Result<()> {
        let within = self.cascade.within.as_ref();
        let may_close = may_close(self.transaction.view(), within, address, &head)?;
        // Most streams link nothing and are simply closed, which is safe to repeat.
        if may_close && !head.has_references {
            return self.close(address, head);
        }
        if self.transaction.get(&keys::visited(self.id, head.id))?.is_some() {
            return Ok(());
        }
        let visit = Visit { stream: address.stream.clone(), id: head.id, descends: may_close };
        self.transaction.insert(keys::visited(self.id, head.id), &())?;
        self.transaction.insert(keys::visit(self.id, self.cascade.visits), &visit)?;
        self.cascade.visits = self.cascade.visits.saturating_add(1);
        if !may_close {
            self.cascade.left = self.cascade.left.saturating_add(1);
            return Ok(());
        }
        self.close(address, head)?;
        cancel::count_in_head(self.transaction, address, 1)
    }

    fn close(&mut self, address: &Address, mut head: Head) -> Result<()> {
        if head.is_closed() {
            return Ok(());
        }
        self.cascade.closed = self.cascade.closed.saturating_add(1);
        if let Some(job) = address.stream.job() {
            return cancel::job(self.transaction, self.namespace, job);
        }
        log::record(self.transaction, &mut head, &Entry::Close(Outcome::Cancelled));
        self.transaction.put_head(address.clone(), head);
        Ok(())
    }

    fn follow_some_links(&mut self) -> Result<()> {
        let Some(visit) = self.transaction.get(&keys::visit(self.id, self.cascade.current))? else {
            return self.skip_lost_visits();
        };
        if let Visit { stream, id, descends: true } = visit
            && let parent = Address::new(self.namespace, stream)
            && let Some(head) = self.transaction.head(&parent)?.filter(|head| head.id == id)
        {
            let from = self.cascade.offset.max(head.first_own_link_offset());
            let Links { children, mut resume } = links(self.transaction, self.namespace, id, from)?;
            self.transaction
                .prefetch(children.iter().map(|(_, id, _)| keys::visited(self.id, *id)));
            for (child, id, offset) in children {
                if let Some(head) = self.transaction.head(&child)?.filter(|head| head.id == id) {
                    self.arrive(&child, head)?;
                }
                if self.transaction.is_step_overfull() {
                    resume = Some(offset.saturating_add(1));
                    break;
                }
            }
            if let Some(offset) = resume {
                self.cascade.offset = offset;
                return Ok(());
            }
            cancel::count_in_head(self.transaction, &parent, -1)?;
        }
        (self.cascade.current, self.cascade.offset) = (self.cascade.current + 1, 0);
        Ok(())
    }

    /// A repair drops the visits that are damaged.
    fn skip_lost_visits(&mut self) -> Result<()> {
        let Cascade { current, visits, .. } = *self.cascade;
        let next =
            self.transaction.view().scan(keys::visits(self.id).numbers(current..visits), 1)?;
        self.cascade.current = next.first().map_or(visits, |(key, _)| keys::last_number(key));
        self.cascade.offset = 0;
        Ok(())
    }

    fn forget_some_visits(&mut self) -> Result<()> {
        let Cascade { forgotten, visits, .. } = *self.cascade;
        let rest = keys::visits(self.id).numbers(forgotten..visits);
        let some = self.transaction.view().scan(rest, ROWS_PER_READ)?;
        for (key, visit) in &some {
            self.transaction.delete(keys::visited(self.id, visit.id));
            self.transaction.delete(key);
        }
        let last = some.get(ROWS_PER_READ - 1);
        self.cascade.forgotten = last.map_or(visits, |(key, _)| keys::last_number(key) + 1);
        Ok(())
    }
}

/// Finds out, before anything is closed and without the writer, whether a cascade would come to an
/// open stream beyond its caller's rights.
pub struct RightsCheck {
    namespace: Name,
    within: Reach,
    /// The streams whose links are still to be read, and from which offset.
    unread: VecDeque<(StreamId, Offset)>,
    seen: HashSet<StreamId>,
}

impl RightsCheck {
    pub fn new(namespace: &Name, root: &Head, within: Reach) -> RightsCheck {
        let (unread, seen) =
            ([(root.id, root.first_own_link_offset())].into(), HashSet::from_iter([root.id]));
        RightsCheck { namespace: namespace.clone(), within, unread, seen }
    }

    /// Checks some links, and changes nothing. Gives true once all have passed.
    pub fn step(&mut self, transaction: &Transaction) -> Result<bool> {
        let Some((parent, from)) = self.unread.pop_front() else { return Ok(true) };
        let Links { children, resume } = links(transaction, &self.namespace, parent, from)?;
        self.unread.extend(resume.map(|offset| (parent, offset)));
        for (child, id, _) in children {
            let Some(head) = transaction.head(&child)?.filter(|head| head.id == id) else {
                continue;
            };
            if !may_close(transaction.view(), Some(&self.within), &child, &head)? {
                return Err(denied());
            }
            if head.has_references && self.seen.insert(id) {
                self.unread.push_back((id, head.first_own_link_offset()));
            }
        }
        Ok(self.unread.is_empty())
    }
}

/// Some of the streams that one stream links.
struct Links {
    /// Each comes with the offset of its link.
    children: Vec<(Address, StreamId, Offset)>,
    /// The offset to read on from, if there may be more.
    resume: Option<Offset>,
}

/// Reads the links of `parent` from an offset on, and fetches the heads and jobs that they name.
fn links(
    transaction: &Transaction,
    namespace: &Name,
    parent: StreamId,
    from: Offset,
) -> Result<Links> {
    let references = keys::references(parent).numbers(from..Offset::MAX);
    let references = transaction.view().scan(references, ROWS_PER_READ)?;
    transaction.count_examined(references.len());
    let resume = references.get(ROWS_PER_READ - 1);
    let resume = resume.map(|(key, _)| keys::second_number(key).saturating_add(1));
    let linked = references.into_iter().filter(|(_, reference)| reference.linked);
    let children: Vec<_> = linked
        .map(|(key, it)| (Address::new(namespace, it.stream), it.id, keys::second_number(&key)))
        .collect();
    transaction.prefetch_heads(children.iter().map(|(child, ..)| child));
    transaction
        .prefetch(children.iter().filter_map(|(child, ..)| child.stream.job()).map(keys::job));
    Ok(Links { children, resume })
}

/// A stream that is closed already takes no right, since nothing is done to it.
fn may_close(view: View, within: Option<&Reach>, address: &Address, head: &Head) -> Result<bool> {
    match within {
        Some(reach) if !head.is_closed() => {
            reaches(reach, &address.stream, |job| origin(view, job))
        }
        _ => Ok(true),
    }
}

/// The refusal names no stream, since its caller may have no right to read the links.
fn denied() -> Error {
    let message = "nothing was cancelled: the token lacks the cancel right on a stream or job that \
                   the cascade reaches";
    Error::new(ErrorKind::Denied, message)
}
