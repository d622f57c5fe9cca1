//! Deletes a stream whose time has come. Use of a stream never moves its one timer: a timer that
//! finds itself early sets the next.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Expiry, Name, Result, StreamId, StreamInfo};

use super::retention;
use crate::Engine;
use crate::state::{Address, Head, Transaction};
use crate::timers::Timer;

/// So the timer of a stream that was deleted by hand does not stay for years.
const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
/// How soon an expiry that a consumer or a job stopped is tried again.
const BLOCKED_WAIT: Duration = Duration::from_secs(60);
/// Keeps a watched stream with next to no idle time from keeping the writer busy.
const MIN_WATCHED_WAIT: Duration = Duration::from_secs(1);

pub fn schedule(transaction: &mut Transaction, address: &Address, head: &Head) -> Result<()> {
    let Some(expires) = head.expires() else { return Ok(()) };
    let wait = expires.since(transaction.wall).min(MAX_WAIT);
    Timer::Expire(address.clone(), head.id).set(transaction, wait)
}

pub fn on_timer(transaction: &mut Transaction, address: Address, id: StreamId) -> Result<()> {
    let Some(head) = transaction.head(&address)?.filter(|head| head.id == id) else {
        return Ok(());
    };
    if head.expires().is_none_or(|expires| expires > transaction.wall) {
        return schedule(transaction, &address, &head);
    }
    let wait = match head.settings().and_then(|settings| settings.expiry) {
        Some(Expiry::Idle(idle)) if transaction.is_watched(&address) => {
            renew(transaction, address.clone(), head);
            idle.clamp(MIN_WATCHED_WAIT, MAX_WAIT)
        }
        _ if retention::obstacle(transaction.view(), &head)?.is_some() => BLOCKED_WAIT,
        _ => return retention::remove(transaction, address, &head, false),
    };
    Timer::Expire(address, id).set(transaction, wait)
}

/// Makes sure that a stream which has just been read has its whole idle time ahead of it.
pub async fn note_read(engine: &Engine, namespace: &Name, info: &StreamInfo) {
    let Some(Expiry::Idle(idle)) = info.settings.expiry else { return };
    let needed = Some(engine.time().wall().after(idle));
    if info.expires >= needed {
        return;
    }
    let (address, id) = (Address::new(namespace, info.stream.clone()), info.id);
    let rule = move |transaction: &mut Transaction| {
        let head = transaction.head(&address)?;
        if let Some(head) = head.filter(|head| head.id == id && head.expires() < needed) {
            renew(transaction, address, head);
        }
        Ok(())
    };
    // Reads go on while the store takes no writes, and the writer has reported why.
    let _ = engine.commit(0, rule).await;
}

fn renew(transaction: &mut Transaction, address: Address, mut head: Head) {
    if let Some(declared) = &mut head.declared {
        Arc::make_mut(declared).renewed = transaction.wall;
    }
    transaction.put_head(address, head);
}
