//! Turns a layer into one atomic write: chunks of frames, heads, rows and the checkpoint.

use anabranch_types::{Result, StreamId};
use bytes::Bytes;

use crate::state::{Dropped, Frame, Layer, codec, keys};
use crate::store::{KeyRange, WriteBatch};

/// Large enough that a replay is bound by bytes and not by seeks, and small enough to read for
/// the sake of one record.
const CHUNK_BYTES: usize = 48 * 1024;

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
    for (stream, frames) in streams {
        add_chunks(stream, frames, &mut rows)?;
    }
    // Only the heads are out of order, and this sort makes use of that.
    rows.sort_by(|a, b| a.0.cmp(&b.0));

    let mut delete_ranges: Vec<_> = layer.dropped.iter().map(dropped_range).collect();
    delete_ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
    rows.retain(|(key, _)| {
        let ended = delete_ranges.partition_point(|range| range.end <= *key);
        !delete_ranges.get(ended).is_some_and(|range| range.contains(key))
    });
    Ok(WriteBatch { delete_ranges, rows })
}

fn add_chunks(
    stream: StreamId,
    frames: &[Frame],
    rows: &mut Vec<(Bytes, Option<Bytes>)>,
) -> Result<()> {
    let mut bytes = 0;
    let fills_chunk = |frame: &Frame| {
        bytes += frame.size();
        bytes >= CHUNK_BYTES && std::mem::take(&mut bytes) > 0
    };
    for chunk in frames.split_inclusive(fills_chunk) {
        let last = chunk.last().map_or(0, |frame| frame.next().saturating_sub(1));
        let key = keys::chunks(stream).number(last).into_bytes();
        let value = codec::seal(&key, &chunk)?;
        rows.push((key, Some(value)));
    }
    Ok(())
}

/// A chunk goes once its last record is below the floor.
fn dropped_range((stream, dropped): (&StreamId, &Dropped)) -> KeyRange {
    match dropped {
        Dropped::Records(offsets) => keys::chunks(*stream).numbers(offsets.clone()).range,
        Dropped::Everything => keys::contents::<()>(*stream).all().range,
    }
}

#[cfg(test)]
mod tests {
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
