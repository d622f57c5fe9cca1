//! An ordered pipeline of appends. Each submission crosses to the writer as one request, so the
//! hand-over is paid once for all its batches.

use std::sync::Arc;

use anabranch_types::{
    Ack, Append, AppendSession, Error, ErrorKind, Name, PendingAcks, Result, StoppedLanes,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::engine::Engine;
use super::runner::answered;
use super::saves;
use crate::commit::{Applied, Request, reply};
use crate::log::SubmissionCache;
use crate::ops::append::append;
use crate::ops::prepare::Prepared;
use crate::schema::{Address, Head};
use crate::state::Transaction;

pub struct Session {
    engine: Engine,
    namespace: Name,
    stops: Arc<Mutex<Stops>>,
}

/// What must not land any more. Only the writer touches it, so it is in commit order.
#[derive(Default)]
struct Stops {
    lanes: StoppedLanes,
    session: bool,
}

impl Session {
    pub fn new(engine: Engine, namespace: Name) -> Session {
        Session { engine, namespace, stops: Arc::default() }
    }
}

#[async_trait]
impl AppendSession for Session {
    async fn submit(&mut self, appends: Vec<Append>) -> Result<PendingAcks> {
        let (mut batches, mut bytes) = (Vec::with_capacity(appends.len()), 0);
        for mut append in appends {
            let (lane, save) = (append.lane, append.save.take());
            let mut batch = Prepared::new(self.engine.limits(), &self.namespace, append);
            if let Ok(batch) = &mut batch {
                bytes += batch.bytes();
                if let Some(save) = save {
                    // Few appends have a save, and this future is large.
                    let save = Box::pin(saves::prepare(&self.engine, &self.namespace, *save));
                    batch.save = match save.await {
                        Err(error) if error.is_retryable() => return Err(error),
                        save => Some(save),
                    };
                }
            }
            batches.push((lane, batch));
        }
        let (caller, answer) = oneshot::channel();
        let submission =
            Submission { batches, acks: Ok(Vec::new()), stops: self.stops.clone(), caller };
        self.engine.runner().submit(bytes, Box::new(submission)).await?;
        Ok(Box::pin(answered(answer)))
    }
}

struct Submission {
    batches: Vec<(u64, Result<Prepared>)>,
    acks: Result<Vec<Result<Ack>>>,
    stops: Arc<Mutex<Stops>>,
    caller: oneshot::Sender<Result<Vec<Result<Ack>>>>,
}

impl Request for Submission {
    fn apply(&mut self, transaction: &mut Transaction) -> Applied {
        let mut stops = self.stops.lock();
        self.acks = apply_in_order(transaction, std::mem::take(&mut self.batches), &mut stops);
        stops.session |= self.acks.is_err();
        Applied::Done
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        self.stops.lock().session |= committed.is_err();
        let _ = self.caller.send(reply(committed, self.acks));
    }
}

fn apply_in_order(
    transaction: &mut Transaction,
    batches: Vec<(u64, Result<Prepared>)>,
    stops: &mut Stops,
) -> Result<Vec<Result<Ack>>> {
    stops.lanes.check_room()?;
    if stops.session {
        return Err(Error::unavailable("this append session has ended: open another and resend"));
    }
    let (mut acks, mut batches) = (Vec::with_capacity(batches.len()), batches.into_iter());
    let (mut has_prefetched, mut cache) = (false, SubmissionCache::default());
    transaction.reserve(batches.len());
    transaction.warm_heads(addresses(batches.as_slice()));
    while let Some((lane, batch)) = batches.next() {
        let changes = transaction.changes();
        let ack = stops.lanes.check(lane).and(batch).and_then(|batch| {
            let head = head_of(
                transaction,
                &batch.batch.address,
                batches.as_slice(),
                &mut has_prefetched,
            )?;
            transaction.atomically(|transaction| append(transaction, head, batch, &mut cache))
        });
        match &ack {
            // A passing failure is no refusal. The batches before this one may still land.
            Err(error) if error.is_retryable() => {
                return Err(Error::new(ErrorKind::Indeterminate, error.message()));
            }
            // It met damage midway, so nothing of this group will be written.
            Err(error) if transaction.changes() != changes => return Err(error.clone()),
            Err(_) => stops.lanes.stop(lane),
            Ok(_) => {}
        }
        acks.push(ack);
    }
    Ok(acks)
}

/// The first head that is not in memory is fetched together with those of the `later` batches.
fn head_of(
    transaction: &Transaction,
    address: &Address,
    later: &[(u64, Result<Prepared>)],
    has_prefetched: &mut bool,
) -> Result<Option<Head>> {
    if let Some(head) = transaction.recent_head(address) {
        return Ok(head);
    }
    if !std::mem::replace(has_prefetched, true) {
        transaction.prefetch_heads(addresses(later).chain([address]));
    }
    transaction.head(address)
}

fn addresses(batches: &[(u64, Result<Prepared>)]) -> impl Iterator<Item = &Address> {
    batches.iter().flat_map(|(_, batch)| batch).map(|prepared| &prepared.batch.address)
}
