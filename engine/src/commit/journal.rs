//! The journal: one value for each commit group. The cost of a store is per key, so this is what
//! makes small appends cheap.

use std::ops::Range;

use anabranch_types::Result;

use crate::schema::{Progress, check_follows, codec, keys};
use crate::state::{Layer, State};
use crate::store::{Budget, Space, WriteBatch};

const REPLAY_BUDGET_BYTES: usize = 4 << 20;

/// Syncs a group, and gives its size. The groups in `packed` are dropped in the same write.
pub fn write(state: &State, group: &Layer, packed: Range<u64>) -> Result<usize> {
    let key = keys::journal().number(group.progress.group).into_bytes();
    let value = group.seal(&key)?;
    let (bytes, rows) = (value.len(), vec![(key, Some(value))]);
    let delete_ranges = (!packed.is_empty()).then(|| keys::journal().numbers(packed).range);
    let batch = WriteBatch { delete_ranges: delete_ranges.into_iter().collect(), rows };
    state.meters.syncs.time(|| state.store.write(Space::Journal, batch))?;
    state.meters.journal_bytes.inc_by(bytes as u64);
    Ok(bytes)
}

/// Publishes every group that the journal has and `state` lacks.
pub fn replay(state: &State) -> Result<()> {
    loop {
        let rest = keys::journal().numbers(state.progress().group.saturating_add(1)..u64::MAX);
        let groups =
            state.store.scan(Space::Journal, &rest.range, Budget::bytes(REPLAY_BUDGET_BYTES))?;
        if groups.is_empty() {
            return Ok(());
        }
        for (key, stored) in groups {
            state.publish(next_group(state.progress(), &key, &stored)?, stored.len());
        }
    }
}

/// Decodes a row of the journal, which must be the group that comes `after` some progress.
pub fn next_group(after: Progress, key: &[u8], stored: &[u8]) -> Result<Layer> {
    let group: Layer = codec::open(key, stored)?;
    check_follows(after.group, group.progress.group).map(|()| group)
}
