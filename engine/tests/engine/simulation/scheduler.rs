//! Runs the actors through a storm and then a calm. An actor runs only once it has been woken, so
//! a lost wake-up shows as a run that never ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};

use super::dice::Dice;
use super::disk::Flaw;
use super::world::{INBOX, TREE, World};
use super::{checker, readers, workers, writers};

const CALM_STEPS: usize = 200_000;

/// Panics if a promise is broken. Otherwise gives all that the actors were told, and how much was written.
pub fn simulate(dice: Dice, flaw: Option<Flaw>) -> String {
    // Waits on the real clock need a runtime. It is never driven, so they never end.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _entered = runtime.enter();
    let world = &World::new(dice, flaw);
    let mut actors = cast(world);

    world.disk.odds.store(world.dice.pick(&[0, 15, 50, 200]), Ordering::Relaxed);
    for _ in 0..world.dice.pick(&[300, 1_000, 3_000]) {
        misfortune(world);
        step(world, &mut actors);
    }
    world.disk.odds.store(0, Ordering::Relaxed);
    finish(world, &mut actors);

    // Workers stay on, for the jobs that no follower waited for.
    actors.push(Actor::finite(checker::await_jobs(world)));
    finish(world, &mut actors);
    world.restart();
    finish(world, &mut vec![Actor::finite(checker::check(world))]);
    format!("{:?} {:?}", world.told.borrow(), world.disk.bytes_written)
}

fn cast(world: &World) -> Vec<Actor<'_>> {
    let mut actors: Vec<_> =
        TREE.iter().chain([&INBOX]).map(|name| Actor::finite(writers::fill(world, name))).collect();
    actors.extend((0..3).map(|_| Actor::finite(readers::follow(world))));
    // Two copies of one consumer, as when a deploy overlaps.
    actors.push(Actor::finite(join_all([0, 1].map(|_| readers::consume(world))).map(drop)));
    actors.push(Actor::finite(writers::trim(world)));
    actors.push(Actor::finite(writers::write_and_delete(world)));
    actors.extend((0..3).map(|_| Actor { must_end: false, ..Actor::finite(workers::work(world)) }));
    actors
}

fn misfortune(world: &World) {
    let seconds = |choices| Duration::from_secs_f64(world.dice.pick(choices));
    match world.dice.below(250) {
        1 | 2 => world.restart(),
        3 => world.clock.jump_wall(seconds(&[1.0, 4_000.0])),
        4..20 => world.clock.advance(seconds(&[0.001, 0.001, 0.5, 0.5, 3.0, 35.0, 70.0])),
        _ => {}
    }
}

fn finish(world: &World, actors: &mut Vec<Actor>) {
    for _ in 0..CALM_STEPS {
        if !actors.iter().any(|actor| actor.must_end) {
            return;
        }
        if !step(world, actors) {
            world.clock.advance(Duration::from_secs(20));
        }
    }
    panic!("the calm never ended");
}

/// Runs one actor, the writer or the packer. False if none of them has anything to do.
fn step(world: &World, actors: &mut Vec<Actor>) -> bool {
    let woken: Vec<_> = (0..actors.len()).filter(|index| actors[*index].is_woken()).collect();
    if woken.is_empty() || world.dice.one_in(4) {
        let mut stepper = world.disk.stepper.lock();
        let stepper = stepper.as_mut().unwrap();
        if world.dice.one_in(3) {
            stepper.pack();
        }
        return stepper.commit(world.dice.pick(&[1, 3, usize::MAX])) || !woken.is_empty();
    }
    let index = world.dice.pick(&woken);
    if actors[index].run() {
        actors.remove(index);
    }
    true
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
    fn finite(future: impl Future<Output = ()> + 'a) -> Actor<'a> {
        Actor { future: future.boxed_local(), woken: Arc::new(Woken(true.into())), must_end: true }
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
