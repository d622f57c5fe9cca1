//! Named consumers: a saved position, and a pin on each stream that it has open.

use anabranch_types::{
    ConsumerInfo, ConsumerRef, Error, ErrorKind, FollowPosition, Name, Page, Result, StreamId,
    StreamRef,
};
use foldhash::HashSet;

use crate::schema::{Address, Consumer, Cursor, Digest, Head, Key, Pin, keys};
use crate::state::paging::{Paging, ROWS_PER_READ};
use crate::state::{Transaction, View};
use crate::views::UNBORN;

/// A place in a view, worked out from a position.
pub struct Location {
    /// The position for that place which replays the least.
    pub position: FollowPosition,
    pub root: Option<StreamId>,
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
        let Location { position, root, cursors } = &self.location;
        let root = self.root.expect(transaction.head(&self.root)?, *root)?;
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
        let consumer = Consumer {
            root: self.root.stream.clone(),
            name: self.name.clone(),
            position: position.to_string(),
            digest: self.digest,
            cursors,
            version: version.wrapping_add(1),
            saved: transaction.now.wall,
        };
        let unmarked = self.unmarked_heads(transaction, root, &consumer, before.as_ref())?;
        for (address, head) in unmarked {
            transaction.put_head(address, Head { has_consumers: true, ..head });
        }
        if let Some(before) = &before {
            before.unpin(transaction);
        }
        for cursor in &consumer.cursors {
            let pin = Pin {
                root: consumer.root.clone(),
                consumer: consumer.name.clone(),
                offset: cursor.next,
            };
            transaction.insert(consumer.pin_key(cursor.id), &pin)?;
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

    fn unpin(&self, transaction: &mut Transaction) {
        self.cursors.iter().for_each(|cursor| transaction.delete(self.pin_key(cursor.id)));
    }

    pub fn info(self, view: View, namespace: &Name) -> Result<ConsumerInfo> {
        let mut lag = 0u64;
        for cursor in self.cursors {
            let head = view
                .head(&Address::new(namespace, cursor.stream))?
                .filter(|head| head.id == cursor.id);
            lag = lag.saturating_add(head.map_or(0, |head| head.next.saturating_sub(cursor.next)));
        }
        let Consumer { root: stream, name, position, version, saved, .. } = self;
        Ok(ConsumerInfo {
            stream,
            name,
            position: position.as_str().into(),
            version,
            lag,
            saved,
            trimmed: false,
        })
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
    find(view, namespace, consumer)?.info(view, namespace)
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
    paging.page(consumers, |consumer| consumer.info(view, namespace))
}

pub fn delete(
    transaction: &mut Transaction,
    namespace: &Name,
    consumer: &ConsumerRef,
) -> Result<()> {
    find(transaction.view(), namespace, consumer)?.unpin(transaction);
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
        consumer.unpin(transaction);
        transaction.delete(key);
        left -= 1;
        if transaction.is_step_full() {
            break;
        }
    }
    Ok(left == 0 && consumers.len() < ROWS_PER_READ)
}
