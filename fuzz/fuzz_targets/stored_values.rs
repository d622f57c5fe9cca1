//! Changes one packed row or commit group, of either format, and gives it a checksum that passes. The
//! engine may then refuse anything, and must not panic, hang or run out of memory.

#![no_main]

use std::time::Duration;

use anabranch_engine::{Engine, maintenance};
use anabranch_fuzz::samples::{Choice, with_changed_row};
use anabranch_fuzz::worker::{for_signal, send_signal};
use anabranch_fuzz::*;
use anabranch_types::*;

libfuzzer_sys::fuzz_target!(|change: (Choice, Edit)| {
    let (store, _) = with_changed_row(change.0, |key, stored| {
        forged(key, stored, |value| edit(value, change.1))
    });
    let Ok(mut rig) = Stepped::open(store.clone(), 20_000, 100) else { return };
    let _ = maintenance::verify(store, &|_| ());
    let _ = rig.view("root", Start::Oldest);
    let _ = rig.run(async |engine| engine.cleaned().await);
    let _ = rig.run(use_streams_and_jobs);
    let _ = rig.run(use_journals);

    // Leases and delays end first, and then every chore falls due.
    rig.clock.advance(Duration::from_secs(100));
    let _ = rig.run(async |engine| engine.claim(NS, claim_now("work", 10)).await);
    let cancel = Cancel { stream: stream("root"), cascade: true, within: None };
    let _ = rig.run(async |engine| engine.cancel(NS, cancel).await);
    rig.clock.jump_wall(Duration::from_hours(20 * 365 * 24));
    let _ = rig.run(async |engine| engine.cleaned().await);
    let everything = DeleteAll { scope: Scope::Namespace, force: true };
    let _ = rig.run(async |engine| engine.delete_all(NS, everything).await);
});

async fn use_streams_and_jobs(engine: &Engine) -> Result<()> {
    for (to, sent) in [("root", (2, 0)), ("root", (2, 2)), ("a", (1, 5)), ("a", (1, 30))] {
        let _ = engine.append(NS, batch(to, "p", sent, vec![text("x")])).await;
    }
    let _ = engine.append(NS, Append::new(stream("root"), vec![text("x"), job("work")])).await;
    let _ = engine.read(NS, page_of(&stream("a"), None)).await;
    let _ = engine
        .trim(NS, Trim { stream: stream("a"), stream_id: None, before: 9, force: false })
        .await;
    let _ = engine.list_queues(NS, ListQueues::default()).await;
    let (queue, page) = (name("work"), PageRequest::default());
    let jobs = ListJobs { of: JobsOf::Queue(queue.clone()), states: Vec::new(), page };
    for job in engine.list_jobs(NS, jobs).await.into_iter().flat_map(|page| page.items) {
        let lease = Lease { job: job.id, attempt: job.attempts };
        let verdict = Verdict::Retry { error: "no".into(), after: None };
        let attempts = vec![FinishedAttempt { lease, verdict }];
        let finish = FinishAndClaim { queue: queue.clone(), attempts, lease: None };
        if job.state == JobState::Running {
            let _ = engine.finish_and_claim(NS, finish).await;
        }
    }
    for consumer in engine.list_consumers(NS, ListConsumers::default()).await?.items {
        let ConsumerInfo { stream, name, position, version, .. } = consumer;
        let _ = engine
            .save_consumer(NS, SaveConsumer { stream, name, position, version, scope: None })
            .await;
    }
    Ok(())
}

async fn use_journals(engine: &Engine) -> Result<()> {
    let (queue, page) = (name("durable"), PageRequest::default());
    let jobs = ListJobs { of: JobsOf::Queue(queue.clone()), states: Vec::new(), page };
    for JobInfo { id: job, attempts, .. } in engine.list_jobs(NS, jobs).await?.items {
        let _ = engine.read_journal(NS, ReadJournal { job, from: 0, wait: None }).await;
        let worker = GetProducer { stream: StreamRef::of_job(job), producer: Name::WORKER };
        let next = engine.get_producer(NS, worker).await?.next_sequence;
        let (lease, record) =
            (Lease { job, attempt: attempts }, |event| journal_record(event, Data::default()));
        let records = [
            ("ended", record(JournalEvent::Forgotten)),
            ("caught", record(JournalEvent::Forgotten)),
            ("writing", record(JournalEvent::Raised)),
            ("new", waiting(&for_signal("kept"))),
        ];
        for (number, (key, record)) in (0..).zip(records) {
            let append = by_worker(lease, key, next.wrapping_add(number), vec![record]);
            let _ = engine.append(NS, append).await;
        }
        let _ = send_signal(engine, job, "late").await;
        let attempts = vec![FinishedAttempt { lease, verdict: Verdict::Wait { seen: 0 } }];
        let _ = engine.finish(NS, Finish { queue: queue.clone(), attempts }).await;
        let _ = engine.claim(NS, claim_now("durable", 1)).await;
        let _ = engine.cancel_job(NS, JobRef { job }).await;
    }
    Ok(())
}
