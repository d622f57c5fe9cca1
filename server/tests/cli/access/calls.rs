//! Every call, against every kind of token.

use std::time::Duration;

use futures::future::BoxFuture;

use super::*;

type Make = Box<dyn for<'a> Fn(&'a Remote) -> BoxFuture<'a, Result<()>>>;

struct Call {
    name: &'static str,
    /// Any one of them allows it.
    rights: &'static [&'static str],
    make: Make,
}

macro_rules! calls {
    ($($($right:ident)|+: $call:ident($request:expr);)*) => {
        vec![$(Call {
            name: stringify!($call),
            rights: &[$(stringify!($right)),+],
            make: {
                let request = $request;
                Box::new(move |remote| {
                    let answer = remote.$call(SPACE, request.clone());
                    Box::pin(async { answer.await.map(drop) })
                })
            },
        }),*]
    };
}

macro_rules! names {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        const NAMES: &[&str] = &[$(stringify!($call),)* "follow", "append_session"];
    };
}

for_each_call!(names);

/// On workflow `run` and queue `mail`.
fn table(id: JobId) -> Vec<Call> {
    let (run, queue, page) = (|| stream("run"), || name("mail"), PageRequest::default);
    let (wait, stream_id, force) = (Duration::ZERO, None, true);
    let consumer = || ConsumerRef { stream: run(), name: name("reader") };
    let options = JobOptions { unique: Some(name("once")), ..JobOptions::default() };
    let plain = PlainJob { payload: Data::text("a job"), options };
    let schedule = || ScheduleRef { queue: queue(), name: name("daily") };
    let spec = ScheduleSpec { timing: Timing::cron("@daily"), ..ScheduleSpec::default() };
    let mut calls = calls! {
        write: append(batch("run", data()));
        write: get_producer(GetProducer { stream: run(), producer: name("agent") });
        write: create_stream(CreateStream {
            stream: stream("run/log"),
            settings: StreamSettings::default(),
            entries: Vec::new(),
        });
        write: fork_stream(ForkStream::new(run(), stream("run/fork"), None));
        read: follow(Follow::new(run()));
        read: read(Read { stream_id, wait, ..Read::new(run()) });
        read: await_outcome(AwaitOutcome { stream: run(), stream_id, wait });
        read | write: get_stream(GetStream { stream: run() });
        read | write: get_ancestry(GetStream { stream: run() });
        read: list_streams(ListStreams { prefix: "run/".into(), page: page() });
        read: list_runs(ListRuns::default());
        read: search(Search::default());
        admin: set_age_limit(SetAgeLimit { stream: Some(run()), max_age: None });
        read: list_age_limits(ListAgeLimits { page: page() });
        consume: save_consumer(SaveConsumer {
            stream: run(),
            name: name("reader"),
            position: "none".into(),
            version: 0, scope: None });
        read | consume: get_consumer(consumer());
        read | consume: list_consumers(ListConsumers { stream: Some(run()), page: page() });
        consume: delete_consumer(consumer());
        write: enqueue(Enqueue { queue: queue(), jobs: vec![plain], idempotency_key: None });
        work: claim(Claim { queue: queue(), max_jobs: 1, wait, lease: None, id: None });
        work: end_claim(EndClaim { queue: queue(), id: 1 });
        work: renew(Renew { queue: queue(), leases: Vec::new() });
        work: finish(Finish { queue: queue(), attempts: Vec::new() });
        work: finish_and_claim(FinishAndClaim { queue: queue(), attempts: Vec::new(), lease: None });
        read: get_job(JobRef { job: id });
        read: find_job(FindJob { queue: queue(), unique: name("once") });
        read: list_jobs(ListJobs { of: JobsOf::Queue(queue()), states: Vec::new(), page: page() });
        read: list_recent_jobs(ListRecentJobs { queue: queue(), states: Vec::new(), page: <_>::default() });
        read | work: read_journal(ReadJournal { job: id, from: 0, wait: None });
        signal | write: signal(Signal { job: id, name: name("go"), data: Data::text("now"), idempotency_key: None });
        cancel: cancel_job(JobRef { job: id });
        admin: retry_dead(DeadJobs { queue: queue(), job: None });
        admin: discard_dead(DeadJobs { queue: queue(), job: None });
        admin: configure_queue(ConfigureQueue { queue: queue(), changes: QueueChanges::default() });
        read | write | work: get_queue(QueueRef { queue: queue() });
        read | write | work: get_queue_history(QueueRef { queue: queue() });
        read: list_groups(ListGroups { queue: queue(), page: page() });
        read: list_queues(ListQueues { page: page() });
        admin: set_schedule(SetSchedule { queue: queue(), name: name("daily"), spec });
        read: get_schedule(schedule());
        read: list_schedules(ListSchedules { queue: Some(queue()), page: page() });
        admin: pause_schedule(schedule());
        admin: resume_schedule(schedule());
        write: run_schedule(schedule());
        admin: delete_schedule(schedule());
        cancel: cancel(Cancel { stream: run(), cascade: true, within: None });
        admin: trim(Trim { stream: run(), stream_id, before: 1, force });
        admin: delete(Delete { stream: run(), stream_id, force });
        admin: delete_all(DeleteAll { scope: Scope::Workflow(name("run")), force });
        admin: delete_queue(QueueRef { queue: queue() });
    };
    let make: Make = Box::new(|remote| {
        Box::pin(async {
            let mut session = remote.append_session(SPACE).await?;
            session.submit(vec![batch("run", data())]).await?.await?.remove(0).map(drop)
        })
    });
    calls.insert(0, Call { name: "append_session", rights: &["write"], make });
    calls
}

