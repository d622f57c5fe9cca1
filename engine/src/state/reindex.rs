//! Builds the feed's index of a whole store from its chunks, for a migration or a repair.
//!
//! Chunks lie in the order of their streams and are needed in that of their stamps. So this is a
//! merge sort, whose runs wait in the store, and its memory does not grow with the store. If it is
//! stopped, it starts over.

use std::collections::BTreeMap;

use anabranch_types::{Name, Offset, Result, StreamId, Timestamp};
use bytes::Bytes;

use super::bulk::{SCAN_BUDGET, for_each_page, write};
use crate::clock::Stamp;
use crate::schema::chunk::Frames;
use crate::schema::{
    Address, CHUNKS_PER_ROW, Head, IndexWriter, IndexedChunk, codec, keys, kinds, successor,
};
use crate::store::{Rows, Space, Store};

/// How many heads, and how many chunks, are sorted in memory at a time.
const SORTED_AT_ONCE: usize = 100_000;

/// The store must have no journal to replay. Damaged rows are left out.
pub fn rebuild_feed_index(store: &dyn Store) -> Result<()> {
    rebuild(store, SORTED_AT_ONCE)
}

fn rebuild(store: &dyn Store, at_once: usize) -> Result<()> {
    for outdated in [keys::feed_index_runs().all().range, keys::all_feed_indexes().all().range] {
        for_each_page(store, outdated, |rows| {
            write(store, rows.into_iter().map(|(key, _)| (key, None)).collect())
        })?;
    }
    let mut runs = Runs { store, at_once, streams: Vec::new(), chunks: Vec::new(), rows_made: 0 };
    for heads in keys::all_heads() {
        for_each_page(store, heads.all().range, |rows| runs.add_heads(rows))?;
    }
    runs.read_chunks()?;
    runs.end_run()?;
    merge_runs(store)
}

/// Describes the chunks of all streams, in sorted runs.
struct Runs<'a> {
    store: &'a dyn Store,
    at_once: usize,
    /// The id and the floor of each stream whose chunks are still to be read.
    streams: Vec<(u64, Offset, Address)>,
    chunks: Vec<(Name, Timestamp, IndexedChunk)>,
    rows_made: u64,
}

impl Runs<'_> {
    fn add_heads(&mut self, rows: Rows) -> Result<()> {
        self.streams.extend(rows.iter().filter_map(|(key, stored)| {
            let head = codec::open(key, stored).ok().filter(|it: &Head| it.floor < it.next)?;
            Some((head.id.0, head.floor, keys::address_of_head(key)?))
        }));
        if self.streams.len() >= self.at_once { self.read_chunks() } else { Ok(()) }
    }

    /// One scan serves all the streams that lie close together, and the gaps are skipped.
    fn read_chunks(&mut self) -> Result<()> {
        let mut streams = std::mem::take(&mut self.streams);
        streams.sort_unstable_by_key(|(id, ..)| *id);
        let (mut streams, mut from) = (&streams[..], Bytes::new());
        let chunks_of = |id| keys::chunks(StreamId(id)).all().range;
        while let Some(((first, ..), (last, ..))) = streams.first().zip(streams.last()) {
            let range = from.max(chunks_of(*first).start)..chunks_of(*last).end;
            let rows = self.store.scan(Space::Packed, &range, SCAN_BUDGET)?;
            let Some((last_key, _)) = rows.last() else { break };
            from = successor(last_key);
            for (key, stored) in &rows {
                let id = keys::first_number(key);
                streams = &streams[streams.partition_point(|(passed, ..)| *passed < id)..];
                if let Some((_, floor, address)) = streams.first().filter(|it| it.0 == id)
                    && kinds::is_chunk(key)
                    && keys::last_number(key) >= *floor
                    && let Some((time, chunk)) = describe(address, key, stored)
                {
                    self.chunks.push((address.namespace.clone(), time, chunk));
                }
            }
            if self.chunks.len() >= self.at_once {
                self.end_run()?;
            }
        }
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        let mut chunks = std::mem::take(&mut self.chunks);
        chunks.sort_by(|a, b| (&a.0, a.2.order()).cmp(&(&b.0, b.2.order())));
        let namespaces = chunks.chunk_by(|one, next| one.0 == next.0);
        let mut rows = Vec::new();
        for part in namespaces.flat_map(|chunks| chunks.chunks(CHUNKS_PER_ROW)) {
            let (namespace, _, first) = &part[0];
            let key = keys::feed_index_runs().name(namespace).number(first.first_stamp.0);
            let part = part.iter().map(|(_, time, chunk)| (*time, chunk.clone())).collect();
            rows.push(key.number(self.rows_made).row(&part)?);
            self.rows_made += 1;
        }
        write(self.store, rows)
    }
}

