//! `verify` clears most of a store in one pass, without looking anything up. Whichever row is lost
//! or wrong, it must find all that it would by looking everything up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::maintenance::{self, Findings};
use anabranch_engine::store::{Rows, Space};
use anabranch_engine::{Config, Engine, MemoryStore, SealedTarget};
use anabranch_types::*;
use bytes::Bytes;
use futures::FutureExt;

use crate::rig::*;
use crate::worker::fill_journals;

const DAY: Duration = Duration::from_hours(24);

/// Jobs in every state, and every kind of chore and of consumer.
async fn fill(rig: &Rig) {
    let engine = &rig.engine;
    let with = |options| {
        Entry::Job(Box::new(NewJob {
            queue: name("q"),
            payload: Data::text("x"),
            link: None,
            options,
        }))
    };
    let keyed = || with(JobOptions { key: Some(name("key")), ..JobOptions::default() });
    let once =
        JobOptions { unique: Some(name("u")), max_attempts: Some(1), ..JobOptions::default() };
    // The last job is the twin of the first, so two records name that one.
    let jobs = vec![with(once.clone()), job("q"), job("q"), keyed(), keyed(), keyed(), with(once)];
    rig.append("workflow", jobs).await;
    let plain = |delay| PlainJob {
        payload: Data::text("plain"),
        options: JobOptions { delay, ..JobOptions::default() },
    };
    let jobs = [Duration::ZERO, Duration::ZERO, DAY].map(plain).into();
    let enqueue = Enqueue { queue: name("q"), jobs, idempotency_key: Some(name("once")) };
    let cancelled = engine.enqueue(NS, enqueue).await.unwrap().jobs[0];
    engine.cancel_job(NS, JobRef { job: cancelled }).await.unwrap();
    let claimed = engine.claim(NS, claim_now("q", 4)).await.unwrap().jobs;
    let fail = || Verdict::Fail { error: "no".into() };
    let verdicts = claimed.into_iter().zip([fail(), fail(), Verdict::Complete(None)]);
    let attempts = verdicts.map(|(job, verdict)| FinishedAttempt { lease: job.lease, verdict });
    engine.finish(NS, Finish { queue: name("q"), attempts: attempts.collect() }).await.unwrap();

    let configure = ConfigureQueue { queue: name("pushed"), changes: QueueChanges::default() };
    let target = SealedTarget { shown: "a".into(), ciphertext: Bytes::new() };
    engine.configure_push_queue(NS, configure, target).await.unwrap();

    for (called, timing) in [("c", Timing::cron("@yearly")), ("e", Timing::every(DAY))] {
        engine.set_schedule(NS, schedule("q", called, timing, MissedTicks::Once)).await.unwrap();
    }

    let settings = StreamSettings { expiry: Some(Expiry::Idle(DAY)), ..StreamSettings::default() };
    let create = CreateStream { stream: stream("trimmed"), settings, entries: vec![text(0)] };
    engine.create_stream(NS, create).await.unwrap();
    engine.append(NS, batch("trimmed", "p", (1, 0), vec![text(1), text(2)])).await.unwrap();
    let trim = Trim { stream: stream("trimmed"), stream_id: None, before: 2, force: false };
    engine.trim(NS, trim).await.unwrap();
    let limit = SetAgeLimit { stream: Some(stream("trimmed")), max_age: Some(DAY) };
    engine.set_age_limit(NS, limit).await.unwrap();

    rig.append("followed", vec![link("child", "pinned")]).await;
    rig.append("pinned", vec![text(0), text(1)]).await;
    follow_to_the_end(rig, "followed", "c").await;

    for level in 0..6 {
        rig.append(&format!("tree-{level}"), vec![link("next", &format!("tree-{}", level + 1))])
            .await;
    }
    rig.append("deleted", vec![text(0)]).await;
    for consumer in ["a", "b", "c"] {
        follow_to_the_end(rig, "deleted", consumer).await;
    }
}