#[tokio::test]
async fn every_call_takes_a_token_with_its_right_and_refuses_every_other() {
    let server = Guarded::start().await;
    let ack = server.engine.append(SPACE, batch("run", Entry::Job(job("mail").into()))).await;
    let calls = table(ack.unwrap().jobs[0]);
    let mut covered: Vec<_> = calls.iter().map(|call| call.name).collect();
    covered.sort_by_key(|call| NAMES.iter().position(|name| name == call));
    assert_eq!(covered, NAMES);

    let admin = |mut claim: Value| {
        claim["rights"] = json!(["admin"]);
        server.narrowed(claim)
    };
    let refused = [
        ("no token", Remote::new(&server.url).unwrap(), ErrorKind::Unauthenticated),
        (
            "expired",
            server.bearing(sign(json!({"exp": from_now(-1.0)}))),
            ErrorKind::Unauthenticated,
        ),
        (
            "foreign",
            admin(json!({"namespace": "other", "all_workflows": true, "all_queues": true})),
            ErrorKind::Denied,
        ),
        (
            "narrow",
            admin(json!({"workflows": ["ru"], "workflow_prefixes": ["run-"], "queues": ["mai"]})),
            ErrorKind::Denied,
        ),
    ];
    for Call { name, rights, make } in &calls {
        for (token, remote, kind) in &refused {
            // These two are narrowed to what a token covers, which `finding.rs` tests.
            let is_narrowed = *token == "narrow" && ["list_runs", "search"].contains(name);
            let expected = (!is_narrowed).then_some(kind);
            assert_eq!(refusal(make(remote).await).as_ref(), expected, "{name}, {token}");
        }
        let mut others = vec!["read", "write", "cancel", "consume", "work", "signal"];
        others.retain(|right| !rights.contains(right));
        let claim = json!({"rights": others, "all_workflows": true, "all_queues": true});
        assert_eq!(refusal(make(&server.narrowed(claim)).await), Some(ErrorKind::Denied), "{name}");
    }
    let run = server.engine.get_stream(SPACE, GetStream { stream: stream("run") }).await.unwrap();
    assert_eq!((run.floor, run.next), (0, 1));

    for Call { name, rights, make } in &calls {
        for right in *rights {
            let claim = match *name {
                "list_age_limits" => json!({"rights": [right], "all_workflows": true}),
                "fork_stream" => json!({"rights": [right, "read"], "workflows": ["run"]}),
                "list_queues" => json!({"rights": [right], "all_queues": true}),
                _ => json!({"rights": [right], "workflows": ["run"], "queues": ["mail"]}),
            };
            let from_the_engine = match *name {
                "save_consumer" => Some(ErrorKind::BadPosition),
                "get_consumer" | "delete_consumer" => Some(ErrorKind::NotFound),
                _ => None,
            };
            assert_eq!(refusal(make(&server.narrowed(claim)).await), from_the_engine, "{name}");
        }
    }
}
