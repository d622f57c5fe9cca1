//! Lets two stages of a pass over a store run side by side.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use anabranch_types::{Error, Result};

/// Runs `produce` on this thread and `consume` on another, with room for `depth` items between them.
pub fn pipe<T: Send, Produced, Consumed: Send>(
    depth: usize,
    produce: impl FnOnce(SyncSender<T>) -> Result<Produced>,
    consume: impl FnOnce(Receiver<T>) -> Result<Consumed> + Send,
) -> Result<(Produced, Consumed)> {
    let (sender, receiver) = sync_channel(depth);
    thread::scope(|scope| {
        let consumer = thread::Builder::new()
            .spawn_scoped(scope, move || consume(receiver))
            .map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        let produced = produce(sender);
        // The consumer's error comes first, since it is why the producer could not send.
        let consumed = consumer.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok((produced?, consumed))
    })
}

pub fn send<T>(sender: &SyncSender<T>, item: T) -> Result<()> {
    sender.send(item).map_err(|_| Error::unavailable("the next stage has stopped"))
}