/// Groups that are idle, held and in turn, and a debounced job.
async fn fill_groups(rig: &Rig) {
    let (engine, queue) = (&rig.engine, || name("fair"));
    let changes = QueueChanges { group_rate: Some(1), ..QueueChanges::default() };
    engine.configure_queue(NS, ConfigureQueue { queue: queue(), changes }).await.unwrap();
    let job = |group| PlainJob {
        payload: Data::text("x"),
        options: JobOptions { group: Some(name(group)), ..JobOptions::default() },
    };
    let mut jobs = ["idle", "held", "held", "in turn", "later"].map(job);
    jobs[4].options.debounce = Some(Debounce { key: name("key"), time: DAY, max: None });
    let enqueue = Enqueue { queue: queue(), jobs: jobs.into(), idempotency_key: None };
    let job = engine.enqueue(NS, enqueue).await.unwrap().jobs[0];
    engine.claim(NS, claim_now("fair", 2)).await.unwrap();
    engine.cancel_job(NS, JobRef { job }).await.unwrap();
}

async fn follow_to_the_end(rig: &Rig, root: &str, consumer: &str) {
    let position = rig.view(Follow::new(stream(root))).await.unwrap().last.unwrap();
    let save = SaveConsumer {
        stream: stream(root),
        name: name(consumer),
        position,
        version: 0,
        scope: None,
    };
    rig.engine.save_consumer(NS, save).await.unwrap();
}

/// The rows of a full store after each commit of a cascade and of a forced delete, which take many.
async fn moments(deleted_jobs: usize) -> Vec<[Rows; 2]> {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 3_000);
    fill(&rig).await;
    fill_groups(&rig).await;
    // The cascade closes this stream first, so the pass over its waiters is in mid-flight too.
    fill_journals(&rig.engine, "tree-0").await.unwrap();
    rig.append("deleted", vec![job("other"); deleted_jobs]).await;
    rig.engine.close().await;

    let config = Config { step_rows: 1, ..config(&rig.clock, 3_000) };
    let (engine, mut stepper) = Engine::open_stepped(store.clone(), config).unwrap();
    let cancel =
        engine.cancel(NS, Cancel { stream: stream("tree-0"), cascade: true, within: None });
    let delete =
        engine.delete(NS, Delete { stream: stream("deleted"), stream_id: None, force: true });
    let mut both = std::pin::pin!(futures::future::try_join(cancel, delete));
    let mut moments = Vec::new();
    while (&mut both).now_or_never().transpose().unwrap().is_none() {
        assert!(moments.len() < 100, "the calls never end");
        stepper.commit(usize::MAX);
        stepper.pack();
        moments.push(all_rows(&store));
        // Tokio lets a task poll only so often before it yields.
        tokio::task::yield_now().await;
    }
    moments
}

fn verify(store: &Arc<MemoryStore>) -> Findings {
    maintenance::verify(store.clone(), &|_| {}).unwrap()
}

/// A copy that has its journal packed.
fn restored(store: Arc<MemoryStore>) -> (Arc<MemoryStore>, Findings) {
    let (copy, mut pages) = (Arc::new(MemoryStore::default()), Vec::new());
    let keep = |page| {
        pages.push(Ok(page));
        Ok(())
    };
    maintenance::backup_closed(store, keep).unwrap();
    (copy.clone(), maintenance::restore(copy, pages).unwrap())
}

/// The packed rows of the first moment at which both sweeps are under way.
async fn rows_in_mid_flight() -> Rows {
    let packed = |moment| rows(&restored(Arc::new(store_of(moment))).0, Space::Packed);
    let has_both = |rows: &Rows| rows.iter().filter(|(key, _)| key[0] == b'w').count() == 2;
    moments(1).await.into_iter().map(packed).find(has_both).unwrap()
}

/// Changes one row, and gives the store and its problems, which look-ups must find too.
fn damaged(rows: &Rows, key: &Bytes, stored: Option<Bytes>) -> (Arc<MemoryStore>, Vec<String>) {
    let store = Arc::new(store_of([Vec::new(), rows.clone()]));
    set_row(&store, Space::Packed, key.clone(), stored.clone());
    let (found, by_look_ups) = (verify(&store), maintenance::verify_by_look_ups(store.clone()));
    assert_eq!(found, by_look_ups.unwrap(), "with {stored:?} at {key:?}");
    (store, found.problems)
}

/// A restore must find the same problems, and a repair must leave none.
fn restore_and_repair(store: Arc<MemoryStore>, problems: &[String]) {
    assert_eq!(restored(store.clone()).1.problems, problems);
    let repaired = Arc::new(MemoryStore::default());
    maintenance::repair(store, repaired.clone(), &|_| {}).unwrap();
    let left = maintenance::verify_by_look_ups(repaired).unwrap().problems;
    assert_eq!(left, [""; 0], "after {problems:?}");
}

