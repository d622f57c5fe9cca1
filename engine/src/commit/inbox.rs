//! The queue in front of the writer, and the groups that are taken from it.

use std::time::Instant;

use anabranch_types::Result;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Request;
use crate::metrics::Meters;
use crate::state::Transaction;

/// A group takes no more requests past this size, which bounds the copies made of it.
const GROUP_BYTES: usize = 4 << 20;

pub enum Message {
    /// The permit is the request's share of the bytes that may be waiting.
    Request(Box<dyn Request>, OwnedSemaphorePermit),
    Stop,
}

pub struct Inbox {
    messages: UnboundedReceiver<Message>,
    /// Received, and not yet taken. A stop is never taken.
    next: Option<Message>,
}

/// Requests that share one commit.
#[derive(Default)]
pub struct Group {
    requests: Vec<Box<dyn Request>>,
    applied: usize,
    began: Option<Instant>,
    /// Held until the requests have been answered.
    room: Option<OwnedSemaphorePermit>,
}

impl Inbox {
    pub fn new(messages: UnboundedReceiver<Message>) -> Inbox {
        Inbox { messages, next: None }
    }

    /// Waits for a message. Safe to cancel.
    pub async fn wait(&mut self) {
        if self.next.is_none() {
            self.next = Some(self.messages.recv().await.unwrap_or(Message::Stop));
        }
    }

    pub fn has_request(&mut self) -> bool {
        self.next = self.next.take().or_else(|| self.messages.try_recv().ok());
        matches!(self.next, Some(Message::Request(..)))
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.next, Some(Message::Stop))
    }

    /// Adds what is waiting, until the group is full or has `most` requests. False if that is none.
    pub fn fill(&mut self, group: &mut Group, most: usize) -> bool {
        let before = group.len();
        while group.len() < most
            && group.room.as_ref().is_none_or(|room| room.num_permits() < GROUP_BYTES)
            && self.has_request()
            && let Some(Message::Request(request, permit)) = self.next.take()
        {
            group.began.get_or_insert_with(Instant::now);
            group.requests.push(request);
            match &mut group.room {
                Some(room) => room.merge(permit),
                None => group.room = Some(permit),
            }
        }
        group.len() > before
    }
}

impl Group {
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    /// Applies the requests that have joined since the last call.
    pub fn apply(&mut self, transaction: &mut Transaction) {
        self.requests[self.applied..].iter_mut().for_each(|request| request.apply(transaction));
        self.applied = self.len();
    }

    pub fn answer(self, committed: &Result<()>, meters: &Meters) {
        self.began.into_iter().for_each(|began| meters.commits.stop(began));
        self.requests.into_iter().for_each(|request| request.answer(committed.clone()));
    }
}
