//! The queue in front of the writer.

use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Request;

/// A group takes no more requests past this size, which bounds the copies made of it.
const GROUP_BYTES: usize = 4 << 20;

pub enum Message {
    /// The permit is the request's share of the bytes that may be waiting.
    Request(Box<dyn Request>, OwnedSemaphorePermit),
    Stop,
}

pub struct Inbox(pub UnboundedReceiver<Message>);

#[derive(Default)]
pub struct Group {
    pub requests: Vec<Box<dyn Request>>,
    pub is_last: bool,
    /// Held until the requests have been answered.
    room: Option<OwnedSemaphorePermit>,
}

impl Inbox {
    pub async fn wait(&mut self) -> Message {
        self.0.recv().await.unwrap_or(Message::Stop)
    }

    /// Takes what is waiting, after a `first` message that has been received already.
    pub fn take(&mut self, mut first: Option<Message>, most: usize) -> Group {
        let mut group = Group::default();
        while group.requests.len() < most
            && group.room.as_ref().is_none_or(|room| room.num_permits() < GROUP_BYTES)
            && let Some(message) = first.take().or_else(|| self.0.try_recv().ok())
        {
            let Message::Request(request, permit) = message else {
                group.is_last = true;
                break;
            };
            group.requests.push(request);
            match &mut group.room {
                Some(room) => room.merge(permit),
                None => group.room = Some(permit),
            }
        }
        group
    }
}
