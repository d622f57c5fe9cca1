//! The list of runs and the search give a narrowed token what it covers, and nothing else.

use super::*;

#[tokio::test]
async fn a_narrowed_token_lists_and_finds_only_what_it_may_read() {
    let server = Guarded::start().await;
    let options = JobOptions { unique: Some(name("once")), ..JobOptions::default() };
    for (workflow, queue) in [("acme-1", "acme"), ("acme-10", "mail"), ("apex", "sms")] {
        let entry = Entry::Job(NewJob { options: options.clone(), ..job(queue) }.into());
        server.engine.append(SPACE, batch(workflow, entry)).await.unwrap();
    }
    let jobs = vec![PlainJob { payload: Data::text("an agent"), options: <_>::default() }];
    let enqueue = Enqueue { queue: name("agents"), jobs, idempotency_key: None };
    let agent = server.engine.enqueue(SPACE, enqueue).await.unwrap().jobs[0];
    let claim =
        Claim { queue: name("agents"), max_jobs: 1, wait: <_>::default(), lease: None, id: None };
    server.engine.claim(SPACE, claim).await.unwrap();
    let producer = Some(BatchIdentity { id: Name::WORKER, attempt: 1, sequence: 0, digest: None });
    let output = Append { producer, ..batch(&format!("job:{agent}"), data()) };
    server.engine.append(SPACE, output).await.unwrap();

    // For each claim: its runs, then what "a" finds, and then the queues of the jobs that are found.
    for (mut claim, expected) in [
        (json!({"workflows": ["acme-1"]}), ["acme-1", "acme-1", "acme"]),
        (
            json!({"workflow_prefixes": ["acme-"]}),
            ["acme-10 acme-1", "acme-1 acme-10", "acme mail"],
        ),
        (json!({"workflow_prefixes": ["j", "job:"]}), ["", "", ""]),
        (json!({"queues": ["agents", "sms"]}), ["", "agents", "sms agents"]),
        (json!({"all_queues": true}), ["agents", "acme agents", "acme mail sms agents"]),
        (
            json!({"all_workflows": true}),
            ["apex acme-10 acme-1", "acme-1 acme-10 apex", "acme mail sms"],
        ),
    ] {
        claim["rights"] = json!(["read"]);
        let remote = server.narrowed(claim.clone());
        // A client's own reach must not widen its token's.
        let within = Some(Reach { all_workflows: true, all_queues: true, ..Reach::default() });
        let search = async |text: &str| {
            let request = Search { text: text.into(), limit: None, within: within.clone() };
            remote.search(SPACE, request).await.unwrap()
        };
        let called = |run: RunInfo| match run.job {
            Some(job) => job.queue.to_string(),
            None => run.stream.workflow_id().into_owned(),
        };

        let request = ListRuns { within: within.clone(), ..ListRuns::default() };
        let runs = remote.list_runs(SPACE, request).await.unwrap().items.into_iter().map(called);
        let Matches { workflows, queues, .. } = search("a").await;
        let queues = queues.into_iter().map(|queue| queue.name.to_string());
        let named = workflows.into_iter().map(called).chain(queues);
        let jobs = [search("once").await.jobs, search(&agent.to_string()).await.jobs].concat();
        let jobs = jobs.into_iter().map(|job| job.queue.to_string());
        let found = [Vec::from_iter(runs), Vec::from_iter(named), Vec::from_iter(jobs)];
        assert_eq!(found.map(|names| names.join(" ")), expected, "{claim}");
    }
}
