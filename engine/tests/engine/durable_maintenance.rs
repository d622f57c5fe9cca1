//! Jobs in mid-wait go through backups, `verify` and repairs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_engine::{MemoryStore, Store, maintenance};
use anabranch_types::*;
use bytes::Bytes;

use crate::rig::*;
use crate::worker::*;

const HOUR: Duration = Duration::from_hours(1);

/// Four jobs that have each finished two steps, and that wait for a stream, a signal, a time, and a signal
/// after one that has come already. A fifth runs after the first. Gives a backup's copy of their store.
async fn waiting_jobs() -> (Arc<MemoryStore>, Vec<JobId>) {
    let (rig, mut jobs) = (Rig::in_memory(usize::MAX), Vec::new());
    let sleep = Wait { timeout_ms: Some(60_000), ..Wait::default() };
    for wait in [for_streams([stream("gate")]), for_signal("go"), sleep, for_signal("go")] {
        let mut worker = Worker::start(&rig.engine, "run", "q").await.unwrap();
        worker.note("small", JournalEvent::Finished).await.unwrap();
        worker.finish_large_step("large").await.unwrap();
        if jobs.len() == 3 {
            send_signal(&rig.engine, worker.lease.job, "early").await.unwrap();
            worker = worker.die_and_go_on().await.unwrap();
        }
        worker.wait("wait", wait).await.unwrap();
        jobs.push(worker.suspend().await.unwrap());
    }
    jobs.extend(rig.append("run", vec![after_job("later", jobs[0])]).await.jobs);

    let (copy, mut pages) = (Arc::new(MemoryStore::default()), Vec::new());
    let keep = |page| {
        pages.push(Ok(page));
        Ok(())
    };
    rig.engine.backup(keep).unwrap();
    assert_eq!(maintenance::restore(copy.clone(), pages).unwrap().problems, [""; 0]);
    (copy, jobs)
}

/// Brings about all that the jobs wait for, and works those that become ready.
async fn let_waits_end(rig: &Rig, jobs: &[JobId]) -> Vec<JobState> {
    let (engine, mut states) = (&rig.engine, Vec::new());
    rig.append("gate", vec![Entry::Close(Outcome::Completed(None))]).await;
    for job in jobs {
        let _maybe_dead = send_signal(engine, *job, "go").await;
    }
    rig.pass(HOUR).await;
    for ClaimedJob { lease, .. } in engine.claim(NS, claim_now("q", 9)).await.unwrap().jobs {
        let read = ReadJournal { job: lease.job, from: 0, wait: None };
        let entries = engine.read_journal(NS, read).await.unwrap().entries;
        let results = entries.iter().filter(|entry| entry.event == JournalEvent::Finished);
        let sizes = results.map(|entry| entry.data.as_ref().unwrap().bytes.len());
        assert_eq!(Vec::from_iter(sizes), [0, 12_000], "a job goes on without its finished steps");
        assert_ne!(entries.last().unwrap().event, JournalEvent::Waiting);
        let attempts = vec![FinishedAttempt { lease, verdict: Verdict::Complete(None) }];
        engine.finish(NS, Finish { queue: name("q"), attempts }).await.unwrap();
    }
    engine.cleaned().await.unwrap();
    for job in jobs {
        states.extend(engine.get_job(NS, JobRef { job: *job }).await.map(|info| info.state));
    }
    states
}

#[tokio::test]
async fn jobs_that_were_backed_up_in_mid_wait_go_on_after_a_restore() {
    use JobState::*;
    let (store, jobs) = waiting_jobs().await;
    let rig = Rig::on(store, 20_000);
    let queue = rig.engine.get_queue(NS, QueueRef { queue: name("q") }).await.unwrap();
    assert_eq!(queue.counts.waiting, 4);
    assert!(send_signal(&rig.engine, jobs[3], "early").await.unwrap().duplicate);
    assert_eq!(
        let_waits_end(&rig, &jobs).await,
        [Succeeded, Succeeded, Succeeded, Succeeded, Ready]
    );
}

#[tokio::test]
async fn a_split_gives_all_the_rows_of_a_waiting_job_to_the_part_that_has_its_namespace() {
    let (store, jobs) = waiting_jobs().await;
    let parts = [(); 2].map(|()| Arc::new(MemoryStore::default()));
    maintenance::split(store, &parts.clone().map(|part| part as _), &|_| 1, &|_| {}).unwrap();
    let [other, own] = parts;
    assert!(rows(&other, Space::Packed).iter().all(|(key, _)| b"#R".contains(&key[0])));
    let states = let_waits_end(&Rig::on(own, 20_000), &jobs).await;
    assert_eq!(states[..4], [JobState::Succeeded; 4]);
}

