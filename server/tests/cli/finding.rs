use anabranch::{Client, Queue};

use crate::harness::Served;

#[test]
fn runs_and_jobs_are_listed_newest_first_and_found_by_one_search() {
    let server = Served::start("");
    for workflow in ["order-1", "order-2", "child"] {
        server.feed(&format!("append {workflow}"), "1").ok();
    }
    server.run("link order-1 child --name c").ok();
    server.run("close order-1").ok();
    assert_eq!(server.values("runs", "stream"), ["order-2/events", "order-1/events"]);
    assert_eq!(server.values("runs --limit 1", "stream"), ["order-2/events"]);
    assert_eq!(server.values("runs --state completed,failed", "stream"), ["order-1/events"]);
    assert_eq!(server.run("runs --kind job").ok(), "no runs\n");
    server.run("runs --state done").fails_with(&["not a run's state"]);

    server.feed("enqueue orders --text --key k --unique order", "first").ok();
    server.feed("enqueue orders --text --key k --group acme", "second").ok();
    assert_eq!(server.values("job list orders --newest", "text"), ["second", "first"]);
    let found = server.run("search order").ok();
    for expected in ["order-1/events", "order-2/events", "first", "in queue orders"] {
        assert!(found.contains(expected), "{found}");
    }
    assert_eq!(server.run("search nothing").ok(), "no match\n");

    let ids = server.values("job list orders --newest", "id");
    let [second, first] = [0, 1].map(|index| ids[index].as_str().unwrap());
    assert!(
        server.run(&format!("job show {second}")).ok().contains(&format!("key, which is {first}"))
    );
    server.feed("enqueue orders --group acme", "3").ok();
    assert_eq!(server.values("queue groups orders", "ready"), [1]);
    let enqueued = server.values("queue history orders", "enqueued");
    assert_eq!((enqueued.len(), enqueued.iter().flat_map(|it| it.as_u64()).sum()), (60, 3u64));
}

#[tokio::test]
async fn a_jobs_journal_is_printed() {
    let server = Served::start("");
    let queue = Client::connect(&server.url).await.unwrap().queue("agents").unwrap();
    let id = queue.enqueue("go").await.unwrap();
    assert_eq!(server.run(&format!("job journal {id}")).ok(), "no steps or waits\n");

    let job = queue.claim(1, Default::default()).await.unwrap().remove(0);
    let verdict =
        job.run(async { job.step("plan", async { Ok("a plan".to_owned()) }).await }).await;
    queue.finish(&job, verdict).await.unwrap();
    assert_eq!(server.values(&format!("job journal {id}"), "data"), ["a plan"]);
    assert!(server.run(&format!("job journal {id}")).ok().contains("finished   step:plan#1"));
    server.run("job journal 0000000000000007").fails_with(&["does not exist"]);
}
