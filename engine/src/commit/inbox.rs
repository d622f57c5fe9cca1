//! The queue in front of the writer.

use tokio::sync::mpsc::UnboundedReceiver;

use super::group::{Arrival, Group, GroupLimit};

/// What a request, or each item in it, counts for beyond its payload against the bytes that may be
/// waiting.
pub const REQUEST_OVERHEAD_BYTES: usize = 256;

pub enum Message {
    Arrival(Arrival),
    Stop,
}

pub struct Inbox {
    messages: UnboundedReceiver<Message>,
    /// A message that has been received and not yet taken. A stop is never taken.
    next: Option<Message>,
}

impl Inbox {
    pub fn new(messages: UnboundedReceiver<Message>) -> Inbox {
        Inbox { messages, next: None }
    }

    /// Waits for a message. It is safe to cancel.
    pub async fn wait(&mut self) {
        if self.next.is_none() {
            self.next = Some(self.messages.recv().await.unwrap_or(Message::Stop));
        }
    }

    pub fn has_arrival(&mut self) -> bool {
        self.next = self.next.take().or_else(|| self.messages.try_recv().ok());
        matches!(self.next, Some(Message::Arrival(_)))
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.next, Some(Message::Stop))
    }

    /// Adds what is waiting, until the group is full. Gives false if it added nothing.
    pub(super) fn fill(&mut self, group: &mut Group, limit: GroupLimit) -> bool {
        let before = group.len();
        while !group.is_full(limit)
            && self.has_arrival()
            && let Some(Message::Arrival(arrival)) = self.next.take()
        {
            group.add(arrival);
        }
        group.len() > before
    }
}
