//! Runs actors through a storm and then a calm. An actor runs only once it has been woken, so a lost
//! wake-up shows as a run that never ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use anabranch_types::{Data, Lease};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::workers;
use super::world::World;

const CALM_STEPS: usize = 50_000;

pub struct Stage<'a> {
    world: &'a World,
    actors: Vec<Actor<'a>>,
    /// How many more steps come with faults.
    storm_steps: usize,
    has_workers: bool,
    is_idle: bool,
}

/// Runs one task by itself, with no faults.
pub fn calmly<T>(world: &World, task: impl Future<Output = T>) -> T {
    let mut result = None;
    let mut stage = Stage::new(world, 0);
    stage.add(async { result = Some(task.await) });
    stage.run();
    drop(stage);
    result.unwrap()
}

impl<'a> Stage<'a> {
    pub fn stormy(world: &'a World) -> Stage<'a> {
        world.disk.odds.store(world.dice.pick(&[0, 15, 50, 200]), Ordering::Relaxed);
        Stage::new(world, world.dice.pick(&[300, 1_000, 3_000]))
    }

    fn new(world: &'a World, storm_steps: usize) -> Stage<'a> {
        Stage { world, actors: Vec::new(), storm_steps, has_workers: false, is_idle: false }
    }

    /// Adds an actor that must come to its end.
    pub fn add(&mut self, actor: impl Future<Output = ()> + 'a) {
        self.actors.push(Actor::new(actor, true));
    }

    /// Adds an actor that may go on, or wait, for ever.
    pub fn add_endless(&mut self, actor: impl Future<Output = ()> + 'a) {
        self.actors.push(Actor::new(actor, false));
    }

    /// The first worker begins with the attempts that are `held` already.
    pub fn add_workers(&mut self, count: usize, mut held: Vec<(Lease, Data)>) {
        for _ in 0..count {
            self.add_worker(workers::work(self.world, std::mem::take(&mut held)));
        }
    }

    /// Adds an actor that waits in the queue's line whenever it has nothing else to do.
    pub fn add_worker(&mut self, worker: impl Future<Output = ()> + 'a) {
        self.has_workers = true;
        self.add_endless(worker);
    }

    /// Goes on until every actor that must end has ended.
    pub fn run(&mut self) {
        let mut calm_steps = 0;
        while self.actors.iter().any(|actor| actor.must_end) {
            if self.storm_steps > 0 {
                self.storm_steps -= 1;
                self.misfortune();
                self.step();
                continue;
            }
            assert!(calm_steps < CALM_STEPS, "the calm never ended");
            calm_steps += 1;
            self.end_storm();
            self.step();
            if self.is_idle {
                self.world.advance(Duration::from_secs(20));
            }
        }
    }

    /// Runs the actors, stops the endless ones, and lets the engine get over the last fault.
    pub fn run_to_end(mut self) {
        self.run();
        self.end_storm();
        self.actors.clear();
        calmly(self.world, self.world.settle());
    }

    fn end_storm(&self) {
        self.world.disk.odds.store(0, Ordering::Relaxed);
        self.world.disk.set_full(false);
    }

    fn misfortune(&self) {
        let world = self.world;
        let millis = |choices| Duration::from_millis(world.dice.pick(choices));
        match world.dice.below(250) {
            1 | 2 => world.restart(),
            3 => world.time.jump_wall(millis(&[1_000, 4_000_000])),
            4 => world.set_wall_back(millis(&[1_000, 4_000_000])),
            5 => world.time.freeze(millis(&[500, 40_000, 600_000])),
            6 => world.disk.set_full(true),
            7..14 => world.disk.set_full(false),
            14..30 => world.advance(millis(&[1, 1, 500, 500, 3_000, 35_000, 70_000])),
            _ => {}
        }
    }

    /// Runs one actor, the writer or the packer.
    fn step(&mut self) {
        let (dice, actors) = (&self.world.dice, &mut self.actors);
        let woken: Vec<_> = (0..actors.len()).filter(|index| actors[*index].is_woken()).collect();
        let mut has_committed = false;
        if woken.is_empty() || dice.one_in(4) {
            let mut stepper = self.world.disk.stepper.lock();
            let stepper = stepper.as_mut().unwrap();
            if dice.one_in(3) {
                stepper.pack();
            }
            has_committed = stepper.commit(dice.pick(&[1, 3, usize::MAX]));
        } else if let index = dice.pick(&woken)
            && actors[index].run()
        {
            actors.remove(index);
        }
        let was_idle = std::mem::replace(&mut self.is_idle, woken.is_empty() && !has_committed);
        if self.is_idle && !was_idle && self.has_workers {
            workers::check_none_waits_in_vain(self.world);
        }
    }
}

struct Actor<'a> {
    future: LocalBoxFuture<'a, ()>,
    woken: Arc<Woken>,
    must_end: bool,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<'a> Actor<'a> {
    fn new(future: impl Future<Output = ()> + 'a, must_end: bool) -> Actor<'a> {
        Actor { future: future.boxed_local(), woken: Arc::new(Woken(true.into())), must_end }
    }

    fn is_woken(&self) -> bool {
        self.woken.0.load(Ordering::Relaxed)
    }

    /// Whether it has ended.
    fn run(&mut self) -> bool {
        self.woken.0.store(false, Ordering::Relaxed);
        let waker = Waker::from(self.woken.clone());
        self.future.poll_unpin(&mut Context::from_waker(&waker)).is_ready()
    }
}
