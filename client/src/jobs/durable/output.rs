//! Routes a job's output: it is sent as that of the step which writes it, or muted if a replay repeats it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anabranch_types::{
    Ack, Entry, Error, JOB_PREFIX, Name, Result, StreamId, StreamLink, StreamRef,
};

use super::journal::{Journal, Phase, State};
use super::scope::{self, Muted};
use super::turns::Order;
use crate::producer::Route;
use crate::{Batch, PendingAck, StreamProducer};

/// The producer that a handler writes its job's own stream with.
pub fn routed(journal: &Arc<Journal>) -> StreamProducer {
    journal.producer().routed(Arc::new(Output(journal.clone())))
}

struct Output(Arc<Journal>);

impl Route for Output {
    fn append(&self, batch: Batch) -> PendingAck {
        let (journal, step) = (&self.0, self.0.current_step());
        write(journal, step.as_ref(), batch, |batch| journal.queue(step.as_ref(), batch))
    }

    fn child(&self, name: &str) -> Result<StreamProducer> {
        let (journal, step, name) = (&self.0, self.0.current_step(), Name::new(name)?);
        let producer = {
            let mut state = journal.state.lock();
            state.child_count += 1;
            let topic = format!("{}.{}", journal.lease.attempt, state.child_count);
            let stream =
                StreamRef::new(&format!("{JOB_PREFIX}{}", journal.lease.job), &topic, None)?;
            let producer = journal.producer_of(stream);
            state.note_child(step.as_ref(), &producer);
            producer
        };
        // The engine closes the stream whatever happens, so followers need never give up on it.
        let link =
            StreamLink::new(name, producer.stream().clone()).with_patience(Default::default());
        let child =
            Child { journal: journal.clone(), step, link, producer, is_linked: false.into() };
        drop(write(journal, child.step.as_ref(), Batch::new(), |_| child.link()));
        Ok(child.producer.clone().routed(Arc::new(child)))
    }
}

/// A child stream. Its link is output of the scope that opened it, and so is a batch that no step writes,
/// such as one from a spawned task.
struct Child {
    journal: Arc<Journal>,
    step: Option<Name>,
    link: StreamLink,
    producer: StreamProducer,
    is_linked: AtomicBool,
}

impl Child {
    fn link(&self) -> PendingAck {
        self.is_linked.store(true, Ordering::Relaxed);
        self.journal.queue(self.step.as_ref(), self.link.clone().into())
    }
}

impl Route for Child {
    fn append(&self, batch: Batch) -> PendingAck {
        let writer = self.journal.current_step().or_else(|| self.step.clone());
        if writer != self.step {
            self.journal.state.lock().note_child(writer.as_ref(), &self.producer);
        }
        write(&self.journal, writer.as_ref(), batch, |batch| {
            // The replay muted the link, and the stream of the earlier run is closed. This one takes over.
            if !self.is_linked.load(Ordering::Relaxed) {
                drop(self.link());
            }
            self.producer.append(batch.by_step(writer.as_ref()))
        })
    }

    fn child(&self, _: &str) -> Result<StreamProducer> {
        Err(Error::invalid("a child stream is opened from its job's own output"))
    }
}

/// Counts a batch, and has it sent unless it is muted. Either way its answer takes a turn, since the
/// handler may go on to a call from there.
fn write(
    journal: &Arc<Journal>,
    step: Option<&Name>,
    mut batch: Batch,
    send: impl FnOnce(Batch) -> PendingAck,
) -> PendingAck {
    let Ok(entries) = &batch.entries else { return send(batch) };
    let has_jobs = entries.iter().any(|entry| matches!(entry, Entry::Job(_)));
    let mut state = journal.state.lock();
    let State { replay, phase, is_quiet, has_unsealed_output, .. } = &mut *state;
    if *phase == Phase::Suspended {
        return PendingAck::later(std::future::pending());
    }
    *is_quiet = false;
    let scope = replay.scope(step.map_or(scope::OUTSIDE, Name::as_str));
    if let Some(Muted { order, jobs }) = scope.count(entries) {
        let stream_id = StreamId(journal.lease.job.0);
        let ack = Ack { stream_id, first: 0, next: 0, duplicate: true, jobs };
        return in_turn(journal, order, async { Ok(ack) });
    }
    if has_jobs {
        batch = batch.traced(journal.trace.as_deref());
        batch = batch.noting_jobs_in(scope.enqueued.get_or_insert_default().clone());
    }
    *has_unsealed_output = true;
    let answer = send(batch);
    // Until a scope has made a call, there is no result that this answer could overtake.
    if scope.has_calls() {
        return in_turn(journal, replay.next_order(), answer);
    }
    answer
}

fn in_turn(
    journal: &Arc<Journal>,
    order: Order,
    answer: impl Future<Output = Result<Ack>> + Send + Sync + 'static,
) -> PendingAck {
    let journal = journal.clone();
    PendingAck::later(async move {
        let (_busy, ack) = (journal.busy(), answer.await?);
        journal.turns.take(order).await;
        Ok(ack)
    })
}
