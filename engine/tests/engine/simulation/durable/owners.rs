//! Each job has an owner, who reads its stream to the end and does what the job needs from outside.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

use anabranch_types::*;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::future::LocalBoxFuture;
use futures::stream::FusedStream;
use futures::{FutureExt, StreamExt};

use super::script::*;
use crate::shorthand::batch;
use crate::simulation::flaw::Flaw;
use crate::simulation::world::*;

type Task<'a> = LocalBoxFuture<'a, ()>;

/// Ends once the job, its successors and all that they spawned have ended.
pub fn look_after<'a>(cast: &'a Cast, called: String, first: JobId) -> Task<'a> {
    let (world, (tasks, started)) = (cast.world, mpsc::unbounded());
    let own = async move {
        let (signals, sent) = (signals(&cast.script(&called)), Cell::new(0));
        let mut job = first;
        loop {
            cast.chains.borrow_mut().entry(called.clone()).or_default().push(job);
            let (outcome, (), ()) = futures::join!(
                read_to_the_end(cast, job, &tasks),
                signal(world, first, signals, &sent),
                cancel_now_and_then(world, job)
            );
            if !matches!(outcome, Outcome::Failed(_)) {
                return;
            }
            job = retry(world, job).await;
        }
    };
    futures::future::join(own, run_side_by_side(started)).map(drop).boxed_local()
}

/// Polls tasks in the order in which they came. The order in which the engine wakes them does not
/// follow from the seed.
async fn run_side_by_side(mut started: UnboundedReceiver<Task<'_>>) {
    let mut tasks = Vec::new();
    poll_fn(|context| {
        while let Poll::Ready(Some(task)) = started.poll_next_unpin(context) {
            tasks.push(task);
        }
        tasks.retain_mut(|task| task.poll_unpin(context).is_pending());
        if tasks.is_empty() && started.is_terminated() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

async fn read_to_the_end<'a>(
    cast: &'a Cast<'a>,
    job: JobId,
    tasks: &UnboundedSender<Task<'a>>,
) -> Outcome {
    let mut read = Read { wait: ENDLESS, ..Read::new(StreamRef::of_job(job)) };
    loop {
        let page = cast.world.call(async |engine| engine.read(NS, read.clone()).await).await;
        let page = page.unwrap().decode().unwrap();
        read.from = Some(page.next);
        for Record { body, .. } in page.records {
            let task = match body {
                Body::Close(outcome) => return outcome,
                Body::Job(child) => look_after(cast, text_of(&child.payload).into(), child.id),
                Body::Data(data) if data.header(JOB_EVENT_HEADER) == Some("waiting") => {
                    let wait: Wait = serde_json::from_slice(&data.bytes).unwrap();
                    end_gates(cast.world, wait.streams).boxed_local()
                }
                _ => continue,
            };
            tasks.unbounded_send(task).ok().unwrap();
        }
    }
}

async fn end_gates(world: &World, streams: Vec<StreamRef>) {
    for stream in streams {
        let is_its_kind = |gate: &Gate| format!("{gate:?}") == stream.workflow_id();
        let Some(gate) = Gate::ALL.into_iter().find(is_its_kind) else { continue };
        world.dawdle().await;
        if gate != Gate::Deleted {
            let close = batch(stream.as_str(), "p", (1, 0), vec![Entry::Close(gate.outcome())]);
            world.call(async |engine| engine.append(NS, close.clone()).await).await.unwrap();
        }
        if gate != Gate::Closed {
            let delete = Delete { stream, stream_id: None, force: false };
            let deleted = world.call(async |engine| engine.delete(NS, delete.clone()).await).await;
            assert!(deleted.err().is_none_or(|error| *error.kind() == ErrorKind::NotFound));
        }
    }
}

/// Always signals the first job of a chain, and stops while the last is dead or finished.
async fn signal(world: &World, job: JobId, count: usize, sent: &Cell<usize>) {
    while sent.get() < count {
        for _ in 0..world.dice.pick(&[0, 1, 30]) {
            world.dawdle().await;
        }
        let number = sent.get().to_string();
        let idempotency_key = (world.flaw != Some(Flaw::SignalsHaveNoKeys)).then(|| name(&number));
        let signal = Signal { job, name: name(SIGNAL), data: Data::text(number), idempotency_key };
        match world.call(async |engine| engine.signal(NS, signal.clone()).await).await {
            Ok(_) => sent.set(sent.get() + 1),
            Err(error) => return assert_eq!(*error.kind(), ErrorKind::Conflict, "{error}"),
        }
    }
}

async fn cancel_now_and_then(world: &World, job: JobId) {
    if !world.dice.one_in(6) {
        return;
    }
    for _ in 0..world.dice.pick(&[1, 20, 60]) {
        world.dawdle().await;
    }
    let _maybe_finished = world.call(async |it| it.cancel_job(NS, JobRef { job }).await).await;
    if info(world, job).await.state != JobState::Cancelled {
        return;
    }
    world.settle().await;
    let request = ReadJournal { job, from: 0, wait: None };
    let journal = world.call(async |engine| engine.read_journal(NS, request.clone()).await).await;
    for child in journal.unwrap().entries.into_iter().filter_map(|entry| entry.job) {
        assert!(info(world, child).await.state.is_final(), "a child outlived its cancelled parent");
    }
}

/// Gives the successor. A retry whose answer was lost is refused when it comes again.
async fn retry(world: &World, job: JobId) -> JobId {
    world.dawdle().await;
    let dead = DeadJobs { queue: name(QUEUE), job: Some(job) };
    let retried = world.call(async |engine| engine.retry_dead(NS, dead.clone()).await).await;
    assert!(retried.err().is_none_or(|error| *error.kind() == ErrorKind::Conflict));
    info(world, job).await.successor.unwrap()
}

async fn info(world: &World, job: JobId) -> JobInfo {
    world.call(async |engine| engine.get_job(NS, JobRef { job }).await).await.unwrap()
}
