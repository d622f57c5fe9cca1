//! Turns a layer into one atomic write: chunks of frames, their index for the feed, heads, rows and
//! the checkpoint.

use anabranch_types::Result;
use bytes::Bytes;

use crate::schema::{Frame, IndexWriter, IndexedChunk, chunk, codec, keys};
use crate::state::{Layer, batch_without};
use crate::store::WriteBatch;

pub fn pack(layer: &Layer) -> Result<WriteBatch> {
    let mut rows =
        Vec::with_capacity(1 + layer.heads.len() + layer.rows.len() + layer.frames.len());
    rows.push(keys::checkpoint().row(&layer.progress)?);
    let (mut key, mut value) = (Vec::new(), Vec::new());
    for (address, head) in &layer.heads {
        keys::write_head(&mut key, address);
        value.clear();
        head.iter().try_for_each(|head| codec::encode_into(head, &mut value))?;
        let sealed = head.is_some().then(|| codec::seal_encoded(&key, &value));
        rows.push((Bytes::copy_from_slice(&key), sealed));
    }
    for (key, change) in &layer.rows {
        rows.push((
            key.to_bytes(),
            change.value.as_ref().map(|value| codec::seal_encoded(key, value)),
        ));
    }
    let mut streams: Vec<_> = layer.frames.iter().map(|(id, frames)| (*id, frames)).collect();
    streams.sort_unstable_by_key(|(id, _)| id.0);
    let mut encoder = chunk::Encoder::default();
    for (stream, frames) in streams {
        for run in chunk::runs(frames, Frame::size) {
            let key = keys::chunks(stream).number(chunk::last_offset(run)).into_bytes();
            let value = codec::with_checksum(&key, encoder.encode(run)?);
            rows.push((key, Some(value)));
        }
    }
    index_chunks(layer, &mut rows)?;
    // Only the heads and the index are out of order, and this sort makes use of that.
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    let dropped = layer.dropped.iter().map(|(stream, dropped)| dropped.keys(*stream));
    Ok(batch_without(dropped.collect(), rows))
}

/// Adds the rows by which each namespace's feed finds the layer's chunks.
fn index_chunks(layer: &Layer, rows: &mut Vec<(Bytes, Option<Bytes>)>) -> Result<()> {
    let mut chunks = Vec::with_capacity(layer.frames.len());
    for (address, head) in &layer.heads {
        let Some(head) = head else { continue };
        let frames = layer.frames.get(&head.id).map_or(&[][..], Vec::as_slice);
        let all = chunk::runs(frames, Frame::size)
            .filter_map(|run| IndexedChunk::of(&address.stream, head.id, run));
        let retained = all.filter(|(_, chunk)| chunk.next() > head.floor);
        chunks.extend(retained.map(|(time, chunk)| (&address.namespace, time, chunk)));
    }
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

    #[test]
    fn a_frame_that_a_journal_gives_with_no_records_can_be_packed() {
        let (stamp, time, origin, targets, entries) = Default::default();
        let empty = Frame { first: 0, count: 0, stamp, time, origin, targets, entries };
        let mut layer = Layer::default();
        layer.frames.insert(StreamId(1), vec![empty]);
        let key = keys::chunks(StreamId(1)).number(0).into_bytes();
        assert!(pack(&layer).unwrap().rows.iter().any(|(row, _)| *row == key));
    }
}
