//! Keeps the index of runs true to the heads.
//!
//! The writer makes no row for the index. A pack works out its changes from the heads that it writes
//! anyway, and until then a [listing](super::run_scan) finds a run among the heads in memory.

use anabranch_types::{Name, Result, StreamId, StreamRef, StreamState};
use bytes::Bytes;
use foldhash::HashMap;

use super::bulk::{for_each_page, write};
use super::layer::Layer;
use super::view::unless_damaged;
use crate::schema::{Address, Head, RunBlock, RunListName, block_of, codec, keys};
use crate::store::{Space, Store};

/// A rebuild keeps this many runs in memory, and then merges them into the rows that it has written.
const REBUILT_AT_ONCE: usize = 500_000;
const BLOCKS_PER_CALL: usize = 4_096;

type Row = (Bytes, Option<Bytes>);
/// Puts a stream in a block, or with `None` takes it out. Of two edits of one id, the later counts.
type Edit<'a> = (StreamId, Option<&'a StreamRef>);

/// Changes to the index, by the key of their block. To apply them twice is the same as to apply them
/// once, so a pack can be written again after a failure.
#[derive(Default)]
pub struct RunEdits<'a>(Vec<(Bytes, Vec<Edit<'a>>)>);

#[derive(Default)]
struct Gathering<'a>(HashMap<(RunListName<'a>, u64), Vec<Edit<'a>>>);

impl<'a> Gathering<'a> {
    fn edit(&mut self, list: RunListName<'a>, edit: Edit<'a>) {
        self.0.entry((list, block_of(edit.0))).or_default().push(edit);
    }

    fn list(&mut self, address: &'a Address, id: StreamId, state: StreamState) {
        let Address { namespace, stream } = address;
        self.edit(RunListName::of(namespace, stream, state), (id, Some(stream)));
    }

    fn unlist(
        &mut self,
        namespace: &'a Name,
        stream: &StreamRef,
        id: StreamId,
        state: StreamState,
    ) {
        self.edit(RunListName::of(namespace, stream, state), (id, None));
    }

    fn finish(self) -> RunEdits<'a> {
        let key = |(list, block)| keys::run_blocks(list).number(block).into_bytes();
        let mut blocks: Vec<_> = self.0.into_iter().map(|(at, edits)| (key(at), edits)).collect();
        blocks.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        RunEdits(blocks)
    }
}

impl<'a> RunEdits<'a> {
    pub fn of(layer: &'a Layer) -> RunEdits<'a> {
        let mut edits = Gathering::default();
        let is_new = |id: StreamId| id.0 >= layer.first_new_id;
        for (address, head) in &layer.heads {
            let Some(head) = head.as_deref().filter(|head| head.is_run) else { continue };
            // An open workflow has been listed as that since it began. A job may have become a run just now.
            if is_new(head.id) || head.is_closed() || address.stream.is_reserved() {
                edits.list(address, head.id, head.state);
            }
            if !is_new(head.id) && head.is_closed() {
                edits.unlist(&address.namespace, &address.stream, head.id, StreamState::Open);
            }
        }
        for former in layer.former_runs.iter().filter(|former| !is_new(former.run.id)) {
            for state in [StreamState::Open, former.state] {
                edits.unlist(&former.namespace, &former.run.stream, former.run.id, state);
            }
        }
        edits.finish()
    }

    /// The rows that make these changes to a store, in the order of their keys. Only a stored block
    /// that stays as it is has none.
    pub fn rows(&self, store: &dyn Store) -> Result<Vec<Row>> {
        let mut rows = Vec::with_capacity(self.0.len());
        for blocks in self.0.chunks(BLOCKS_PER_CALL) {
            add_rows(store, blocks, &mut rows)?;
        }
        Ok(rows)
    }

    /// What one stored row becomes, if it is a block that has changes.
    pub fn applied_to(&self, key: &Bytes, stored: &Bytes) -> Result<Option<Row>> {
        match self.0.binary_search_by(|(other, _)| other.cmp(key)) {
            Ok(at) => apply(key, &self.0[at].1, Some(stored)).map(Some),
            Err(_) => Ok(None),
        }
    }
}

/// A damaged block is left as it is for a repair, since a pack that failed would stop all writes.
fn add_rows(store: &dyn Store, blocks: &[(Bytes, Vec<Edit>)], rows: &mut Vec<Row>) -> Result<()> {
    let keys: Vec<_> = blocks.iter().map(|(key, _)| key.clone()).collect();
    let Some(stored) = unless_damaged(store.get(Space::Packed, &keys).map(Some))? else {
        let mut each = blocks.chunks(1).filter(|_| blocks.len() > 1);
        return each.try_for_each(|block| add_rows(store, block, rows));
    };
    for ((key, edits), stored) in blocks.iter().zip(stored) {
        let row = apply(key, edits, stored.as_ref())?;
        if stored.is_none() || row.1 != stored {
            rows.push(row);
        }
    }
    Ok(())
}

fn apply(key: &Bytes, edits: &[Edit], stored: Option<&Bytes>) -> Result<Row> {
    let Ok(old) = stored.map_or(Ok(RunBlock::new()), |stored| codec::open(key, stored)) else {
        return Ok((key.clone(), stored.cloned()));
    };
    let mut all: Vec<Edit> = old.iter().map(|run| (run.id, Some(&run.stream))).collect();
    all.extend(edits);
    all.sort_by_key(|(id, _)| *id);
    let latest = all.chunk_by(|one, next| one.0 == next.0).filter_map(<[Edit]>::last);
    // These pairs are encoded as the runs of a block are, and spare a copy of each name.
    let runs: Vec<_> = latest.filter_map(|(id, stream)| Some((id, (*stream)?))).collect();
    Ok((key.clone(), (!runs.is_empty()).then(|| codec::seal(key, &runs)).transpose()?))
}

/// Builds the index of a whole store from its heads, for a migration or a repair. The store must have
/// no journal to replay. Damaged heads are left out.
pub fn rebuild_run_index(store: &dyn Store) -> Result<()> {
    for_each_page(store, keys::all_run_blocks().all().range, |rows| {
        write(store, rows.into_iter().map(|(key, _)| (key, None)).collect())
    })?;
    let mut runs = Vec::new();
    for heads in keys::all_heads() {
        for_each_page(store, heads.all().range, |rows| {
            runs.extend(rows.iter().filter_map(|(key, stored)| {
                let head = codec::open(key, stored).ok().filter(|head: &Head| head.is_run)?;
                Some((keys::address_of_head(key)?, head.id, head.state))
            }));
            if runs.len() >= REBUILT_AT_ONCE {
                list_all(store, &std::mem::take(&mut runs))
            } else {
                Ok(())
            }
        })?;
    }
    list_all(store, &runs)
}

fn list_all(store: &dyn Store, runs: &[(Address, StreamId, StreamState)]) -> Result<()> {
    let mut edits = Gathering::default();
    for (address, id, state) in runs {
        edits.list(address, *id, *state);
    }
    edits
        .finish()
        .rows(store)?
        .chunks(BLOCKS_PER_CALL)
        .try_for_each(|rows| write(store, rows.into()))
}
