//! A cancel goes through a random graph of streams, while others add links to that graph, close its
//! streams, and delete those that have been cancelled.
//!
//! A cascade closes a stream before it reads its links. So however the calls interleave, it must
//! close exactly what the acknowledged links lead to.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::*;

use super::stage::{Stage, calmly};
use super::world::*;
use crate::shorthand::{claim_now, job, link, text};

const ROOT: &str = "in0";
/// The caller's rights cover every stream but those whose names begin with this.
const OUTSIDE: &str = "out";
/// A cascade reads this many links, or forgets this many visits, at a time.
const ROWS_PER_READ: usize = 256;

struct Graph<'a> {
    world: &'a World,
    /// The streams that get more links during the cascade. They are never deleted.
    lasting: Vec<String>,
    /// The streams that are deleted as soon as they are cancelled.
    fleeting: Vec<String>,
    /// Every stream, with the targets of its acknowledged links.
    links: RefCell<BTreeMap<StreamRef, Vec<StreamRef>>>,
    completed: RefCell<BTreeSet<StreamRef>>,
    /// Whether the cancel is made with narrowed rights.
    is_narrowed: Cell<bool>,
    was_denied: Cell<bool>,
    /// What the cancel was answered, unless its answer was lost.
    answer: RefCell<Option<Cancelled>>,
}

/// Where a cascade must come to.
struct Reached {
    closed: BTreeSet<StreamRef>,
    left: BTreeSet<StreamRef>,
}

pub fn play(world: &World) {
    let graph = &calmly(world, Graph::build(world));
    let has_rival = world.dice.one_in(6);
    let mut stage = Stage::stormy(world);
    stage.add(graph.cancel());
    for producer in ["p", "q"] {
        stage.add(graph.grow(producer));
    }
    for name in &graph.fleeting {
        stage.add_endless(delete_once_closed(world, stream(name)));
    }
    if has_rival {
        stage.add(graph.cancel_again());
    }
    stage.run_to_end();
    calmly(world, graph.check(has_rival));
}

