//! The task that carries the batches of all of a namespace's producers over one append session.
//!
//! It sends whatever is waiting as one message, with no timer, so a lone batch leaves at once and
//! a busy client sends few, large messages.

use std::collections::VecDeque;
use std::sync::OnceLock;

use anabranch_types::{Ack, Append, AppendSession, Error, ErrorKind, PendingAcks, Result};
use futures::future;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::ledger::Queued;
use crate::connection::closed;
use crate::retry::{Backoff, Caller};

/// Small enough to stay in a core's cache, and for both ends to work on different messages at once.
/// A batch that is larger travels alone, so that a message refused for its size holds no other.
const MESSAGE_BYTES: usize = 192 << 10;
/// Enough to keep the next commit fed while one is being synced and another answered.
const MESSAGES_IN_FLIGHT: usize = 64;

pub(crate) struct Pipeline {
    caller: Caller,
    /// The task starts with the first batch, and ends once this is dropped and all are answered.
    inbox: OnceLock<mpsc::UnboundedSender<Queued>>,
}

impl Pipeline {
    pub fn new(caller: Caller) -> Pipeline {
        Pipeline { caller, inbox: OnceLock::new() }
    }

    /// Gives the batch back if the client has been closed.
    pub fn push(&self, queued: Queued) -> Option<Queued> {
        let connection = &self.caller.connection;
        let inbox = self.inbox.get_or_init(|| {
            let (sender, inbox) = mpsc::unbounded_channel();
            let outbox = Outbox { inbox, waiting: VecDeque::new() };
            let driver = Driver { caller: self.caller.clone(), sent: Mutex::default() };
            connection.pipelines.spawn(driver.run(outbox));
            sender
        });
        connection.backlog.add(queued.bytes);
        let rejected = inbox.send(queued).err()?.0;
        connection.backlog.remove(rejected.bytes);
        Some(rejected)
    }
}

/// The batches that are still to be sent, oldest first.
struct Outbox {
    waiting: VecDeque<Queued>,
    inbox: mpsc::UnboundedReceiver<Queued>,
}

impl Outbox {
    /// Waits for a batch. False if there will be no more.
    async fn fill(&mut self) -> bool {
        if self.waiting.is_empty() {
            self.waiting.extend(self.inbox.recv().await);
        }
        !self.waiting.is_empty()
    }

    fn pop(&mut self) -> Option<Queued> {
        self.waiting.pop_front().or_else(|| self.inbox.try_recv().ok())
    }

    fn len(&self) -> usize {
        self.waiting.len() + self.inbox.len()
    }
}

struct Driver {
    caller: Caller,
    /// The messages of the present session that have no answer yet, oldest first.
    sent: Mutex<VecDeque<Vec<Queued>>>,
}

impl Driver {
    async fn run(self, mut outbox: Outbox) {
        let work = async {
            let mut backoff = Backoff::default();
            while outbox.fill().await {
                if let Err(error) = self.converse(&mut outbox, &mut backoff).await {
                    self.recover(error, &mut outbox, &mut backoff).await;
                }
            }
            Ok(())
        };
        if self.caller.connection.until_closed(work).await.is_err() {
            outbox.inbox.close();
            self.take_back(&mut outbox, true);
            self.refuse_waiting(&mut outbox, &closed());
        }
    }

    /// Runs one session, until it fails or there is nothing more to do.
    async fn converse(&self, outbox: &mut Outbox, backoff: &mut Backoff) -> Result<()> {
        // A proxy that limits the size of requests counts a whole session as one, and cuts it off
        // without saying why. So what was cut off is first sent in a way that gets an answer.
        let was_cut_off = outbox.waiting.front().is_some_and(|oldest| oldest.in_doubt);
        if was_cut_off && outbox.waiting.front().is_some_and(|it| it.bytes > MESSAGE_BYTES) {
            self.send_in_a_call(outbox).await?;
            *backoff = Backoff::default();
            return Ok(());
        }
        let mut session =
            self.caller.once(|backend, namespace| backend.append_session(namespace)).await?;
        if was_cut_off
            && let appends = self.next_message(outbox)
            && !appends.is_empty()
        {
            self.settle(session.submit(appends).await?.await?)?;
            *backoff = Backoff::default();
        }
        let (in_flight, mut oldest) = mpsc::channel::<PendingAcks>(MESSAGES_IN_FLIGHT - 1);
        let answer = async {
            while let Some(acks) = oldest.recv().await {
                self.settle(acks.await?)?;
                *backoff = Backoff::default();
            }
            Ok(())
        };
        future::try_join(answer, self.submit(&mut *session, outbox, in_flight)).await.map(drop)
    }

