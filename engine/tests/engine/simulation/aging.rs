//! A namespace in which age limits and expiry must delete nearly everything, with no call to do so.
//! Each dump of format 1 has the same streams, with their timers still to come.

use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::*;

use super::stage::calmly;
use super::world::*;
use crate::shorthand::text;

pub const NAMESPACE: &str = "aging";
/// A pass over a namespace rests after each step, and a step may take only one stream.
const MOST_STEPS: usize = 20;

pub async fn prepare(world: &World) {
    let (engine, namespace) = (world.engine(), &name(NAMESPACE));
    let soon = Duration::from_secs(world.dice.pick(&[1, 60]));
    for to in ["kept", "open", "closed0", "closed1"] {
        let mut entries = vec![text("x"), text("y")];
        entries.extend(to.starts_with("closed").then_some(Entry::Close(Outcome::Completed(None))));
        engine.append(namespace, Append::new(stream(to), entries)).await.unwrap();
    }
    let settings = StreamSettings { content_type: None, expiry: Some(Expiry::Idle(soon)), tag: 0 };
    let create = CreateStream { stream: stream("expiring"), settings, entries: vec![text("x")] };
    engine.create_stream(namespace, create).await.unwrap();

    let (queue, changes) = (name("plain"), QueueChanges::default());
    let changes = QueueChanges { keep_finished: Some(soon), ..changes };
    engine
        .configure_queue(namespace, ConfigureQueue { queue: queue.clone(), changes })
        .await
        .unwrap();
    let jobs = vec![PlainJob { payload: Data::text("plain"), options: JobOptions::default() }; 3];
    let enqueue = Enqueue { queue, jobs, idempotency_key: Some(name("once")) };
    for job in engine.enqueue(namespace, enqueue).await.unwrap().jobs {
        engine.cancel_job(namespace, JobRef { job }).await.unwrap();
    }
    for (stream, age) in [(Some(stream("kept")), 10 * YEAR), (None, soon)] {
        engine.set_age_limit(namespace, SetAgeLimit { stream, max_age: Some(age) }).await.unwrap();
    }
}

pub fn check(world: &World) {
    calmly(world, async {
        let engine = world.engine();
        let expected = [(stream("kept"), 2), (stream("open"), 0)];
        for _ in 0..MOST_STEPS {
            world.time.jump_wall(Duration::from_hours(24));
            engine.cleaned().await.unwrap();
            if retained(&engine).await == expected {
                return;
            }
        }
        assert_eq!(retained(&engine).await, expected, "a stream outlived its limit, or went early");
    });
}

/// Each stream, with the number of its records.
async fn retained(engine: &Engine) -> Vec<(StreamRef, u64)> {
    let mut streams = Vec::new();
    for prefix in ["", JOB_PREFIX] {
        let request = ListStreams { prefix: prefix.into(), ..ListStreams::default() };
        streams.extend(engine.list_streams(&name(NAMESPACE), request).await.unwrap().items);
    }
    streams.into_iter().map(|info| (info.stream, info.next - info.floor)).collect()
}
