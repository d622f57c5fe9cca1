//! Moving a data folder into a cluster.

use std::path::Path;
use std::sync::Arc;

use anabranch::{
    Ack, Batch, Client, Data, FollowItem, FollowOptions, Job, JobId, JobOptions, JobSpec, PlainJob,
    Queue, Timing,
};
use anabranch_engine::{Config, Engine, RocksStore};

use super::hook::Hook;
use super::servers::{ENDLESS_LEASE, Node, Servers, serve, with};
use crate::harness::*;

const NAMESPACES: u64 = 8;

/// What a namespace's users hold when it is moved.
struct Held {
    ack: Ack,
    view: Vec<FollowItem>,
    enqueued: Vec<JobId>,
    running: Job,
    listings: String,
}

fn batch() -> Batch {
    Batch::from("a").link("kid", "child").with(JobSpec::new("work", "linked").linked("job"))
}

fn plain_jobs() -> [PlainJob; 3] {
    let job = |text: &str, options| PlainJob { payload: Data::text(text), options };
    let keyed = || JobOptions { key: "k".parse().ok(), ..JobOptions::default() };
    [
        job("first", keyed()),
        job("second", keyed()),
        job("late", JobOptions { delay: HOUR, ..keyed() }),
    ]
}

/// All that a namespace can list about itself, but for what changes with the time.
async fn listings(client: &Client) -> Test<String> {
    let streams: Vec<_> = client.streams("").try_collect().await?;
    let consumers: Vec<_> = client.consumers().try_collect().await?;
    let jobs: Vec<_> = client.queue("work")?.jobs(&[]).try_collect().await?;
    let queues: Vec<_> = client.queues().map_ok(|it| (it.name, it.counts)).try_collect().await?;
    let schedules: Vec<_> = client.schedules().try_collect().await?;
    Ok(format!("{streams:#?} {consumers:#?} {jobs:#?} {queues:#?} {schedules:#?}"))
}

async fn fill(client: &Client) -> Test<Held> {
    let (run, child, queue) =
        (client.stream("run")?, client.stream("child")?, client.queue("work")?);
    let ack = run.producer_at("agent", 1, 0).append(batch()).await?;
    let gone = client.stream("gone")?;
    for _ in 0..10 {
        child.producer().append(filler(500)).await?;
        gone.producer().append(filler(500)).await?;
    }
    gone.delete().await?;
    run.producer().append("b").await?;
    let view = items(&run, FollowOptions::default()).await?;
    run.consumer("reader").await?.save(&view[3].position).await?;
    queue.schedule("leap day", Timing::cron("0 0 29 2 *"), "x").await?;
    let running = queue.clone().with_lease(HOUR).claim(1, MINUTE).await?.remove(0);
    let enqueued = queue.enqueue_once("once", &plain_jobs()).await?;
    let view = items(&run, FollowOptions::default()).await?;
    Ok(Held { ack, view, enqueued, running, listings: listings(client).await? })
}

async fn check(client: &Client, held: Held) -> Test {
    let (run, queue) = (client.stream("run")?, client.queue("work")?);
    assert_eq!(listings(client).await?, held.listings);
    for (index, item) in held.view.iter().enumerate().step_by(4) {
        let rest = items(&run, FollowOptions::after(item.position.clone())).await?;
        assert_eq!(lines(&rest), lines(&held.view[index + 1..]));
    }
    let next = run.consumer("reader").await?.follow().try_next().await?.unwrap();
    assert_eq!(line(&next), line(&held.view[4]));
    refused!(client.stream("child")?.delete().await, Blocked, "reader");

    let again = run.producer_at("agent", 1, 0).append(batch()).await?;
    assert_eq!(again, Ack { duplicate: true, ..held.ack });
    assert_eq!(queue.enqueue_once("once", &plain_jobs()).await?, held.enqueued);
    queue.complete(&held.running, ()).await?;
    for expected in &held.enqueued[..2] {
        let job = queue.claim(10, MINUTE).await?.remove(0);
        assert_eq!(job.id(), *expected);
        queue.complete(&job, ()).await?;
    }
    Ok(())
}

/// Over two runs, and with some of it packed and some still in the journal.
async fn fill_folder(folder: &Path) -> Test<Vec<Held>> {
    let mut held = Vec::new();
    for half in numbers(0..NAMESPACES).chunks(NAMESPACES as usize / 2) {
        let config = Config { pack_bytes: 20_000, ..Config::default() };
        let engine = Engine::open(Arc::new(RocksStore::open(folder)?), config)?;
        for name in half {
            held.push(fill(&Client::new(Arc::new(engine.clone())).namespace(name)?).await?);
        }
        engine.close().await;
    }
    Ok(held)
}