impl<'a> Graph<'a> {
    async fn build(world: &'a World) -> Graph<'a> {
        let (dice, engine) = (&world.dice, world.engine());
        let named = |prefix, count| (0..count).map(|index| format!("{prefix}{index}")).collect();
        let (links, completed, was_denied, answer) = Default::default();
        let graph = Graph {
            world,
            lasting: named("in", 2 + dice.below(6)),
            fleeting: named("in-fleeting", dice.below(3)),
            links,
            completed,
            is_narrowed: Cell::new(!dice.one_in(3)),
            was_denied,
            answer,
        };
        let send = async |append: Append| {
            let ack = engine.append(NS, append.clone()).await.unwrap();
            graph.note(append, ack);
        };
        // The links that matter then lie on both sides of the end of the first read.
        if dice.one_in(12) {
            let padding = vec![link("x", "in-leaf"); ROWS_PER_READ - dice.below(4)];
            send(Append::new(stream(ROOT), padding)).await;
        }

        let worker = start_fleeting_job(&engine).await;
        let parents = [StreamRef::of_job(worker.job).to_string(), "out-closed".into()];
        let parents = [&graph.lasting[..], &graph.fleeting, &parents].concat();
        let mut targets = parents.clone();
        targets.extend(dice.one_in(6).then(|| "out-open".into()));
        for parent in &parents {
            let count = 1 + dice.below(if parent == ROOT { 5 } else { 3 });
            let mut entries: Vec<_> = (0..count).map(|_| graph.entry(&targets)).collect();
            let parent = stream(parent);
            let is_done = parent == stream("out-closed")
                || graph.lasting[1..].iter().any(|it| stream(it) == parent) && dice.one_in(4);
            entries.extend(is_done.then_some(Entry::Close(Outcome::Completed(None))));
            let producer = identity(&Name::WORKER, worker.attempt, 0);
            send(Append { producer, ..Append::new(parent, entries) }).await;
        }
        send(Append::new(stream("out-open"), vec![link("x", "in-behind-out")])).await;
        graph
    }

    fn entry(&self, targets: &[String]) -> Entry {
        match (self.world.dice.below(8), job("idle")) {
            (0, _) => text("x"),
            (1, unlinked) => unlinked,
            (2, Entry::Job(job)) => Entry::Job(Box::new(NewJob { link: Some(name("j")), ..*job })),
            _ => link("x", &self.world.dice.pick(targets)),
        }
    }

    fn note(&self, append: Append, ack: Ack) {
        let (mut links, mut jobs) = (self.links.borrow_mut(), ack.jobs.iter());
        links.entry(append.stream.clone()).or_default();
        for entry in append.entries.decode() {
            let (target, is_linked) = match entry {
                Entry::Open(link) => (link.stream, true),
                Entry::Job(job) => (StreamRef::of_job(*jobs.next().unwrap()), job.link.is_some()),
                Entry::Close(_) => {
                    self.completed.borrow_mut().insert(append.stream.clone());
                    continue;
                }
                _ => continue,
            };
            links.entry(target.clone()).or_default();
            links.get_mut(&append.stream).unwrap().extend(is_linked.then_some(target));
        }
        self.world.told.borrow_mut().note_acknowledged(append, ack);
    }

    /// Links and closes streams, ahead of the cascade or behind it as chance has it.
    async fn grow(&self, producer: &str) {
        let (world, dice) = (self.world, &self.world.dice);
        for index in 0..dice.below(7) {
            let id = format!("{producer}{index}");
            let targets = [dice.pick(&self.lasting), format!("in-{id}"), "out-open".into()];
            let parent = dice.pick(&self.lasting);
            let entries = match dice.below(200) {
                0 => (0..=ROWS_PER_READ).map(|index| link("x", &format!("out{index}"))).collect(),
                1..30 if parent != ROOT => vec![Entry::Close(Outcome::Completed(None))],
                _ => vec![self.entry(&targets)],
            };
            let producer = identity(&name(&id), 1, 0);
            let append = Append { producer, ..Append::new(stream(&parent), entries) };
            match world.call(async |engine| engine.append(NS, append.clone()).await).await {
                Ok(ack) => self.note(append, ack),
                Err(error) => assert!(matches!(error.kind(), ErrorKind::Closed { .. }), "{error}"),
            }
        }
    }

    fn request(&self) -> Cancel {
        let reach =
            Reach { workflow_prefixes: vec![name("in")], all_queues: true, ..Reach::default() };
        Cancel {
            stream: stream(ROOT),
            cascade: true,
            within: self.is_narrowed.get().then_some(reach),
        }
    }

    /// Never repeats a cancel that has been committed, since that must finish by itself.
    async fn cancel(&self) {
        let world = self.world;
        loop {
            pause().await;
            let must_be_denied = !self.reached(self.is_narrowed.get()).left.is_empty();
            let answer = unless_passing(world.engine().cancel(NS, self.request()).await);
            if let Some(Ok(cancelled)) = answer {
                assert!(!must_be_denied, "the cascade was not denied");
                self.answer.replace(Some(cancelled));
                return;
            }
            world.settle().await;
            let has_begun = world.info(&stream(ROOT)).await.unwrap().state != StreamState::Open;
            if let Some(Err(error)) = answer {
                assert!(*error.kind() == ErrorKind::Denied && !has_begun, "{error}");
                assert!(self.is_narrowed.replace(false), "{error}");
                self.was_denied.set(true);
            }
            if has_begun {
                return;
            }
        }
    }

    /// Sends a second cascade after the first.
    async fn cancel_again(&self) {
        self.world.await_close(&stream(ROOT)).await.unwrap();
        let cancel = async |engine: &Engine| engine.cancel(NS, self.request()).await;
        if let Err(error) = self.world.call(cancel).await {
            assert_eq!(*error.kind(), ErrorKind::Denied);
        }
    }

    fn reached(&self, is_narrowed: bool) -> Reached {
        let (links, completed) = (self.links.borrow(), self.completed.borrow());
        let (mut seen, mut left, mut next) = (BTreeSet::new(), BTreeSet::new(), vec![stream(ROOT)]);
        while let Some(stream) = next.pop() {
            if is_narrowed && stream.as_str().starts_with(OUTSIDE) && !completed.contains(&stream) {
                left.insert(stream);
            } else if seen.insert(stream.clone()) {
                next.extend(links[&stream].iter().cloned());
            }
        }
        Reached { closed: &seen - &completed, left }
    }

    async fn check(&self, has_rival: bool) {
        let (engine, Reached { closed, left }) =
            (self.world.engine(), self.reached(self.is_narrowed.get()));
        let has_cause = !self.reached(true).left.is_empty();
        assert!(has_cause || !self.was_denied.get(), "a cascade within its rights was denied");
        // Two cascades share the work, so neither has the whole count.
        if let Some(answer) = self.answer.take().filter(|_| !has_rival) {
            let (streams, left) = (closed.len() as u64, left.len() as u64);
            let expected = Cancelled { streams, left, state: StreamState::Cancelled };
            assert_eq!(answer, expected, "the cascade's counts");
        }
        engine.cleaned().await.unwrap();
        let completed = self.completed.take();
        for name in self.links.take().into_keys() {
            let expected = match (closed.contains(&name), completed.contains(&name)) {
                (true, _) => StreamState::Cancelled,
                (_, true) => StreamState::Completed,
                _ => StreamState::Open,
            };
            let is_fleeting =
                name.is_reserved() || self.fleeting.iter().any(|it| stream(it) == name);
            match engine.get_stream(NS, GetStream { stream: name.clone() }).await {
                Ok(info) => assert_eq!(info.state, expected, "{name} after the cascade"),
                Err(error) => assert!(is_fleeting && closed.contains(&name), "{error}"),
            }
        }
    }
}

/// Starts a job that expires the moment that it is cancelled, with all the links in its stream.
async fn start_fleeting_job(engine: &Engine) -> Lease {
    let (queue, changes) = (name("fleeting"), QueueChanges::default());
    let changes =
        QueueChanges { lease: Some(YEAR), keep_finished: Some(Duration::ZERO), ..changes };
    engine.configure_queue(NS, ConfigureQueue { queue: queue.clone(), changes }).await.unwrap();
    let jobs = vec![PlainJob { payload: Data::text("parent"), options: JobOptions::default() }];
    engine.enqueue(NS, Enqueue { queue, jobs, idempotency_key: None }).await.unwrap();
    engine.claim(NS, claim_now("fleeting", 1)).await.unwrap().jobs[0].lease
}

/// Uses no force, so the engine must keep the stream until the cascade has followed its links.
async fn delete_once_closed(world: &World, stream: StreamRef) {
    world.await_close(&stream).await.unwrap();
    let delete = Delete { stream, stream_id: None, force: false };
    for _ in 0..10 {
        match world.call(async |engine| engine.delete(NS, delete.clone()).await).await {
            Err(error) if *error.kind() == ErrorKind::Blocked => {}
            Err(error) => return assert_eq!(*error.kind(), ErrorKind::NotFound),
            Ok(()) => return,
        }
    }
}
