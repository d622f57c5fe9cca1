//! One query that reads ahead for several segments.

use anabranch_types::{Body, ErrorKind, Name, Offset, Record, Result, StreamId};

use super::ahead::{Ahead, Then};
use super::segment::{Segment, UNBORN};
use crate::state::{Address, Logged, View};
use crate::streams::read::{close_record, fetch};

/// Which stream a read was for, and where in it.
type Place = (StreamId, Offset);

pub struct Reads {
    wanted: Vec<(Address, Place)>,
    bytes: usize,
}

pub struct Found(Vec<(Place, (StreamId, Ahead))>);

fn unread(segment: &Segment) -> Place {
    (segment.id, segment.next + segment.ahead.records.len() as u64)
}

impl Reads {
    /// For about `bytes` from each.
    pub fn new<'a>(
        namespace: &Name,
        segments: impl Iterator<Item = &'a Segment>,
        bytes: usize,
    ) -> Reads {
        let address = |segment: &Segment| Address::new(namespace, segment.place.stream.clone());
        Reads {
            wanted: segments.map(|segment| (address(segment), unread(segment))).collect(),
            bytes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.wanted.is_empty()
    }

    pub fn run(&self, view: View) -> Result<Found> {
        let read = |(address, place @ (id, from)): &(Address, Place)| {
            Ok((*place, read(view, address, *id, *from, self.bytes)?))
        };
        self.wanted.iter().map(read).collect::<Result<_>>().map(Found)
    }
}

impl Found {
    pub fn apply(self, segments: &mut [Segment]) {
        for (place, (id, ahead)) in self.0 {
            if let Some(segment) = segments.iter_mut().find(|segment| unread(segment) == place) {
                segment.id = id;
                segment.ahead.extend(ahead);
            }
        }
    }

    /// For a read that the follower did not wait for. Its records stand, but a stream may have
    /// grown since, and the follower has already taken the news of that.
    pub fn apply_late(mut self, segments: &mut [Segment]) {
        self.0.iter_mut().for_each(|(_, (_, ahead))| ahead.then = Then::Unknown);
        self.apply(segments);
    }
}

/// Gives the stream's id too, which a root has only once it exists. Only a passing failure is an error.
fn read(
    view: View,
    address: &Address,
    id: StreamId,
    from: Offset,
    bytes: usize,
) -> Result<(StreamId, Ahead)> {
    let then = match try_read(view, address, (id != UNBORN).then_some(id), from, bytes) {
        Err(error) if *error.kind() == ErrorKind::NotFound => Then::Nothing,
        Err(error) if !error.is_retryable() => Then::Gone(error),
        found => return found,
    };
    Ok((id, Ahead { then, ..Ahead::default() }))
}

fn try_read(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    from: Offset,
    bytes: usize,
) -> Result<(StreamId, Ahead)> {
    let (head, records) = fetch(view, address, pinned, Some(from), (usize::MAX, bytes))?;
    let close = if records.is_empty() { close_record(view, &head)? } else { None };
    let then = match close {
        Some(Logged { stamp, record: Record { body: Body::Close(outcome), .. }, .. }) => {
            Then::Closed(stamp, outcome)
        }
        _ if from + records.len() as u64 >= head.next => Then::Nothing,
        _ => Then::Unknown,
    };
    Ok((head.id, Ahead { records: records.into(), then }))
}
