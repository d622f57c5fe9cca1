//! Named consumers: a saved position, and a pin on each stream that it has open.

use anabranch_types::{
    ConsumerInfo, ConsumerRef, Error, ErrorKind, Name, Offset, Page, Result, SaveConsumer,
    StreamId, StreamRef, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::follow::{self, Cursor, Location};
use crate::paging::Paging;
use crate::state::keys::{self, Key};
use crate::state::{Address, Digest, Transaction, View};

#[derive(Serialize, Deserialize)]
pub struct Consumer {
    root: StreamRef,
    name: Name,
    position: String,
    /// Of the position as the client wrote it, to know a repeated save.
    digest: Digest,
    cursors: Vec<Cursor>,
    version: u64,
    saved: Timestamp,
}

/// Keeps a stream from being trimmed past a consumer.
#[derive(Serialize, Deserialize)]
pub struct Pin {
    pub root: StreamRef,
    pub consumer: Name,
    pub offset: Offset,
}

/// A save whose position has been checked and worked out.
pub struct Save {
    root: Address,
    name: Name,
    location: Location,
    digest: Digest,
    replaces: u64,
}

impl Save {
    pub async fn prepare(engine: &Engine, namespace: &Name, request: SaveConsumer) -> Result<Save> {
        engine.limits().check_name(&request.name)?;
        let root = Address::new(namespace, request.stream);
        let digest = Digest::of(request.position.to_string().as_bytes());
        let location = follow::locate(engine, &root, &request.position).await?;
        Ok(Save { root, name: request.name, location, digest, replaces: request.version })
    }

    fn key(&self) -> Key<Consumer> {
        keys::consumer(&self.root.namespace, &self.root.stream, &self.name)
    }

    /// On its own, a save has no producer identity to make its resend safe.
    pub fn apply_unless_repeated(&self, transaction: &mut Transaction) -> Result<()> {
        let is_this =
            |stored: Consumer| stored.version - 1 == self.replaces && stored.digest == self.digest;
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
        let mut cursors: Vec<_> = cursors.iter().map(|it| it.clone().or_in(root.id)).collect();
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
            version: version + 1,
            saved: transaction.wall,
        };
        before.iter().for_each(|before| before.unpin(transaction));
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
}

impl Consumer {
    fn pin_key(&self, stream: StreamId) -> Key<Pin> {
        keys::pins(stream).name(self.root.as_str()).name(&self.name)
    }

    fn unpin(&self, transaction: &mut Transaction) {
        self.cursors.iter().for_each(|cursor| transaction.delete(self.pin_key(cursor.id)));
    }

    pub fn open_streams(&self) -> usize {
        self.cursors.len()
    }

    pub fn info(self, view: View, namespace: &Name) -> Result<ConsumerInfo> {
        let mut lag = 0;
        for cursor in self.cursors {
            let head = view
                .head(&Address::new(namespace, cursor.stream))?
                .filter(|head| head.id == cursor.id);
            lag += head.map_or(0, |head| head.next.saturating_sub(cursor.next));
        }
        let Consumer { root: stream, name, position, version, saved, .. } = self;
        Ok(ConsumerInfo { stream, name, position: position.as_str().into(), version, lag, saved })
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

/// A stream's consumers go with it, so that one of the same name starts with none.
pub fn delete_all(transaction: &mut Transaction, root: &Address) -> Result<()> {
    let consumers = keys::consumers(&root.namespace).name(root.stream.as_str());
    for (key, consumer) in transaction.view().scan(consumers.all(), usize::MAX)? {
        consumer.unpin(transaction);
        transaction.delete(key);
    }
    Ok(())
}
