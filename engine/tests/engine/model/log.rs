//! The streams of a namespace, and what appends, trims and deletes do to them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anabranch_types::*;

/// The engine's running time.
pub type Stamp = Duration;
/// An index into a log's streams. A name that is used again after a delete gets a new one.
pub(super) type Id = usize;

/// All streams of a namespace. It remembers the records that a trim or a delete has dropped.
#[derive(Clone, Default)]
pub struct Log {
    pub(super) streams: Vec<Stream>,
    pub(super) ids: BTreeMap<StreamRef, Id>,
}

#[derive(Clone)]
pub struct Stream {
    pub name: StreamRef,
    pub floor: Offset,
    pub(super) records: Vec<Stored>,
    pub(super) is_deleted: bool,
    /// The offsets below the floor whose links outlived their records.
    pub(super) kept: Vec<Offset>,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub(super) stamp: Stamp,
    pub(super) body: Body,
    pub(super) link: Option<(Id, StreamLink)>,
}

impl Stream {
    pub fn next(&self) -> Offset {
        self.records.len() as Offset
    }

    pub fn is_closed(&self) -> bool {
        self.close().is_some()
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.records.iter().map(|record| &record.body)
    }

    pub(super) fn close(&self) -> Option<(Stamp, &Outcome)> {
        let last = self.records.last()?;
        if let Body::Close(outcome) = &last.body { Some((last.stamp, outcome)) } else { None }
    }

    pub(super) fn target_at(&self, offset: Offset) -> Option<Id> {
        self.records[offset as usize].link.as_ref().map(|(target, _)| *target)
    }

    /// The offsets whose links can still be followed.
    fn retained(&self) -> impl Iterator<Item = Offset> {
        self.kept.iter().copied().chain(self.floor..self.next())
    }
}

impl Log {
    pub fn get(&self, name: &StreamRef) -> Option<&Stream> {
        self.ids.get(name).map(|id| &self.streams[*id])
    }

    pub fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.ids.values().map(|id| &self.streams[*id])
    }

    /// Adds a batch that has no jobs.
    pub fn append(&mut self, to: &StreamRef, stamp: Stamp, entries: &[Entry]) {
        for entry in entries.iter().cloned() {
            let body = match entry {
                Entry::Data(data) => Body::Data(data),
                Entry::Open(link) => Body::Open(link),
                Entry::Join(join) => Body::Join(join),
                Entry::Close(outcome) => Body::Close(outcome),
                Entry::Job(_) => panic!("only the engine can give a job its id"),
            };
            self.push(to, stamp, body);
        }
    }

    /// Adds one record. A link creates its target, and by default starts at the target's floor.
    pub fn push(&mut self, to: &StreamRef, stamp: Stamp, mut body: Body) {
        let id = self.find_or_create(to);
        let link = match &mut body {
            Body::Open(link) => {
                link.from = link.from.or(Some(self.get(&link.stream).map_or(0, |it| it.floor)));
                Some(link.clone())
            }
            Body::Job(job) => job.link.clone().map(|name| StreamLink {
                patience: Some(Duration::ZERO),
                ..StreamLink::new(name, StreamRef::of_job(job.id))
            }),
            _ => None,
        };
        let link = link.map(|link| (self.find_or_create(&link.stream), link));
        self.streams[id].records.push(Stored { stamp, body, link });
    }

    /// A trim keeps a stream's newest link to each other stream that is live.
    pub fn trim(&mut self, name: &StreamRef, floor: Offset) {
        let id = self.ids[name];
        let stream = &self.streams[id];
        if floor <= stream.floor {
            return;
        }
        let newest: BTreeMap<_, _> =
            stream.retained().filter_map(|at| Some((stream.target_at(at)?, at))).collect();
        let is_kept =
            |(target, at): &(Id, Offset)| *at < floor && *target != id && self.is_live(*target);
        let mut kept: Vec<_> = newest.into_iter().filter(is_kept).map(|(_, at)| at).collect();
        kept.sort_unstable();
        (self.streams[id].floor, self.streams[id].kept) = (floor, kept);
    }

    pub fn delete(&mut self, name: &StreamRef) {
        let id = self.ids.remove(name).unwrap();
        self.streams[id].is_deleted = true;
    }

    /// Whether a stream is open, or its links lead to one that is.
    fn is_live(&self, id: Id) -> bool {
        let (mut seen, mut to_visit) = (BTreeSet::new(), vec![id]);
        while let Some(id) = to_visit.pop() {
            let stream = &self.streams[id];
            if !stream.is_deleted && seen.insert(id) {
                if !stream.is_closed() {
                    return true;
                }
                to_visit.extend(stream.retained().filter_map(|at| stream.target_at(at)));
            }
        }
        false
    }

    fn find_or_create(&mut self, name: &StreamRef) -> Id {
        *self.ids.entry(name.clone()).or_insert_with(|| {
            let (floor, records, is_deleted, kept) = Default::default();
            self.streams.push(Stream { name: name.clone(), floor, records, is_deleted, kept });
            self.streams.len() - 1
        })
    }
}
