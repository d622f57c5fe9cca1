//! Groups that are applied while the one before them is being synced.

use std::sync::{Arc, mpsc};

use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_engine::{MemoryStore, Store};
use anabranch_types::*;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::rig::*;

const BULK: u64 = 100;

#[derive(Clone, Copy)]
enum Fate {
    Succeeds,
    Fails { lands: bool },
}

/// Holds its first write of the journal until it is told that write's fate.
struct SlowDisk {
    rows: MemoryStore,
    fate: Mutex<Option<mpsc::Receiver<Fate>>>,
    syncs: Semaphore,
    lookups: Semaphore,
}

impl Store for SlowDisk {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.lookups.add_permits(1);
        self.rows.get(space, keys)
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.rows.scan(space, range, budget)
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        if space == Space::Journal {
            self.syncs.add_permits(1);
            let held = self.fate.lock().take();
            if let Some(Fate::Fails { lands }) = held.and_then(|fate| fate.recv().ok()) {
                lands.then(|| self.rows.write(space, batch)).transpose()?;
                return Err(Error::unavailable("no space left"));
            }
        }
        self.rows.write(space, batch)
    }

    fn recover(&self, _: Space) -> Result<()> {
        Ok(())
    }

    fn close(&self) {}
}

fn numbered(to: &str, sequence: u64) -> Append {
    batch(to, "p", (1, sequence), vec![text(sequence)])
}

async fn length(rig: &Rig, of: &str) -> Offset {
    match rig.engine.get_stream(NS, GetStream { stream: stream(of) }).await {
        Err(error) if *error.kind() == ErrorKind::NotFound => 0,
        info => info.unwrap().next,
    }
}

/// Sends a bulk of appends, and two more requests that build on it while its sync is held. Gives
/// the answers to the three, and the number of syncs that followed the first.
async fn overlap(fate: Fate) -> (Rig, Vec<Result<Vec<Result<Ack>>>>, usize) {
    let (decide, held) = mpsc::channel();
    let (rows, syncs, lookups) = (MemoryStore::default(), Semaphore::new(0), Semaphore::new(0));
    let disk = Arc::new(SlowDisk { rows, fate: Some(held).into(), syncs, lookups });
    let rig = Rig::on(disk.clone(), usize::MAX);
    let submit =
        async |appends| rig.engine.append_session(NS).await.unwrap().submit(appends).await.unwrap();

    let mut pending = vec![submit((0..BULK).map(|number| numbered("s", number)).collect()).await];
    disk.syncs.acquire().await.unwrap().forget();
    for (sequence, new_stream) in [(BULK, "t"), (BULK + 1, "u")] {
        disk.lookups.forget_permits(usize::MAX);
        pending.push(submit(vec![numbered("s", sequence), numbered(new_stream, 0)]).await);
        // The writer looks for the new stream as it applies the request.
        disk.lookups.acquire().await.unwrap().forget();
    }
    assert_eq!(length(&rig, "s").await, 0, "nothing is seen before it is durable");

    decide.send(fate).unwrap();
    let answers = futures::future::join_all(pending).await;
    (rig, answers, disk.syncs.available_permits())
}

#[tokio::test]
async fn requests_that_come_during_a_sync_build_on_it_and_share_the_next() {
    let (mut rig, answers, later_syncs) = overlap(Fate::Succeeds).await;
    let firsts = answers.iter().map(|acks| acks.as_ref().unwrap()[0].as_ref().unwrap().first);
    assert_eq!((firsts.collect::<Vec<_>>(), later_syncs), (vec![0, BULK, BULK + 1], 1));
    rig.reopen().await;
    assert_eq!([length(&rig, "s").await, length(&rig, "u").await], [BULK + 2, 1]);
}

#[tokio::test]
async fn what_was_built_on_a_failed_sync_is_refused_and_never_stored() {
    for lands in [false, true] {
        let (mut rig, answers, _) = overlap(Fate::Fails { lands }).await;
        let kinds: Vec<_> = answers.into_iter().map(|it| it.unwrap_err().kind().clone()).collect();
        assert_eq!(
            kinds,
            [ErrorKind::Indeterminate, ErrorKind::Unavailable, ErrorKind::Unavailable]
        );
        assert_eq!(rig.engine.append(NS, numbered("s", 0)).await.unwrap().duplicate, lands);
        rig.reopen().await;
        let lengths = [length(&rig, "s").await, length(&rig, "t").await, length(&rig, "u").await];
        assert_eq!(lengths, [if lands { BULK } else { 1 }, 0, 0]);
    }
}
