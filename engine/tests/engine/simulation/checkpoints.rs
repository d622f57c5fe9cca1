//! Finds, loses and forges the checkpoints of views in a store that no engine has open.

use std::sync::Arc;

use anabranch_engine::store::Space;
use anabranch_engine::{Engine, ManualClock, MemoryStore, Store};
use bytes::Bytes;

use crate::shorthand::{config, forged, rows, set_row};

/// The keys are those of `schema/keys.rs`: `s`, the root's id, and then `h`, or `v` and two numbers.
/// A consumer's own state has its name after those, and is no cache.
const KIND_AT: usize = 9;
const CHECKPOINT_KEY_BYTES: usize = KIND_AT + 1 + 16;

pub fn is_checkpoint(key: &[u8]) -> bool {
    key.len() == CHECKPOINT_KEY_BYTES && (key[0], key[KIND_AT]) == (b's', b'v')
}

/// The keys of all checkpoints, and of the rows that list them. It first packs the journal.
pub fn keys(store: &Arc<MemoryStore>, clock: &Arc<ManualClock>) -> Vec<Bytes> {
    // With the smallest packs, the writer's first turn begins a pack of the whole journal.
    let (_engine, mut stepper) = Engine::open_stepped(store.clone(), config(clock, 1)).unwrap();
    stepper.commit(1);
    stepper.pack();
    let is_list = |key: &[u8]| key[0] == b's' && key.get(KIND_AT..) == Some(b"h");
    let keys = rows(store, Space::Packed).into_iter().map(|(key, _)| key);
    keys.filter(|key| is_checkpoint(key) || is_list(key)).collect()
}

pub fn lose(store: &MemoryStore, keys: impl IntoIterator<Item = Bytes>) {
    keys.into_iter().for_each(|key| set_row(store, Space::Packed, key, None));
}

/// Changes the state inside a packed checkpoint, and leaves its compression and its checksum whole.
pub fn change_state(store: &MemoryStore, key: &Bytes, change: impl FnOnce(&mut Vec<u8>)) {
    let stored = store.get(Space::Packed, std::slice::from_ref(key)).unwrap().remove(0).unwrap();
    let changed = forged(key, &stored, |value| {
        let mut state = zstd::decode_all(postcard::from_bytes::<&[u8]>(value).unwrap()).unwrap();
        change(&mut state);
        let compressed = zstd::bulk::compress(&state, 1).unwrap();
        *value = postcard::to_extend(&compressed, Vec::new()).unwrap();
    });
    set_row(store, Space::Packed, key.clone(), Some(changed));
}
