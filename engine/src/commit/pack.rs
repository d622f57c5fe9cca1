//! Turns a layer into one atomic write: chunks of frames, heads, rows and the checkpoint.

use anabranch_types::Result;
use bytes::Bytes;

use crate::schema::{Frame, chunk, codec, keys};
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
    // Only the heads are out of order, and this sort makes use of that.
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    let dropped = layer.dropped.iter().map(|(stream, dropped)| dropped.keys(*stream));
    Ok(batch_without(dropped.collect(), rows))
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