#[tokio::test]
async fn whichever_row_is_lost_a_repair_leaves_no_job_waiting_for_ever_or_without_its_steps() {
    let (store, jobs) = waiting_jobs().await;
    let (rows, mut fatal) = (rows(&store, Space::Packed), BTreeSet::new());
    for (key, _) in rows.iter().filter(|(key, _)| b"HXhjsz".contains(&key[0])) {
        let damaged = Arc::new(store_of([Vec::new(), rows.clone()]));
        set_row(&damaged, Space::Packed, key.clone(), None);
        let repaired = Arc::new(MemoryStore::default());
        let problems = maintenance::repair(damaged, repaired.clone(), &|_| {}).unwrap().problems;
        let rig = Rig::on(repaired, 20_000);
        let states = let_waits_end(&rig, &jobs).await;
        assert!(!states.contains(&JobState::Waiting), "{states:?} after {problems:?}");
        if states.contains(&JobState::Dead) {
            assert_ne!(problems, [""; 0]);
            fatal.insert(if key[0] == b's' {
                format!("s{}", key[9] as char)
            } else {
                (key[0] as char).into()
            });
        }
    }
    // The tags are those of `schema/keys.rs`. A lost watch, deadline or place in line costs no job its life.
    assert_eq!(Vec::from_iter(fatal), ["H", "j", "sc", "sg", "sj", "st", "sw"]);
}

#[tokio::test]
async fn a_repair_brings_back_the_row_that_leads_to_a_successor() {
    let rig = Rig::on(Arc::new(MemoryStore::default()), usize::MAX);
    let mut dead = Worker::start(&rig.engine, "run", "q").await.unwrap();
    dead.note("step", JournalEvent::Finished).await.unwrap();
    let (job, successor) = (dead.lease.job, dead.die_and_go_on().await.unwrap().lease.job);
    let (damaged, mut pages) = (Arc::new(MemoryStore::default()), Vec::new());
    let keep = |page| {
        pages.push(Ok(page));
        Ok(())
    };
    rig.engine.backup(keep).unwrap();
    maintenance::restore(damaged.clone(), pages).unwrap();
    set_row(&damaged, Space::Packed, [&b"j"[..], &job.0.to_be_bytes()].concat().into(), None);

    let repaired = Arc::new(MemoryStore::default());
    let problems = maintenance::repair(damaged, repaired.clone(), &|_| {}).unwrap().problems;
    assert_eq!(problems, [format!("job {job}, which was retried as {successor}, is missing")]);
    let rig = Rig::on(repaired, 20_000);
    let info = rig.engine.get_job(NS, JobRef { job }).await.unwrap();
    assert_eq!((info.state, info.successor), (JobState::Dead, Some(successor)));
    send_signal(&rig.engine, job, "passed on").await.unwrap();
}

/// Counts the calls that read a store.
struct Counting(MemoryStore, AtomicUsize);

impl Store for Counting {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.1.fetch_add(1, Relaxed);
        self.0.get(space, keys)
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.1.fetch_add(1, Relaxed);
        self.0.scan(space, range, budget)
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        self.0.write(space, batch)
    }

    fn recover(&self, space: Space) -> Result<()> {
        self.0.recover(space)
    }

    fn close(&self) {}
}

#[tokio::test]
async fn verify_looks_nothing_up_for_sound_journals_and_successors() {
    let mut reads = Vec::new();
    for has_journals in [false, true] {
        let store = Arc::new(Counting(MemoryStore::default(), AtomicUsize::default()));
        let rig = Rig::on(store.clone(), usize::MAX);
        if has_journals {
            fill_journals(&rig.engine, "awaited").await.unwrap();
        } else {
            rig.append("durable", vec![job("children")]).await;
            Worker::start(&rig.engine, "durable", "durable").await.unwrap();
        }
        rig.engine.close().await;
        store.1.store(0, Relaxed);
        assert_eq!(maintenance::verify(store.clone(), &|_| {}).unwrap().problems, [""; 0]);
        reads.push(store.1.load(Relaxed));
    }
    assert_eq!(reads[0], reads[1]);
}