#[test]
fn an_import_keeps_offsets_positions_dedupe_state_and_jobs_in_every_namespace() -> Test {
    run(async {
        let (folder, store) = (tempfile::tempdir()?, Postgres::shared().new_schema());
        let held = fill_folder(folder.path()).await?;
        let import =
            format!("cluster import --shards 3 --store {store} --data {}", folder.path().display());
        let said = succeed(&mut anabranch(&import).into_std())?;
        assert!(said.contains("32 jobs"), "{said}");
        assert!(refusal(anabranch(&import)).await?.contains("holds a cluster already"));

        let servers = Servers::three(&store, ENDLESS_LEASE).await?;
        let client = servers.clients().await?.remove(0);
        for (name, held) in numbers(0..NAMESPACES).iter().zip(held) {
            check(&client.namespace(name)?, held).await?;
        }
        Ok(())
    })
}

#[test]
fn an_imported_push_queue_delivers_under_the_key_in_its_old_folder() -> Test {
    run(async {
        let (folder, store) = (tempfile::tempdir()?, Postgres::shared().new_schema());
        let data = format!("--data {}", folder.path().display());
        let mut alone = Node::start(anabranch(&format!("serve {data}"))).await?;
        let hook = Hook::of(&Client::connect(&alone.url).await?.queue("hooks")?).await?;
        alone.stop().await?;
        let import = anabranch(&format!("cluster import --shards 3 --store {store} {data}"));
        assert!(succeed(&mut import.into_std())?.contains("push.key"));

        let key = std::fs::read_to_string(folder.path().join("push.key"))?;
        let node =
            Node::start(with(serve(&store, ENDLESS_LEASE), "ANABRANCH_PUSH_KEY", &key)).await?;
        Client::connect(&node.url).await?.queue("hooks")?.enqueue("payload").await?;
        hook.gets_its_sealed_header().await
    })
}

#[test]
fn no_server_starts_on_an_import_that_failed_and_it_can_be_run_again() -> Test {
    run(async {
        let (folder, store) = (tempfile::tempdir()?, Postgres::shared().new_schema());
        let client = Client::open(folder.path()).await?;
        client.stream("run")?.producer().append("a").await?;
        client.close().await;

        let (unreadable, databases) = (RocksStore::inspect(folder.path())?, [store.parse()?]);
        anabranch_engine::Store::close(&unreadable);
        let import =
            move || anabranch_cluster::import(Arc::new(unreadable), &databases, None, &drop);
        refused!(tokio::task::spawn_blocking(import).await?, Unavailable);
        refused!(Client::postgres(&store).await, Unusable, "did not finish");

        let import = format!("cluster import --store {store} --data {}", folder.path().display());
        succeed(&mut anabranch(&import).into_std())?;
        assert_eq!(records(&Client::postgres(&store).await?.stream("run")?).await?, ["a"]);
        Ok(())
    })
}

#[test]
fn an_import_that_finished_in_only_one_database_is_redone_unless_that_has_served() -> Test {
    run(async {
        let (folder, postgres) = (tempfile::tempdir()?, Postgres::shared());
        let client = Client::open(folder.path()).await?;
        client.stream("run")?.producer().append("a").await?;
        client.close().await;
        let stores = [postgres.new_schema(), postgres.new_schema()].join(" ");
        let schema = schema_of(&stores);
        let unfinish = format!("UPDATE {schema}.layout SET stage = 'importing'");
        let import = format!("cluster import --store {stores} --data {}", folder.path().display());
        succeed(&mut anabranch(&import).into_std())?;
        postgres.sql(&unfinish)?;
        succeed(&mut anabranch(&import).into_std())?;

        let node = Node::start(serve(&stores, "")).await?;
        assert_eq!(records(&Client::connect(&node.url).await?.stream("run")?).await?, ["a"]);
        let servers =
            Servers::start(&Vec::from_iter(stores.split(' ')), std::iter::empty()).await?;
        super::until(async || Ok(servers.status().await?.iter().all(|it| it.epoch > 0))).await?;
        postgres.sql(&unfinish)?;
        assert!(refusal(anabranch(&import)).await?.contains("DROP SCHEMA"));
        Ok(())
    })
}