#[tokio::test]
async fn sweeps_in_mid_flight_and_rows_that_linger_are_no_damage() {
    // It takes more than one step to cancel this many jobs, and again to let go of them.
    let moments = moments(300).await;
    assert!(moments.len() > 6);
    let mut contents = BTreeMap::new();
    for [journal, packed] in moments {
        // A store may go on showing the rows of ranges that were deleted.
        // Those of a wait are deleted one by one instead.
        let may_linger = |key: &Bytes| key[0] == b's' && !b"ntw".contains(&key[9]);
        contents.extend(packed.iter().filter(|(key, _)| may_linger(key)).cloned());
        let store =
            Arc::new(store_of([journal, contents.clone().into_iter().chain(packed).collect()]));
        let found = verify(&store);
        assert_eq!(found.problems, [""; 0]);
        assert_eq!(found, maintenance::verify_by_look_ups(store.clone()).unwrap());
        assert_eq!(found, restored(store).1);
    }
}

#[tokio::test]
async fn the_loss_of_any_row_that_another_needs_is_noticed_and_repaired() {
    let rows = rows_in_mid_flight().await;
    let (mut noticed, mut unnoticed) = (BTreeSet::new(), BTreeSet::new());
    // A user may delete a child stream, and the store has one.
    let mut unneeded = BTreeSet::from(*b"H");
    for (key, _) in rows.iter().filter(|(key, _)| key[0] != b'#') {
        let (store, problems) = damaged(&rows, key, None);
        restore_and_repair(store, &problems);
        if problems.is_empty() && unneeded.remove(&key[0]) {
            continue;
        }
        // A view's checkpoints are a cache.
        if key[0] != b's' || !b"hv".contains(&key[9]) {
            (if problems.is_empty() { &mut unnoticed } else { &mut noticed })
                .insert(char::from(key[0]));
        }
    }
    let always: String = noticed.difference(&unnoticed).collect();
    let sometimes: String = noticed.intersection(&unnoticed).collect();
    // The tags are those of `schema/keys.rs`. Nothing needs the chore of a receipt, a queue whose jobs
    // have all finished, a group that has no jobs, a visit that is over, or a stream that no job waits for.
    assert_eq!((always.as_str(), sometimes.as_str()), ("DHKLSTUVWXYZabdijklnorsuwxyz", "GJhqv"));
}

#[tokio::test]
async fn a_wrong_byte_under_a_good_checksum_is_noticed_as_it_is_by_look_ups() {
    let rows = rows_in_mid_flight().await;
    let (mut all_problems, mut kinds) = (Vec::new(), BTreeSet::new());
    for (key, stored) in rows.iter().filter(|(key, _)| key[0] != b'#') {
        for at in 0..stored.len() - 4 {
            let wrong = forged(key, stored, |value| value[at] ^= 1);
            let (store, problems) = damaged(&rows, key, Some(wrong));
            // Most of them differ from an earlier case only in their ids and numbers.
            if kinds
                .insert((key[0], problems.concat().replace(|it: char| it.is_ascii_hexdigit(), "")))
            {
                restore_and_repair(store, &problems);
            }
            all_problems.extend(problems);
        }
    }
    let mut unseen = vec![
        "cannot be decoded",
        "lacks records",
        "lacks the link row",
        "lacks its backlink",
        "does not belong there",
        "is missing from an index",
        "its queue is missing",
        "its stream is missing",
        "is the row of another job",
        "record is not where its row says",
        "a job's failure is damaged",
        "has lost its alarm",
        "an alarm that is not its own",
        "is not the schedule that it should be",
        "has lost its push target",
        "queue q counts",
        "miscounts the jobs of its groups",
        "does not agree with its jobs",
        "does not know of its consumers",
        "miscounts the cancels",
        "waits for a delete",
        "would never expire",
        "would never forget",
        "is not being enforced",
        "has stopped",
        "belongs under another key",
        "lacks journal entries",
        "lacks signals",
        "lacks the receipt of a signal",
        "has lost track of output",
        "has a wait whose rows do not agree",
        "has lost its watch",
        "has lost the deadline",
        "has lost its place in line",
        "does not know of its waiters",
        "would never be told",
        "miscounts the rows of its journal",
        "no job would close it",
    ];
    unseen.retain(|words| !all_problems.iter().any(|problem| problem.contains(words)));
    assert_eq!(unseen, [""; 0]);
}
