//! Reads a journal of format 1, and gives the write that would pack it, still in format 1.

use std::collections::{BTreeMap, HashMap};

use anabranch_types::{Error, Name, Result, StreamId};
use bytes::Bytes;
use serde::Deserialize;

use super::rows::{Frame, Head, Progress};
use crate::schema::{Address, check_follows, chunk, codec, keys, lost_after};
use crate::state::{Dropped, batch_without};
use crate::store::{Budget, Space, Store, WriteBatch};

const READ_BYTES: usize = 4 << 20;
/// About what a frame counts for beyond its entries, when frames are cut into chunks.
const FRAME_BYTES: usize = 128;

#[derive(Deserialize)]
struct Group {
    progress: Progress,
    heads: Vec<(Address, Option<Head>)>,
    frames: Vec<(StreamId, Vec<Frame>)>,
    /// Each key comes with its value, unless it is deleted, and with a hint that is not needed here.
    rows: Vec<(Bytes, Option<Bytes>, bool)>,
    dropped: Vec<(StreamId, Dropped)>,
    _claimable: Vec<(Name, Name)>,
}

/// All groups so far, as one.
struct Folded {
    progress: Progress,
    rows: BTreeMap<Bytes, Option<Bytes>>,
    frames: HashMap<StreamId, Vec<Frame>>,
    dropped: HashMap<StreamId, Dropped>,
}

/// Gives the write that packs all that the journal has beyond the checkpoint. If the journal is
/// damaged, the write packs what comes before the damage, and the error comes with it.
pub fn unpacked(store: &dyn Store) -> Result<(WriteBatch, Result<()>)> {
    let checkpoint = keys::checkpoint().read(store)?;
    let checkpoint = checkpoint.ok_or_else(|| Error::corrupt("the store has no checkpoint"))?;
    let (group, watermark, next_id) = (checkpoint.group, checkpoint.watermark, checkpoint.next_id);
    let (rows, frames, dropped) = Default::default();
    let mut folded =
        Folded { progress: Progress { group, watermark, next_id }, rows, frames, dropped };
    match folded.read(store) {
        Err(error) if error.is_retryable() => Err(error),
        read => {
            let read = read.map_err(|error| lost_after(folded.progress.group, error));
            Ok((folded.into_batch()?, read))
        }
    }
}

impl Folded {
    fn read(&mut self, store: &dyn Store) -> Result<()> {
        loop {
            let rest = keys::journal().numbers(self.progress.group.saturating_add(1)..u64::MAX);
            let groups = store.scan(Space::Journal, &rest.range, Budget::bytes(READ_BYTES))?;
            if groups.is_empty() {
                return Ok(());
            }
            for (key, stored) in groups {
                let group: Group = codec::open(&key, &stored)?;
                check_follows(self.progress.group, group.progress.group)?;
                self.add(group)?;
            }
        }
    }

    fn add(&mut self, group: Group) -> Result<()> {
        self.progress = group.progress;
        for (address, head) in group.heads {
            let key = keys::head(&address).into_bytes();
            let stored = head.map(|head| codec::seal(&key, &head)).transpose()?;
            self.rows.insert(key, stored);
        }
        for (key, value, _) in group.rows {
            let stored = value.map(|value| codec::seal_encoded(&key, &value));
            self.rows.insert(key, stored);
        }
        for (stream, frames) in group.frames {
            self.frames.entry(stream).or_default().extend(frames);
        }
        for (stream, dropped) in group.dropped {
            let together = dropped.after(self.dropped.remove(&stream));
            self.dropped.insert(stream, together);
        }
        Ok(())
    }

    fn into_batch(mut self) -> Result<WriteBatch> {
        let checkpoint = keys::checkpoint().into_bytes();
        self.rows.insert(checkpoint.clone(), Some(codec::seal(&checkpoint, &self.progress)?));
        for (stream, frames) in &self.frames {
            for run in chunk::runs(frames, |frame| frame.entries.len() + FRAME_BYTES) {
                let next =
                    run.last().map_or(0, |last| last.first.saturating_add(last.count.into()));
                let key = keys::chunks(*stream).number(next.saturating_sub(1)).into_bytes();
                let stored = codec::seal(&key, &run)?;
                self.rows.insert(key, Some(stored));
            }
        }
        let dropped = self.dropped.iter().map(|(stream, dropped)| dropped.keys(*stream));
        Ok(batch_without(dropped.collect(), self.rows.into_iter().collect()))
    }
}
