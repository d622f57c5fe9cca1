//! Named consumers: a saved position, the view's state there, and a pin on each stream that it has open.

use anabranch_types::{
    ConsumerInfo, ConsumerRef, Error, ErrorKind, FollowPosition, Name, Page, Result, StreamId,
    StreamRef,
};
use foldhash::{HashMap, HashSet};

use super::unread;
use crate::schema::{
    Address, Bookmark, Checkpoint, Consumer, Cursor, Digest, Head, Key, Pin, UNBORN, keys,
};
use crate::state::paging::{Paging, ROWS_PER_READ};
use crate::state::{Transaction, View};

/// A place in a view, worked out from a position.
pub struct Location {
    pub position: FollowPosition,
    pub bookmark: Bookmark,
    /// A place before the view's first link needs none.
    pub checkpoint: Option<Checkpoint>,
    /// The streams that the view has open there.
    pub cursors: Vec<Cursor>,
}

/// A save whose position has been checked and worked out.
pub struct Save {
    pub root: Address,
    pub name: Name,
    pub location: Location,
    /// The digest of the position as the client wrote it.
    pub digest: Digest,
    /// The version that the save expects to replace.
    pub replaces: u64,
}

impl Save {
    fn key(&self) -> Key<Consumer> {
        keys::consumer(&self.root.namespace, &self.root.stream, &self.name)
    }

    /// On its own, a save has no producer identity to make its resend safe.
    pub fn apply_unless_repeated(&self, transaction: &mut Transaction) -> Result<()> {
        let is_this = |stored: Consumer| {
            stored.version.wrapping_sub(1) == self.replaces && stored.digest == self.digest
        };
        if transaction.get(&self.key())?.is_some_and(is_this) {
            return Ok(());
        }
        self.apply(transaction)
    }