fn describe(address: &Address, key: &[u8], stored: &Bytes) -> Option<(Timestamp, IndexedChunk)> {
    let frames = Frames::of(key, stored).ok()?.collect::<Result<Vec<_>>>().ok()?;
    let id = StreamId(keys::first_number(key));
    IndexedChunk::of(&address.stream, id, &frames)
}

/// The parts of all runs sort by their first stamps. So when one is read, every chunk with an
/// earlier stamp has been seen, and only about one part of each run is ever waiting.
fn merge_runs(store: &dyn Store) -> Result<()> {
    let mut merge = Merge::default();
    for_each_page(store, keys::feed_index_runs().all().range, |parts| {
        for (key, stored) in parts {
            merge.add(keys::namespace_of(&key)?, codec::open(&key, &stored)?)?;
            merge.rows.push((key, None));
        }
        write(store, std::mem::take(&mut merge.rows))
    })?;
    merge.end_namespace()?;
    write(store, merge.rows)
}

#[derive(Default)]
struct Merge {
    index: Option<IndexWriter>,
    /// The key is a chunk's order, and the id of its stream.
    waiting: BTreeMap<((Stamp, Offset), u64), (Timestamp, IndexedChunk)>,
    rows: Vec<(Bytes, Option<Bytes>)>,
}

impl Merge {
    fn add(&mut self, namespace: Name, part: Vec<(Timestamp, IndexedChunk)>) -> Result<()> {
        if self.index.as_ref().is_none_or(|index| index.namespace != namespace) {
            self.end_namespace()?;
            self.index = Some(IndexWriter::new(namespace));
        }
        self.index_before(part.first().map_or(Stamp(0), |(_, chunk)| chunk.first_stamp))?;
        self.waiting.extend(part.into_iter().map(|it| ((it.1.order(), it.1.id.0), it)));
        Ok(())
    }

    fn index_before(&mut self, stamp: Stamp) -> Result<()> {
        while let Some(index) = &mut self.index
            && let Some(first) = self.waiting.first_entry()
            && first.get().1.first_stamp < stamp
        {
            let (time, chunk) = first.remove();
            index.add(time, chunk, &mut self.rows)?;
        }
        Ok(())
    }

    fn end_namespace(&mut self) -> Result<()> {
        self.index_before(Stamp(u64::MAX))?;
        self.index.take().map_or(Ok(()), |mut index| index.end_row(&mut self.rows))
    }
}

#[cfg(test)]
mod tests {
    use anabranch_types::StreamRef;

    use super::*;
    use crate::schema::{Frame, IndexRow, chunk};
    use crate::store::MemoryStore;

    #[test]
    fn runs_that_overlap_are_merged_into_each_namespaces_commit_order() {
        let (store, mut rows) = (MemoryStore::default(), Vec::new());
        let namespaces = ["a", "b"].map(|name| Name::new(name).unwrap());
        // The orders of the names, of the ids and of the stamps all differ.
        for id in 0..5_000 {
            let stream = StreamRef::workflow(&(id * 7 % 5_000).to_string()).unwrap();
            let head = Head { next: 1, ..Head::new(StreamId(id), Timestamp(0)) };
            let address = Address::new(&namespaces[id as usize % 2], stream);
            rows.push(keys::head(&address).row(&head).unwrap());
            let (time, origin, targets) = Default::default();
            let (stamp, entries) = (Stamp(id * 1_231 % 5_000), Bytes::from_static(&[0; 4]));
            let frame = Frame { first: 0, count: 1, stamp, time, origin, targets, entries };
            let key = keys::chunks(head.id).number(0).into_bytes();
            let encoded = chunk::Encoder::default().encode(&[frame]).unwrap();
            rows.push((key.clone(), Some(codec::with_checksum(&key, encoded))));
        }
        write(&store, rows).unwrap();

        rebuild(&store, 1_000).unwrap();
        for (first, namespace) in (0..).zip(&namespaces) {
            let index = keys::feed_index(namespace).all().range;
            let rows = store.scan(Space::Packed, &index, SCAN_BUDGET).unwrap();
            let rows = rows.iter().map(|(key, row)| codec::open::<IndexRow>(key, row).unwrap());
            let stamps = rows.flat_map(|row| row.chunks).map(|chunk| chunk.first_stamp.0);
            assert!(stamps.eq((first..5_000).step_by(2)));
        }
    }
}
