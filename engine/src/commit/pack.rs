//! Turns a layer into one atomic write: chunks of frames, their index for the feed, heads, the index
//! of runs, other rows and the checkpoint.

use anabranch_types::{Name, Result, Timestamp};
use bytes::Bytes;

use super::row_buffer::RowBuffer;
use crate::schema::{
    Address, CHUNKS_PER_ROW, Frame, Head, IndexWriter, IndexedChunk, chunk, codec, keys,
};
use crate::state::{Layer, RunEdits, batch_without};
use crate::store::{Store, WriteBatch};

/// A chunk, with its namespace and the time of its first record.
type Listed<'a> = (&'a Name, Timestamp, IndexedChunk);

/// `store` is what the pack will be laid over. Only the index of runs is read from it.
pub fn pack(layer: &Layer, store: &dyn Store) -> Result<WriteBatch> {
    let streams_rows = layer.heads.len() + layer.frames.len();
    let index_rows = layer.frames.len().div_ceil(CHUNKS_PER_ROW);
    let mut rows = RowBuffer::with_capacity(1 + layer.rows.len() + streams_rows + index_rows);
    let (mut key, mut listed) = (Vec::new(), Vec::with_capacity(layer.frames.len()));
    for (address, head) in &layer.heads {
        keys::write_head(&mut key, address);
        let Some(head) = head else {
            rows.delete(&key);
            continue;
        };
        rows.put(&key, size_of::<Head>(), |value| codec::encode_into(head, value))?;
        listed.extend(retained_chunks(layer, address, head));
    }
    for (key, change) in &layer.rows {
        match &change.value {
            Some(encoded) => rows.put(key, encoded.len(), |value| {
                value.extend_from_slice(encoded);
                Ok(())
            })?,
            None => rows.delete(key),
        }
    }
    let mut streams: Vec<_> = layer.frames.iter().map(|(id, frames)| (*id, frames)).collect();
    streams.sort_unstable_by_key(|(id, _)| id.0);
    let mut encoder = chunk::Encoder::default();
    for (stream, frames) in streams {
        for run in chunk::runs(frames, Frame::size) {
            let key = keys::chunks(stream).number(chunk::last_offset(run));
            let bytes = run.iter().map(Frame::size).sum();
            rows.put(key.as_bytes(), bytes, |value| encoder.encode_into(run, value))?;
        }
    }
    let mut rows = rows.finish();
    rows.push(keys::checkpoint().row(&layer.progress)?);
    rows.extend(RunEdits::of(layer).rows(store)?);
    index_chunks(listed, &mut rows)?;
    // Most of the rows lie in long runs that are in order, and this sort makes use of that.
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    let dropped = layer.dropped.iter().map(|(stream, dropped)| dropped.keys(*stream));
    Ok(batch_without(dropped.chain(layer.dropped_keys.iter().cloned()).collect(), rows))
}

fn retained_chunks<'a>(
    layer: &'a Layer,
    address: &'a Address,
    head: &Head,
) -> impl Iterator<Item = Listed<'a>> {
    let frames = layer.frames.get(&head.id).map_or(&[][..], Vec::as_slice);
    chunk::runs(frames, Frame::size)
        .filter_map(|run| IndexedChunk::of(&address.stream, head.id, run))
        .filter(|(_, chunk)| chunk.next() > head.floor)
        .map(|(time, chunk)| (&address.namespace, time, chunk))
}

/// Adds the rows by which each namespace's feed finds the layer's chunks.
fn index_chunks(mut chunks: Vec<Listed>, rows: &mut Vec<(Bytes, Option<Bytes>)>) -> Result<()> {
    // Heads are in the order of their first change, so this is nearly sorted already.
    chunks.sort_by_key(|(namespace, _, chunk)| (*namespace, chunk.order()));
    let mut chunks = chunks.into_iter().peekable();
    while let Some(&(namespace, ..)) = chunks.peek() {
        let mut index = IndexWriter::new(namespace.clone());
        while let Some((_, time, chunk)) = chunks.next_if(|next| next.0 == namespace) {
            index.add(time, chunk, rows)?;
        }
        index.end_row(rows)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use anabranch_types::StreamId;

    use super::*;
    use crate::store::MemoryStore;

    #[test]
    fn a_frame_that_a_journal_gives_with_no_records_can_be_packed() {
        let (stamp, time, origin, targets, entries) = Default::default();
        let empty = Frame { first: 0, count: 0, stamp, time, origin, targets, entries };
        let mut layer = Layer::default();
        layer.frames.insert(StreamId(1), vec![empty]);
        let key = keys::chunks(StreamId(1)).number(0).into_bytes();
        assert!(
            pack(&layer, &MemoryStore::default()).unwrap().rows.iter().any(|(row, _)| *row == key)
        );
    }
}
