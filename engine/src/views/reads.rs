//! One query that reads ahead in several streams.

use anabranch_types::{Body, Error, ErrorKind, Offset, Result, StreamId, StreamInfo};

use super::ahead::{Ahead, Loss, Then};
use super::{checkpoints, links};
use crate::clock::Stamp;
use crate::log::read::{close_record, fetch};
use crate::schema::{Address, Head, UNBORN};
use crate::state::{View, unless_damaged};

/// A root keeps this much of a read, however small its share. It has most of a wide view's links, and
/// the streams of all links at hand are read together.
const ROOT_BYTES: usize = 64 << 10;

pub struct Reads {
    pub(super) root: StreamId,
    pub(super) wanted: Vec<Wanted>,
    /// About how much to read of each stream.
    pub(super) bytes: usize,
    /// A stream gives whole chunks, and no more than this of them is kept.
    pub(super) most_bytes: usize,
}

#[derive(Clone)]
pub(super) struct Wanted {
    pub address: Address,
    pub id: StreamId,
    pub from: Offset,
    /// Its first record is kept however large that is.
    pub takes_large: bool,
    /// The stream was not being watched, which is what otherwise keeps it from expiring.
    pub is_unwatched: bool,
    /// The merge has yet to come to the stream's link.
    pub is_upcoming: bool,
}

pub struct Found(pub(super) Vec<(Wanted, Option<Head>, Ahead)>);

impl Reads {
    /// Only a passing failure is an error.
    pub fn run(&self, view: View) -> Result<Found> {
        let heads = match view.heads(self.wanted.iter().map(|wanted| &wanted.address)) {
            // Each stream then meets the damage, or not, in a read of its own.
            Err(error) if !error.is_retryable() => vec![None; self.wanted.len()],
            heads => heads?,
        };
        let read = |(wanted, head): (&Wanted, Option<Head>)| {
            let then = match self.read(view, wanted, head) {
                Ok((head, ahead)) => return Ok((wanted.clone(), Some(head), ahead)),
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) if *error.kind() == ErrorKind::NotFound => Then::Nothing,
                Err(error) => Then::Lost(Box::new(self.loss(view, wanted, error)?)),
            };
            Ok((wanted.clone(), None, Ahead::new(Vec::new(), then)))
        };
        self.wanted.iter().zip(heads).map(read).collect::<Result<_>>().map(Found)
    }

    fn read(&self, view: View, wanted: &Wanted, head: Option<Head>) -> Result<(Head, Ahead)> {
        let Wanted { ref address, id, from, .. } = *wanted;
        let head = head.filter(|head| head.id == id && head.floor <= from);
        let read = head.map(|head| (view.records_of(&head, from..head.next, self.bytes), head));
        let (head, records) = match read {
            Some((Ok(records), head)) => (head, records),
            Some((Err(error), _)) if error.is_retryable() => return Err(error),
            // This finds out whether the stream is new, trimmed, deleted or damaged.
            _ => {
                let pinned = (id != UNBORN).then_some(id);
                fetch(view, address, pinned, Some(from), (usize::MAX, self.bytes))?
            }
        };
        let close = if records.is_empty() { close_record(view, &head)? } else { None };
        let then = match close.as_ref().and_then(|close| Some((close.stamp, close.structure()?))) {
            Some((stamp, Body::Close(outcome))) => Then::Closed(stamp, outcome.clone()),
            _ if from.saturating_add(records.len() as u64) >= head.next => Then::Nothing,
            _ => Then::Unread(Stamp::default()),
        };
        let mut ahead = Ahead::new(records, then);
        let least_bytes = if id == self.root { ROOT_BYTES } else { 0 };
        ahead.cut(self.most_bytes.max(least_bytes), wanted.takes_large);
        Ok((head, ahead))
    }

    fn loss(&self, view: View, wanted: &Wanted, error: Error) -> Result<Loss> {
        let kept_links = match *error.kind() {
            ErrorKind::Trimmed { floor } => {
                links::kept_with_deleted(view, wanted.id, wanted.from..floor)
            }
            _ => Ok(Vec::new()),
        };
        // This is read after the loss, so it counts the removal that caused it.
        let namespace = &wanted.address.namespace;
        let generation = checkpoints::generation_of_loss(view, namespace, self.root, wanted.id)?;
        Ok(Loss { error, generation, kept_links: unless_damaged(kept_links)? })
    }
}

impl Found {
    /// Each stream that was read, and the offset from which.
    pub fn starts(&self) -> impl Iterator<Item = (StreamId, Offset)> {
        self.0.iter().map(|(wanted, ..)| (wanted.id, wanted.from))
    }

    /// The streams that were read and can expire, which reading puts off.
    pub fn expiring(&self) -> Vec<StreamInfo> {
        let info = |(wanted, head, _): &(Wanted, Option<Head>, Ahead)| {
            let head =
                head.as_ref().filter(|head| wanted.is_unwatched && head.expires().is_some())?;
            Some(head.info(wanted.address.stream.clone()))
        };
        self.0.iter().filter_map(info).collect()
    }
}