    /// Sends the oldest batch outside any session, so that a proxy can refuse it with a status.
    async fn send_in_a_call(&self, outbox: &mut Outbox) -> Result<()> {
        let Some(queued) = outbox.pop() else { return Ok(()) };
        let Some(append) = queued.to_send() else {
            self.refuse([queued], &not_sent());
            return Ok(());
        };
        self.sent.lock().push_back(vec![queued]);
        let call = self.caller.once(|backend, namespace| backend.append(namespace, append.clone()));
        self.settle(vec![call.await])
    }

    async fn submit(
        &self,
        session: &mut dyn AppendSession,
        outbox: &mut Outbox,
        in_flight: mpsc::Sender<PendingAcks>,
    ) -> Result<()> {
        while let Ok(slot) = in_flight.reserve().await
            && outbox.fill().await
        {
            let appends = self.next_message(outbox);
            if appends.is_empty() {
                continue;
            }
            match session.submit(appends).await {
                Ok(acks) => slot.send(acks),
                Err(error) => {
                    // It waits its turn: the messages before this one may yet be answered.
                    slot.send(Box::pin(future::err(error)));
                    break;
                }
            }
        }
        Ok(())
    }

    fn next_message(&self, outbox: &mut Outbox) -> Vec<Append> {
        let expected = outbox.len().min(MESSAGE_BYTES / 256);
        let (mut message, mut appends) =
            (Vec::with_capacity(expected), Vec::with_capacity(expected));
        let mut bytes = 0;
        while let Some(queued) = outbox.pop() {
            if bytes > 0 && bytes + queued.bytes > MESSAGE_BYTES {
                outbox.waiting.push_front(queued);
                break;
            }
            let Some(append) = queued.to_send() else {
                self.refuse([queued], &not_sent());
                continue;
            };
            bytes += queued.bytes;
            appends.push(append);
            message.push(queued);
        }
        if !message.is_empty() {
            self.sent.lock().push_back(message);
        }
        appends
    }

    /// Answers the oldest message's batches. A passing failure of any of them has stopped its lane
    /// in this session, so it ends the session, and the whole message is sent again.
    fn settle(&self, answers: Vec<Result<Ack>>) -> Result<()> {
        let in_doubt = |cause| Error::new(ErrorKind::Indeterminate, cause);
        let mut errors = answers.iter().filter_map(|answer| answer.as_ref().err());
        if let Some(error) = errors.find(|error| error.is_retryable()) {
            return Err(in_doubt(error.message()));
        }
        let message = self.sent.lock().pop_front_if(|sent| sent.len() == answers.len());
        let message = message.ok_or_else(|| in_doubt("the answers do not fit the batches"))?;
        self.answer(message.into_iter().zip(answers));
        Ok(())
    }

    async fn recover(&self, error: Error, outbox: &mut Outbox, backoff: &mut Backoff) {
        let oversized = self.sent.lock().pop_front_if(|_| *error.kind() == ErrorKind::TooLarge);
        self.take_back(outbox, error.may_have_written() || oversized.is_some());
        if let Some(message) = oversized {
            self.refuse(message, &error);
        } else if let Err(error) = self.caller.pause(backoff, error).await {
            self.refuse_waiting(outbox, &error);
            *backoff = Backoff::default();
        }
    }

    /// Puts all that a session left unanswered back in front of the outbox, in order. Its error
    /// speaks only for the oldest message, so the others are always in doubt.
    fn take_back(&self, outbox: &mut Outbox, oldest_in_doubt: bool) {
        for (index, message) in self.sent.lock().drain(..).enumerate().rev() {
            for mut queued in message.into_iter().rev() {
                queued.in_doubt |= index > 0 || oldest_in_doubt;
                outbox.waiting.push_front(queued);
            }
        }
    }

    fn refuse_waiting(&self, outbox: &mut Outbox, error: &Error) {
        let waiting = outbox.len();
        self.refuse(std::iter::from_fn(|| outbox.pop()).take(waiting), error);
    }

    fn refuse(&self, batches: impl IntoIterator<Item = Queued>, error: &Error) {
        self.answer(batches.into_iter().map(|queued| (queued, Err(error.clone()))));
    }

    fn answer(&self, answers: impl Iterator<Item = (Queued, Result<Ack>)>) {
        let mut bytes = 0;
        for (queued, answer) in answers {
            bytes += queued.bytes;
            queued.answer(answer);
        }
        self.caller.connection.backlog.remove(bytes);
    }
}

/// For a batch that stands behind a refused one. Its ledger replaces this with the cause.
fn not_sent() -> Error {
    Error::new(ErrorKind::Stopped, "not sent")
}
