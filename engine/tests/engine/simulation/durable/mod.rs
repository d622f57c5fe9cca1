//! Durable jobs: workers speak the protocol of `docs/journal.md`, while each job's owner signals it,
//! ends what it waits for, cancels it, or retries it once it is dead. Each crash is also a failover,
//! since the next engine has only what the store holds.
//!
//! Many waits have no time-out, so a wake-up that is lost, or a deadlock that is missed, shows
//! as a run that never ends.

mod attempt;
mod checks;
mod handler;
mod owners;
mod script;

use std::time::Duration;

use anabranch_types::*;

use self::script::Cast;
use super::stage::{Stage, calmly};
use super::world::*;

const WORKFLOW: &str = "run";

pub fn play(world: &World) {
    let (dice, cast) = (&world.dice, &Cast::new(world));
    let roots = calmly(world, async {
        let changes = QueueChanges {
            concurrency: Some(dice.pick(&[0, 0, 1])),
            max_attempts: Some(u32::MAX),
            max_backoff: Some(Duration::from_secs(20)),
            // Only plain jobs expire. The others stay as long as the workflow.
            keep_finished: Some(Duration::ZERO),
            ..QueueChanges::default()
        };
        let engine = world.engine();
        engine.configure_queue(NS, ConfigureQueue { queue: name(QUEUE), changes }).await.unwrap();
        let names = dice.pick(&[&["a"][..], &["a", "b"]]);
        let options =
            JobOptions { key: dice.one_in(3).then(|| name(script::KEY)), ..Default::default() };
        let jobs = names.iter().map(|it| script::job_called(it, options.clone()));
        let ack = engine.append(NS, Append::new(stream(WORKFLOW), Vec::from_iter(jobs))).await;
        Vec::from_iter(names.iter().zip(ack.unwrap().jobs))
    });
    let mut stage = Stage::stormy(world);
    for (called, job) in roots {
        stage.add(owners::look_after(cast, called.to_string(), job));
    }
    for _ in 0..1 + dice.below(3) {
        stage.add_worker(handler::work(cast));
    }
    stage.run_to_end();
    calmly(world, checks::check(cast));
}
