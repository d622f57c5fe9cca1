//! One query that reads ahead for several segments.

use anabranch_types::{Body, ErrorKind, Name, Offset, Result, StreamId, StreamInfo};

use super::ahead::{Ahead, Then};
use super::segment::{Segment, UNBORN};
use crate::log::read::{close_record, fetch};
use crate::schema::{Address, Head};
use crate::state::View;

/// Which stream a read was for, and where in it.
type ReadFrom = (StreamId, Offset);

pub struct Reads {
    wanted: Vec<(Address, ReadFrom)>,
    bytes: usize,
}

pub struct Found(Vec<(ReadFrom, Option<Head>, Ahead)>);

fn unread(segment: &Segment) -> ReadFrom {
    (segment.id, segment.next + segment.ahead.records.len() as u64)
}

impl Reads {
    /// Plans to read about `bytes` for each segment.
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
        let read = |(address, place): &(Address, ReadFrom)| {
            read(view, address, *place, self.bytes).map(|(head, ahead)| (*place, head, ahead))
        };
        self.wanted.iter().map(read).collect::<Result<_>>().map(Found)
    }
}

impl Found {
    /// Gives the streams whose expiry is still to be put off.
    pub fn apply(self, segments: &mut [Segment]) -> Vec<StreamInfo> {
        let mut expiring = Vec::new();
        for (place, head, ahead) in self.0 {
            let Some(segment) = segments.iter_mut().find(|segment| unread(segment) == place) else {
                continue;
            };
            segment.ahead.extend(ahead);
            let Some(head) = head else { continue };
            // A root has its id only once it exists.
            segment.id = head.id;
            if head.expires().is_some() && !std::mem::replace(&mut segment.renewed, true) {
                expiring.push(head.info(segment.place.stream.clone()));
            }
        }
        expiring
    }

    /// Applies a read that the follower did not wait for. Its records stand, but a stream may have
    /// grown since, and the follower has already taken the news of that.
    pub fn apply_late(mut self, segments: &mut [Segment]) -> Vec<StreamInfo> {
        self.0.iter_mut().for_each(|(_, _, ahead)| ahead.then = Then::Unknown);
        self.apply(segments)
    }
}

/// Gives the stream's head too, if it could be read. Only a passing failure is an error.
fn read(
    view: View,
    address: &Address,
    (id, from): ReadFrom,
    bytes: usize,
) -> Result<(Option<Head>, Ahead)> {
    let then = match try_read(view, address, (id != UNBORN).then_some(id), from, bytes) {
        Err(error) if *error.kind() == ErrorKind::NotFound => Then::Nothing,
        Err(error) if !error.is_retryable() => Then::Gone(error),
        found => return found.map(|(head, ahead)| (Some(head), ahead)),
    };
    Ok((None, Ahead { then, ..Ahead::default() }))
}

fn try_read(
    view: View,
    address: &Address,
    pinned: Option<StreamId>,
    from: Offset,
    bytes: usize,
) -> Result<(Head, Ahead)> {
    let (head, records) = fetch(view, address, pinned, Some(from), (usize::MAX, bytes))?;
    let close = if records.is_empty() { close_record(view, &head)? } else { None };
    let then = match close.as_ref().and_then(|close| Some((close.stamp, close.structure()?))) {
        Some((stamp, Body::Close(outcome))) => Then::Closed(stamp, outcome.clone()),
        _ if from + records.len() as u64 >= head.next => Then::Nothing,
        _ => Then::Unknown,
    };
    Ok((head, Ahead { records: records.into(), then }))
}
