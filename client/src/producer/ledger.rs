//! One producer's books: its next sequence, what is unanswered, and what has stopped it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};

use anabranch_types::{
    Ack, Append, BatchIdentity, Entries, Error, ErrorKind, Name, ProducerInfo, Result, StreamId,
    StreamRef, check_limit,
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Batch;
use crate::batch::EnqueuedJobs;
use crate::connection::closed;
use crate::retry::overall;

/// The attempt of a producer that has not written before.
pub const FIRST_ATTEMPT: u32 = 1;

const MAX_UNANSWERED_BYTES: usize = 256 << 20;
/// What a batch and an entry cost beyond their content, in memory or on the wire.
const BATCH_OVERHEAD_BYTES: usize = 96;
const ENTRY_OVERHEAD_BYTES: usize = 32;

pub(super) struct Ledger {
    pub stream: StreamRef,
    pub attempt: u32,
    /// A producer that could not be given an id refuses every batch, with this error.
    pub id: Result<Name>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stream_id: Option<StreamId>,
    next_sequence: u64,
    /// Changes at each refusal. Batches of an earlier lane are never sent again.
    lane: u64,
    /// What ended the lane before this one.
    last_refusal: Option<Error>,
    /// A refusal that the caller has not seen, and its number. Nothing is queued until then.
    unseen: Option<(u64, Error)>,
    refusals: u64,
    /// The latest refusal that has also cost a batch behind it.
    dropped_by: Option<Error>,
    queued: u64,
    answered: u64,
    unanswered_bytes: usize,
    /// Each waits for `answered` to reach its number.
    flushes: Vec<(u64, oneshot::Sender<()>)>,
}

impl State {
    /// Refuses a batch that stands behind a refused one.
    fn drop_behind(&mut self, cause: Error, in_doubt: bool) -> Refusal {
        let error = stopped_by(&cause, in_doubt);
        self.dropped_by = Some(cause);
        Refusal { error, stop: None }
    }
}

fn new_lane() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Ledger {
    pub fn new(stream: StreamRef, id: Result<Name>, standing: ProducerInfo) -> Ledger {
        let ProducerInfo { stream_id, attempt, next_sequence } = standing;
        let state = State { stream_id, next_sequence, lane: new_lane(), ..State::default() };
        Ledger { stream, attempt: attempt.unwrap_or(FIRST_ATTEMPT), id, state: Mutex::new(state) }
    }

    pub fn check_running(&self) -> Result<()> {
        self.state.lock().unseen.as_ref().map_or(Ok(()), |(_, cause)| Err(stopped_by(cause, false)))
    }

    /// Whether the latest refusal was an outage that outlasted the retry time.
    pub fn has_given_up(&self) -> bool {
        self.state.lock().last_refusal.as_ref().is_some_and(Error::is_retryable)
    }

    /// Fails if a batch was ever dropped for the refusal of another, and gives that refusal.
    pub fn check_none_dropped(&self) -> Result<()> {
        self.state.lock().dropped_by.clone().map_or(Ok(()), Err)
    }

    /// `push` hands the batch to the pipeline, or gives it back if the client has been closed.
    pub fn queue(
        self: &Arc<Self>,
        mut batch: Batch,
        push: impl FnOnce(Queued) -> Option<Queued>,
    ) -> PendingAck {
        let (reply, answer) = oneshot::channel();
        let (enqueued, append) = (batch.enqueued.take(), self.encode(batch));
        // Held until the batch is in the pipeline, so that sequences enter it in order.
        let mut state = self.state.lock();
        if let Some((_, cause)) = state.unseen.clone() {
            let _ = reply.send(Err(state.drop_behind(cause, false)));
            return PendingAck(Answer::Sent(answer));
        }
        match append.and_then(|append| place_in_line(append, &state)) {
            Ok(append) => {
                let bytes = size(&append);
                state.next_sequence = state.next_sequence.saturating_add(1);
                state.queued += 1;
                state.unanswered_bytes += bytes;
                let queued = Queued {
                    append,
                    bytes,
                    in_doubt: false,
                    ledger: self.clone(),
                    reply,
                    enqueued,
                };
                let rejected = push(queued);
                drop(state);
                if let Some(queued) = rejected {
                    queued.answer(Err(closed()));
                }
            }
            Err(error) => drop(reply.send(Err(self.stop(&mut state, error)))),
        }
        PendingAck(Answer::Sent(answer))
    }

    /// Encodes the entries once for every resend, and before the lock is taken.
    fn encode(
        &self,
        Batch { entries, expected_offset, digest, save, step, .. }: Batch,
    ) -> Result<Append> {
        let (id, attempt) = (self.id.clone()?, self.attempt);
        let id = match step {
            Some(step) => Name::new(format!("{id}/{step}"))?,
            None => id,
        };
        Ok(Append {
            producer: Some(BatchIdentity { id, attempt, sequence: 0, digest }),
            expected_offset,
            save,
            ..Append::new(self.stream.clone(), Entries::new(&entries?))
        })
    }

    fn stop(self: &Arc<Self>, state: &mut State, error: Error) -> Refusal {
        state.refusals += 1;
        state.unseen = Some((state.refusals, error.clone()));
        Refusal { error, stop: Some((self.clone(), state.refusals)) }
    }

    /// Waits for the answer to every batch queued so far, and leaves a refusal unseen.
    pub async fn answered(&self) -> Result<()> {
        let Some(answered) = self.when_answered() else { return Ok(()) };
        answered.await.map_err(|_| abandoned())
    }

    pub async fn flush(&self) -> Result<()> {
        self.answered().await?;
        self.state.lock().unseen.take().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn when_answered(&self) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.lock();
        (state.answered < state.queued).then(|| {
            let ((wake, woken), queued) = (oneshot::channel(), state.queued);
            state.flushes.push((queued, wake));
            woken
        })
    }
}

/// Gives an append the producer's next sequence and its present lane, if it has room for more.
fn place_in_line(mut append: Append, state: &State) -> Result<Append> {
    check_limit(
        "the size in bytes of this producer's unanswered batches",
        state.unanswered_bytes,
        "`send` waits for room instead",
        MAX_UNANSWERED_BYTES,
    )?;
    if let Some(producer) = &mut append.producer {
        producer.sequence = state.next_sequence;
    }
    append.lane = state.lane;
    Ok(append)
}

fn size(append: &Append) -> usize {
    let identity = |identity: &BatchIdentity| {
        identity.id.len() + identity.digest.as_ref().map_or(0, |digest| digest.len())
    };
    BATCH_OVERHEAD_BYTES
        + append.stream.as_str().len()
        + append.producer.as_ref().map_or(0, identity)
        + append.save.as_ref().map_or(0, |save| save.position.sealed().len())
        + append.entries.bytes().len()
        + append.entries.len() * ENTRY_OVERHEAD_BYTES
}

/// The answer to a batch that stands behind a refused one.
fn stopped_by(cause: &Error, in_doubt: bool) -> Error {
    use ErrorKind::{Closed, Deleted, Fenced, Indeterminate, LeaseLost, Stopped};
    let kind = match cause.kind() {
        // These hold for every later batch as well, and the caller needs to know which it is.
        Closed { .. } | Deleted | Fenced { .. } | LeaseLost => return cause.clone(),
        _ if in_doubt && cause.may_have_written() => Indeterminate,
        _ => Stopped,
    };
    Error::new(kind, format!("an earlier batch of this producer failed: {cause}"))
}

fn abandoned() -> Error {
    Error::new(ErrorKind::Indeterminate, "the runtime stopped before the batch was answered")
}

/// A batch on its way.
pub(crate) struct Queued {
    append: Append,
    pub bytes: usize,
    /// It was sent, and that try's fate is unknown.
    pub in_doubt: bool,
    ledger: Arc<Ledger>,
    reply: oneshot::Sender<Result<Ack, Refusal>>,
    enqueued: Option<EnqueuedJobs>,
}

impl Queued {
    /// What to send, unless a batch before it has been refused.
    pub fn to_send(&self) -> Option<Append> {
        let state = self.ledger.state.lock();
        (state.lane == self.append.lane)
            .then(|| Append { stream_id: state.stream_id, ..self.append.clone() })
    }

    /// For a batch behind a refusal, any error is replaced by one that names that refusal.
    pub fn answer(mut self, answer: Result<Ack>) {
        if let Some((list, ack)) = self.enqueued.take().zip(answer.as_ref().ok()) {
            list.lock().extend(&ack.jobs);
        }
        let mut state = self.ledger.state.lock();
        let answer = match answer {
            Ok(ack) => {
                state.stream_id = Some(ack.stream_id);
                Ok(ack)
            }
            Err(error) => Err(self.refuse(&mut state, error)),
        };
        state.answered += 1;
        state.unanswered_bytes -= self.bytes;
        let answered = state.answered;
        for (_, wake) in state.flushes.extract_if(.., |(queued, _)| *queued <= answered) {
            let _ = wake.send(());
        }
        drop(state);
        let _ = self.reply.send(answer);
    }

    fn refuse(&self, state: &mut State, error: Error) -> Refusal {
        if state.lane != self.append.lane {
            let cause = state.last_refusal.clone().unwrap_or(error);
            return state.drop_behind(cause, self.in_doubt);
        }
        let error = overall(error, self.in_doubt);
        state.lane = new_lane();
        state.next_sequence = self.append.producer.as_ref().map_or(0, |batch| batch.sequence);
        state.last_refusal = Some(error.clone());
        // The batches behind this one are lost from now on, though their own answers come later.
        if state.queued > state.answered + 1 {
            state.dropped_by = Some(error.clone());
        }
        self.ledger.stop(state, error)
    }
}

struct Refusal {
    error: Error,
    /// The producer that it stopped, and its number there.
    stop: Option<(Arc<Ledger>, u64)>,
}

impl Refusal {
    fn mark_seen(self) -> Error {
        if let Some((ledger, number)) = self.stop {
            ledger.state.lock().unseen.take_if(|(unseen, _)| *unseen == number);
        }
        self.error
    }
}

/// A future that gives the answer to a queued batch, once the batch is on disk or has been refused.
/// The batch is sent even if this is dropped and never awaited.
pub struct PendingAck(Answer);

enum Answer {
    Sent(oneshot::Receiver<Result<Ack, Refusal>>),
    Later(Pin<Box<dyn Future<Output = Result<Ack>> + Send + Sync>>),
}

impl PendingAck {
    /// An answer that a job's journal holds back until its turn.
    pub(crate) fn later(
        answer: impl Future<Output = Result<Ack>> + Send + Sync + 'static,
    ) -> PendingAck {
        PendingAck(Answer::Later(Box::pin(answer)))
    }
}

impl Future for PendingAck {
    type Output = Result<Ack>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Ack>> {
        match &mut self.0 {
            Answer::Sent(answer) => Poll::Ready(match ready!(Pin::new(answer).poll(context)) {
                Ok(answer) => answer.map_err(Refusal::mark_seen),
                Err(_) => Err(abandoned()),
            }),
            Answer::Later(answer) => answer.as_mut().poll(context),
        }
    }
}

impl std::fmt::Debug for PendingAck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("PendingAck")
    }
}
