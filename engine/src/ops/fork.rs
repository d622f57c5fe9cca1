//! Creates a fork. It writes a head, a list of ancestors and a share, and reads no record.

use std::sync::Arc;

use anabranch_types::{
    Ancestor, Ancestry, CreateStream, Created, Error, ErrorKind, ForkOrigin, ForkStream, Limits,
    MAX_FORK_ANCESTORS, Name, Offset, Result, StreamId, check_limit,
};

use super::create::Create;
use crate::schema::{Address, ForkNode, Head, Share, keys};
use crate::state::{Transaction, View};

pub struct Fork {
    source: Address,
    source_id: Option<StreamId>,
    before: Option<Offset>,
    create: Create,
}

impl Fork {
    pub fn new(limits: &Limits, namespace: &Name, request: ForkStream) -> Result<Fork> {
        let ForkStream { source, source_id, stream, before, settings, entries } = request;
        limits.check_stream(&source)?;
        // What a `superseded` record in a job's stream reaches depends on that stream's name.
        if source.is_reserved() {
            return Err(Error::invalid(format!(
                "{source} is a job's stream, which can be linked but not forked"
            )));
        }
        let create = Create::new(limits, namespace, CreateStream { stream, settings, entries })?;
        Ok(Fork { source: Address::new(namespace, source), source_id, before, create })
    }

    pub fn bytes(&self) -> usize {
        self.create.bytes()
    }

    pub fn apply(mut self, transaction: &mut Transaction) -> Result<Created> {
        let source = transaction.head(&self.source)?;
        if let Some(existing) = transaction.head(&self.create.address)? {
            return self.confirm(&existing, source.as_ref());
        }
        let source = self.source.expect(source, self.source_id)?;
        let before = self.check(&source)?;
        let parts = transaction.view().stored_parts(&source, source.floor..before)?;
        let parts = parts.into_iter().filter(|(_, offsets)| !offsets.is_empty());
        let ancestors: Vec<_> =
            parts.map(|(stream_id, offsets)| Ancestor { stream_id, before: offsets.end }).collect();
        let what = "the number of streams that the fork's records come from";
        check_limit(what, ancestors.len(), "ancestors of a fork", MAX_FORK_ANCESTORS)?;

        let origin =
            ForkOrigin { stream: self.source.stream.clone(), stream_id: source.id, before };
        let head = Head {
            floor: source.floor,
            next: before,
            oldest: source.oldest,
            has_references: source.has_references,
            forked_from: Some(Arc::new(origin)),
            ..transaction.new_head(&self.create.address)
        };
        let shares = shares_of(&head, source.id, ancestors.last());
        let node = ForkNode::new(self.create.address.clone(), shares);
        let content_type = &mut self.create.settings.content_type;
        *content_type = content_type.take().or_else(|| source.settings()?.content_type.clone());
        let created = self.create.write(transaction, Some(head))?;

        transaction.insert(keys::ancestors(created.info.id), &ancestors)?;
        transaction.insert(keys::fork_node(created.info.id), &node)?;
        mark_as_forked(transaction, self.source)?;
        node.shares.iter().try_for_each(|share| give_share(transaction, share))?;
        Ok(created)
    }

    /// Gives the offset at which the fork's own records begin.
    fn check(&self, source: &Head) -> Result<Offset> {
        let (stream, floor) = (&self.source.stream, source.floor);
        if source.is_being_deleted {
            return Err(Error::new(
                ErrorKind::Deleted,
                format!("stream {stream} is being deleted"),
            ));
        }
        match self.before.unwrap_or(source.next) {
            before if before > source.next => Err(Error::invalid(format!(
                "stream {stream} ends at offset {}, before {before}",
                source.next
            ))),
            before if before < floor => Err(Error::new(
                ErrorKind::Trimmed { floor },
                format!(
                    "stream {stream} cannot be forked at offset {before}: its floor is {floor}"
                ),
            )),
            before => Ok(without_close(source, before)),
        }
    }

    /// Answers a repeat of the call that made `existing`, and refuses any other use of its name.
    ///
    /// Unlike a create, a fork does not take over the empty target of a link. A view that has that target
    /// open has gone past the stamps of the inherited records, so its followers would see two orders.
    fn confirm(&self, existing: &Head, source: Option<&Head>) -> Result<Created> {
        let stream = &self.create.address.stream;
        let source_id = self.source_id.or(source.map(|source| source.id));
        let before = self.before.map(|before| match source {
            Some(source) if before == source.next => without_close(source, before),
            _ => before,
        });
        let is_this_fork = |origin: &ForkOrigin| {
            origin.stream == self.source.stream
                && source_id.is_none_or(|id| id == origin.stream_id)
                && before.is_none_or(|before| before == origin.before)
        };
        let difference = match existing.forked_from.as_deref() {
            Some(origin) if is_this_fork(origin) => {
                return Ok(Created { info: existing.info(stream.clone()), existed: true });
            }
            Some(ForkOrigin { stream, before, .. }) => {
                format!("is another fork, made from {stream} at offset {before}")
            }
            None if existing.next == 0 && existing.links > 0 => {
                "is the target of a link: make a fork before linking it".into()
            }
            None => "is no fork".into(),
        };
        Err(Error::new(ErrorKind::Conflict, format!("stream {stream} exists, and {difference}")))
    }
}

/// A fork at an offset that its source inherited has its records from an earlier ancestor.
fn shares_of(fork: &Head, source: StreamId, last_ancestor: Option<&Ancestor>) -> Vec<Share> {
    let share = |owner, offsets| Share { owner, fork: fork.id, offsets };
    let owner = last_ancestor.map(|ancestor| ancestor.stream_id);
    let of_records = owner.map(|owner| share(owner, fork.floor..fork.next));
    let of_source = (owner != Some(source)).then(|| share(source, Share::NO_RECORDS));
    of_records.into_iter().chain(of_source).collect()
}

fn give_share(transaction: &mut Transaction, share: &Share) -> Result<()> {
    let key = keys::fork_node(share.owner);
    if let Some(owner) = transaction.get(&key)?.filter(|owner| !owner.is_widely_shared()) {
        transaction.put(key, &ForkNode { shares_given: owner.shares_given + 1, ..owner })?;
    }
    transaction.insert(keys::share(share), share)
}

fn without_close(source: &Head, before: Offset) -> Offset {
    before.min(source.next.saturating_sub(source.is_closed().into()))
}

/// The head is read again, since the fork's first batch may have linked the source.
fn mark_as_forked(transaction: &mut Transaction, address: Address) -> Result<()> {
    let Some(head) = transaction.head(&address)?.filter(|head| !head.is_forked) else {
        return Ok(());
    };
    if head.forked_from.is_none() {
        let node = ForkNode::new(address.clone(), Vec::new());
        transaction.insert(keys::fork_node(head.id), &node)?;
    }
    transaction.put_head(address, Head { is_forked: true, ..head });
    Ok(())
}

pub fn ancestry(view: View, address: &Address) -> Result<Ancestry> {
    let (head, deleted) = match view.head(address)? {
        Some(head) => (head, false),
        None => (address.expect(view.get(&keys::deleted_source(address))?, None)?, true),
    };
    let is_live_fork = head.forked_from.is_some() && !deleted;
    let ancestors = if is_live_fork { view.get(&keys::ancestors(head.id))? } else { None };
    let info = head.info(address.stream.clone());
    Ok(Ancestry { info, deleted, ancestors: ancestors.unwrap_or_default() })
}
