//! Ends every run: deletes all that a user can, and checks that the store is then as good as empty.

use std::time::Duration;

use anabranch_engine::store::Space;
use anabranch_engine::{Engine, Stepper};
use anabranch_types::*;

use super::aging;
use super::stage::calmly;
use super::world::*;
use crate::shorthand::rows;

/// The tags of the rows that describe the store itself and its runs.
const LASTING_TAGS: &[u8] = b"#R";

pub fn check(world: &World) {
    calmly(world, async {
        let engine = world.engine();
        for namespace in [NS, &name(aging::NAMESPACE)] {
            delete_everything(&engine, namespace).await;
        }
        // A sweep's row stays for a while after its end, and a chore stays until it is due.
        world.time.jump_wall(100 * YEAR);
        engine.cleaned().await.unwrap();
        // The feed's index is tidied again after a pack that was under way, and none takes an hour.
        world.disk.stepper.lock().iter_mut().for_each(Stepper::pack);
        world.time.jump_wall(Duration::from_hours(1));
        engine.cleaned().await.unwrap();
    });

    // With the smallest packs, the writer's first turn begins a pack of the whole journal.
    world.restart_with(1);
    if let Some(stepper) = &mut *world.disk.stepper.lock() {
        stepper.commit(1);
        stepper.pack();
    }
    while world.disk.reclaim() {}
    let keys = rows(&world.disk.rows, Space::Packed).into_iter().map(|(key, _)| key);
    let left: Vec<_> = keys.filter(|key| !LASTING_TAGS.contains(&key[0])).collect();
    assert!(left.is_empty(), "rows are left: {left:?}");
}

/// Uses no force, so a hold that a sweep has failed to lift keeps its stream.
async fn delete_everything(engine: &Engine, namespace: &Name) {
    for stream in [None, Some(StreamRef::FEED)] {
        let list = ListConsumers { stream, ..ListConsumers::default() };
        for consumer in engine.list_consumers(namespace, list).await.unwrap().items {
            let consumer = ConsumerRef { stream: consumer.stream, name: consumer.name };
            engine.delete_consumer(namespace, consumer).await.unwrap();
        }
    }
    for queue in engine.list_queues(namespace, ListQueues::default()).await.unwrap().items {
        engine.delete_queue(namespace, QueueRef { queue: queue.name }).await.unwrap();
    }
    engine.set_age_limit(namespace, SetAgeLimit { stream: None, max_age: None }).await.unwrap();
    engine.cleaned().await.unwrap();
    engine
        .delete_all(namespace, DeleteAll { scope: Scope::Namespace, force: false })
        .await
        .unwrap();
}
