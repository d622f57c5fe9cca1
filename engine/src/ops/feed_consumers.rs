//! The consumers of a namespace's feed. Each is a point in the commit order and a scope, so it holds
//! back any number of streams with one row.

use anabranch_types::{
    ConsumerInfo, Error, ErrorKind, FeedScope, FollowPosition, Name, Offset, Page, Result,
    StreamRef,
};

use crate::feed::removals::stamp_of;
use crate::feed::{count_ahead, covers};
use crate::schema::{Address, Digest, FeedConsumer, FeedPoint, Head, Key, keys};
use crate::state::paging::Paging;
use crate::state::{Transaction, View};

/// Every trim and delete reads all of a namespace's.
const MAX_CONSUMERS: usize = 256;
/// A lag is counted in no more chunks than this, so that a listing takes a bounded time.
pub const LAG_CHUNKS: usize = 250_000;

/// A save whose position has been checked.
pub struct FeedSave {
    pub namespace: Name,
    pub name: Name,
    pub scope: FeedScope,
    pub point: FeedPoint,
    pub position: FollowPosition,
    /// The digest of the position as the client wrote it.
    pub digest: Digest,
    /// The version that the save expects to replace.
    pub replaces: u64,
}

impl FeedSave {
    fn key(&self) -> Key<FeedConsumer> {
        keys::feed_consumers(&self.namespace).name(&self.name)
    }

    /// On its own, a save has no producer identity to make its resend safe.
    pub fn apply_unless_repeated(&self, transaction: &mut Transaction) -> Result<()> {
        let is_this = |stored: FeedConsumer| {
            stored.version.wrapping_sub(1) == self.replaces
                && stored.digest == self.digest
                && stored.scope == self.scope.clone().or_names_of(&stored.scope)
        };
        if transaction.get(&self.key())?.is_some_and(is_this) {
            return Ok(());
        }
        self.apply(transaction)
    }

    pub fn apply(&self, transaction: &mut Transaction) -> Result<()> {
        let FeedSave { name, replaces, .. } = self;
        let before = transaction.get(&self.key())?;
        let mut scope = self.scope.clone();
        if let Some(before) = &before {
            before.scope.check_within(scope.within.as_ref(), name)?;
            scope = scope.or_names_of(&before.scope);
        } else {
            check_room(transaction.view(), &self.namespace)?;
        }
        let version = before.map_or(0, |consumer| consumer.version);
        if version != *replaces {
            let message = format!(
                "consumer {name} is at version {version}, and the save expected {replaces}"
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        let consumer = FeedConsumer {
            name: name.clone(),
            scope,
            point: self.point,
            position: self.position.to_string(),
            digest: self.digest,
            version: version.wrapping_add(1),
            saved: transaction.now.wall,
        };
        transaction.put(self.key(), &consumer)
    }
}

fn check_room(view: View, namespace: &Name) -> Result<()> {
    if view.scan(keys::feed_consumers(namespace).all(), MAX_CONSUMERS)?.len() < MAX_CONSUMERS {
        return Ok(());
    }
    let message =
        format!("the feed has {MAX_CONSUMERS} consumers, which is the limit: delete one first");
    Err(Error::new(ErrorKind::TooLarge, message))
}

impl FeedConsumer {
    /// The lag is counted in the first `most_chunks` that lie ahead.
    pub fn info(self, view: View, namespace: &Name, most_chunks: usize) -> Result<ConsumerInfo> {
        let FeedConsumer { name, scope, point, position, version, saved, .. } = self;
        let lag = count_ahead(view, namespace, &scope, point, most_chunks)?;
        let (stream, position, scope) = (StreamRef::FEED, position.as_str().into(), Some(scope));
        Ok(ConsumerInfo { stream, name, position, version, lag, saved, trimmed: false, scope })
    }
}

fn find(view: View, namespace: &Name, name: &Name) -> Result<FeedConsumer> {
    let consumer = view.get(&keys::feed_consumers(namespace).name(name))?;
    consumer.ok_or_else(|| Error::not_found(format!("the feed has no consumer {name}")))
}

pub fn get(view: View, namespace: &Name, name: &Name) -> Result<ConsumerInfo> {
    find(view, namespace, name)?.info(view, namespace, LAG_CHUNKS)
}

pub fn list(view: View, namespace: &Name, paging: &Paging) -> Result<Page<ConsumerInfo>> {
    let rest = keys::feed_consumers(namespace).all().after(&paging.after);
    paging.page(view.scan(rest, paging.limit)?, |it| it.info(view, namespace, LAG_CHUNKS))
}

pub fn delete(transaction: &mut Transaction, namespace: &Name, name: &Name) -> Result<()> {
    find(transaction.view(), namespace, name)?;
    transaction.delete(keys::feed_consumers(namespace).name(name));
    Ok(())
}

/// The first of a stream's records that a consumer has yet to read, and that consumer's name.
pub fn first_unread(view: View, address: &Address, head: &Head) -> Result<Option<(Offset, Name)>> {
    if head.own_floor() >= head.next {
        return Ok(None);
    }
    let consumers = view.scan(keys::feed_consumers(&address.namespace).all(), MAX_CONSUMERS)?;
    let mut first: Option<(Offset, Name)> = None;
    for (_, FeedConsumer { name, scope, point, .. }) in consumers {
        let end = first.as_ref().map_or(head.next, |(offset, _)| *offset);
        if end > head.own_floor() && covers(view, &address.namespace, &scope, &address.stream)? {
            let offset = first_ahead(view, head, point, end)?;
            first = (offset < end).then_some((offset, name)).or(first);
        }
    }
    Ok(first)
}

/// The first offset below `end` that lies ahead of a point, or else `end`. A damaged record counts
/// as unread.
fn first_ahead(view: View, head: &Head, point: FeedPoint, end: Offset) -> Result<Offset> {
    let is_passed = |offset| {
        stamp_of(view, head, offset).map(|it| it.is_some_and(|it| point.has_passed(it, offset)))
    };
    if is_passed(end - 1)? {
        return Ok(end);
    }
    // A stream that is held has mostly been trimmed up to the consumer already.
    if !is_passed(head.own_floor())? {
        return Ok(head.own_floor());
    }
    let (mut low, mut high) = (head.own_floor() + 1, end - 1);
    while low < high {
        let middle = low.midpoint(high);
        if is_passed(middle)? { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}
