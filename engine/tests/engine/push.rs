//! What a server that delivers can rely on.

use std::future::pending;
use std::time::Duration;

use anabranch_engine::{PushQueue, SealedTarget, TargetId};
use anabranch_types::*;

use crate::rig::*;

fn change(changes: QueueChanges) -> ConfigureQueue {
    ConfigureQueue { queue: name("q"), changes }
}

async fn set_target(rig: &Rig, namespace: &Name, shown: &str, changes: QueueChanges) -> QueueInfo {
    let target = SealedTarget { shown: shown.into(), ciphertext: Default::default() };
    rig.engine.configure_push_queue(namespace, change(changes), target).await.unwrap()
}

async fn push_queue(rig: &Rig) -> PushQueue {
    set_target(rig, NS, "a", QueueChanges::default()).await;
    rig.engine.next_push_queues(TargetId::default()).await.unwrap().pop().unwrap()
}

#[tokio::test]
async fn a_first_target_brings_limits_unless_the_queue_has_its_own() {
    let rig = Rig::in_memory(1 << 20);
    let limits = |info: QueueInfo| (info.settings.concurrency, info.settings.timeout.as_secs());
    assert_eq!(limits(set_target(&rig, NS, "a", QueueChanges::default()).await), (10, 180));

    let unlimited = QueueChanges { timeout: Some(Duration::ZERO), ..Default::default() };
    let three = QueueChanges { concurrency: Some(3), ..Default::default() };
    rig.engine.configure_queue(&name("other"), change(three)).await.unwrap();
    assert_eq!(limits(set_target(&rig, &name("other"), "a", unlimited).await), (3, 0));
    assert_eq!(limits(set_target(&rig, &name("other"), "b", Default::default()).await), (3, 0));
}

#[tokio::test]
async fn the_current_targets_of_all_namespaces_are_found_and_a_new_one_is_awaited() {
    let mut rig = Rig::in_memory(1);
    for (namespace, shown) in [("x", "old"), ("y", "kept"), ("z", "deleted"), ("x", "new")] {
        set_target(&rig, &name(namespace), shown, QueueChanges::default()).await;
    }
    rig.engine.delete_queue(&name("z"), QueueRef { queue: name("q") }).await.unwrap();
    rig.reopen().await;

    let shown = |found: &[PushQueue]| -> Vec<_> {
        found.iter().map(|push| format!("{} {}", push.namespace, push.target.shown)).collect()
    };
    let found = rig.engine.next_push_queues(TargetId::default()).await.unwrap();
    assert_eq!(shown(&found), ["y kept", "x new"]);
    let (later, _) = tokio::join!(
        rig.engine.next_push_queues(found[1].id),
        set_target(&rig, NS, "later", QueueChanges::default())
    );
    assert_eq!(shown(&later.unwrap()), ["default later"]);
}

#[tokio::test]
async fn a_waiting_claim_is_refused_once_its_target_is_replaced_removed_or_deleted() {
    let rig = Rig::in_memory(1 << 20);
    for how in ["replaced", "removed", "deleted"] {
        let push = push_queue(&rig).await;
        let remove = QueueChanges { target: Some(TargetChange::Remove), ..Default::default() };
        let end = async {
            match how {
                "replaced" => drop(set_target(&rig, NS, "b", QueueChanges::default()).await),
                "removed" => drop(rig.engine.configure_queue(NS, change(remove)).await.unwrap()),
                _ => rig.engine.delete_queue(NS, QueueRef { queue: name("q") }).await.unwrap(),
            }
        };
        let (claimed, ()) =
            tokio::join!(biased; rig.engine.claim_to_push(&push, 1, pending()), end);
        assert_eq!(*claimed.unwrap_err().kind(), ErrorKind::NotFound, "{how}");
    }
}

#[tokio::test]
async fn only_an_attempt_from_before_the_restart_counts_as_interrupted() {
    let mut rig = Rig::in_memory(1 << 20);
    let push = push_queue(&rig).await;
    let job = PlainJob { payload: Data::text("x"), options: JobOptions::default() };
    let request = Enqueue { queue: name("q"), jobs: vec![job; 2], idempotency_key: None };
    let jobs = rig.engine.enqueue(NS, request).await.unwrap().jobs;
    rig.engine.claim_to_push(&push, 1, pending()).await.unwrap();
    rig.reopen().await;
    rig.clock.advance(Duration::from_secs(1));
    rig.engine.claim_to_push(&push, 1, pending()).await.unwrap();

    rig.engine.fail_interrupted(&push).await.unwrap();
    let before = rig.engine.get_job(NS, JobRef { job: jobs[0] }).await.unwrap();
    assert_eq!(
        (before.state, before.failures[0].cause),
        (JobState::Delayed, FailureCause::Restart)
    );
    let after = rig.engine.get_job(NS, JobRef { job: jobs[1] }).await.unwrap();
    assert_eq!(after.state, JobState::Running);
}

#[tokio::test]
async fn the_engine_takes_no_target_in_the_clear() {
    let target = Some(TargetChange::Set(PushTarget::new("https://example.com")));
    let request = change(QueueChanges { target, ..Default::default() });
    let error = Rig::in_memory(1 << 20).engine.configure_queue(NS, request).await.unwrap_err();
    assert!(error.message().contains("only through a server"), "{error}");
}