    pub fn apply(&self, transaction: &mut Transaction) -> Result<()> {
        let Location { position, bookmark, checkpoint, cursors } = &self.location;
        let pinned = Some(bookmark.root).filter(|id| *id != UNBORN);
        let root = self.root.expect(transaction.head(&self.root)?, pinned)?;
        let before = transaction.get(&self.key())?;
        let version = before.as_ref().map_or(0, |consumer| consumer.version);
        if version != self.replaces {
            let Save { name, replaces, .. } = self;
            let message = format!(
                "consumer {name} is at version {version}, and the save expected {replaces}"
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        // The root may have come to exist since the position was made.
        let born = |id| if id == UNBORN { root.id } else { id };
        let mut cursors: Vec<_> =
            cursors.iter().map(|it| Cursor { id: born(it.id), ..it.clone() }).collect();
        // A consumer goes with its root, so that stays until the streams below it have been read.
        if !cursors.is_empty() && cursors.iter().all(|cursor| cursor.id != root.id) {
            cursors.push(Cursor { stream: self.root.stream.clone(), id: root.id, next: root.next });
        }
        let state_key =
            keys::view_checkpoint(root.id, bookmark.history, bookmark.tally.count).name(&self.name);
        let consumer = Consumer {
            root: self.root.stream.clone(),
            name: self.name.clone(),
            position: position.to_string(),
            digest: self.digest,
            cursors,
            version: version.wrapping_add(1),
            saved: transaction.now.wall,
            checkpoint: checkpoint.as_ref().map(|_| state_key.clone().into_bytes()),
            max_depth: Some(bookmark.limits.max_depth),
        };
        let unmarked = self.unmarked_heads(transaction, root, &consumer, before.as_ref())?;
        for (address, head) in unmarked {
            transaction.put_head(address, Head { has_consumers: true, ..head });
        }
        consumer.move_pins(transaction, before.as_ref())?;
        if let Some(old_state) = before.and_then(|before| before.checkpoint) {
            transaction.delete(old_state);
        }
        if let Some(checkpoint) = checkpoint {
            transaction.put(state_key, checkpoint)?;
        }
        transaction.put(self.key(), &consumer)
    }

    /// The heads that do not say yet that a consumer follows their stream or has it open.
    fn unmarked_heads(
        &self,
        transaction: &Transaction,
        root: Head,
        consumer: &Consumer,
        before: Option<&Consumer>,
    ) -> Result<Vec<(Address, Head)>> {
        let marked = before.iter().flat_map(|before| &before.cursors).map(|cursor| cursor.id);
        let marked: HashSet<_> = marked.chain([root.id]).collect();
        let opened = consumer.cursors.iter().filter(|cursor| !marked.contains(&cursor.id));
        let opened = opened.map(|cursor| Address::new(&self.root.namespace, cursor.stream.clone()));
        transaction.prefetch_heads(opened.clone());
        let mut heads = vec![(self.root.clone(), root)];
        for address in opened {
            heads.extend(transaction.head(&address)?.map(|head| (address, head)));
        }
        heads.retain(|(_, head)| !head.has_consumers);
        Ok(heads)
    }
}

impl Consumer {
    fn pin_key(&self, stream: StreamId) -> Key<Pin> {
        keys::pins(stream).name(self.root.as_str()).name(&self.name)
    }

    /// Writes only the pins that have changed, since a wide view has thousands that have not.
    fn move_pins(&self, transaction: &mut Transaction, before: Option<&Consumer>) -> Result<()> {
        let old = before.iter().flat_map(|before| &before.cursors);
        let mut pinned: HashMap<_, _> =
            old.clone().map(|cursor| (cursor.id, cursor.next)).collect();
        for Cursor { id, next, .. } in &self.cursors {
            if pinned.remove(id) != Some(*next) {
                let pin =
                    Pin { root: self.root.clone(), consumer: self.name.clone(), offset: *next };
                transaction.put(self.pin_key(*id), &pin)?;
            }
        }
        let closed = old.filter(|cursor| pinned.contains_key(&cursor.id));
        closed.for_each(|cursor| transaction.delete(self.pin_key(cursor.id)));
        Ok(())
    }

    /// Deletes the rows that go with the consumer's own.
    fn let_go(&self, transaction: &mut Transaction) {
        self.cursors.iter().for_each(|cursor| transaction.delete(self.pin_key(cursor.id)));
        self.checkpoint.iter().for_each(|state| transaction.delete(state));
    }

    /// Also gives how many streams it took to count the lag.
    pub fn info(self, view: View, namespace: &Name) -> Result<(usize, ConsumerInfo)> {
        let unread::Lag { records, streams } = unread::lag(view, namespace, &self)?;
        let Consumer { root: stream, name, position, version, saved, .. } = self;
        let (position, lag, trimmed) =
            (position.as_str().into(), records.unwrap_or(0), records.is_none());
        Ok((
            streams,
            ConsumerInfo { stream, name, position, version, lag, saved, trimmed, scope: None },
        ))
    }
}

fn find(
    view: View,
    namespace: &Name,
    ConsumerRef { stream, name }: &ConsumerRef,
) -> Result<Consumer> {
    let consumer = view.get(&keys::consumer(namespace, stream, name))?;
    consumer.ok_or_else(|| Error::not_found(format!("stream {stream} has no consumer {name}")))
}

pub fn get(view: View, namespace: &Name, consumer: &ConsumerRef) -> Result<ConsumerInfo> {
    Ok(find(view, namespace, consumer)?.info(view, namespace)?.1)
}

pub fn list(
    view: View,
    namespace: &Name,
    stream: Option<&StreamRef>,
    paging: &Paging,
) -> Result<Page<ConsumerInfo>> {
    let prefix = stream
        .into_iter()
        .fold(keys::consumers(namespace), |key, stream| key.name(stream.as_str()));
    let consumers = view.scan(prefix.all().after(&paging.after), paging.limit)?;
    paging.page(consumers, |consumer| Ok(consumer.info(view, namespace)?.1))
}

pub fn delete(
    transaction: &mut Transaction,
    namespace: &Name,
    consumer: &ConsumerRef,
) -> Result<()> {
    find(transaction.view(), namespace, consumer)?.let_go(transaction);
    transaction.delete(keys::consumer(namespace, &consumer.stream, &consumer.name));
    Ok(())
}

/// A stream's consumers go with it, so that one of the same name starts with none. This deletes as
/// many as the step has room for, and gives true once none is left.
pub fn delete_some(transaction: &mut Transaction, root: &Address) -> Result<bool> {
    let consumers = keys::consumers(&root.namespace).name(root.stream.as_str());
    let consumers = transaction.view().scan(consumers.all(), ROWS_PER_READ)?;
    let mut left = consumers.len();
    for (key, consumer) in &consumers {
        consumer.let_go(transaction);
        transaction.delete(key);
        left -= 1;
        if transaction.is_step_full() {
            break;
        }
    }
    Ok(left == 0 && consumers.len() < ROWS_PER_READ)
}
