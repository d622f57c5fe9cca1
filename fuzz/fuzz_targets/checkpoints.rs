//! Changes the state inside a checkpoint of a view, which an edit of its compressed row would hardly
//! reach. The engine may then refuse anything, and must not panic, hang or run out of memory.

#![no_main]

use std::sync::{Arc, LazyLock};

use anabranch_fuzz::samples::SAMPLES;
use anabranch_fuzz::simulation::checkpoints::{change_state, is_checkpoint};
use anabranch_fuzz::*;
use anabranch_types::*;

/// The position after each item of the sample's view.
static POSITIONS: LazyLock<Vec<FollowPosition>> = LazyLock::new(|| {
    let mut rig = Stepped::open(Arc::new(store_of(SAMPLES[0].clone())), usize::MAX, 1).unwrap();
    rig.view("root", Start::Oldest).unwrap().into_iter().map(|(_, position)| position).collect()
});

libfuzzer_sys::fuzz_target!(|change: (u8, u8, Edit)| {
    let (checkpoint, item) = (usize::from(change.0), usize::from(change.1));
    let keys: Vec<_> =
        SAMPLES[0][1].iter().map(|row| &row.0).filter(|key| is_checkpoint(key)).collect();
    let store = Arc::new(store_of(SAMPLES[0].clone()));
    change_state(&store, keys[checkpoint % keys.len()], |state| edit(state, change.2));

    let mut rig = Stepped::open(store, 20_000, 100).unwrap();
    let position = &POSITIONS[item % POSITIONS.len()];
    for start in [Start::After(position.clone()), Start::Now, Start::Last(3)] {
        let _ = rig.view("root", start);
    }
    let (name, position) = (name("fuzzed"), position.clone());
    let save = SaveConsumer { stream: stream("root"), name, position, version: 0, scope: None };
    let _ = rig.run(async |engine| engine.save_consumer(NS, save).await);
    let _ = rig.run(async |engine| engine.list_consumers(NS, ListConsumers::default()).await);
    let trim = Trim { stream: stream("a"), stream_id: None, before: 9, force: true };
    let _ = rig.run(async |engine| engine.trim(NS, trim).await);
    let delete = Delete { stream: stream("b"), stream_id: None, force: true };
    let _ = rig.run(async |engine| engine.delete(NS, delete).await);
});
