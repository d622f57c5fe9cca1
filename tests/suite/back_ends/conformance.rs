//! The SDK's conformance suite on each back end, and on one that is broken on purpose.

use std::marker::PhantomData;
use std::time::Duration;

use anabranch::brokers::{Action, Broker, BrokerQueue, DeadLetter, Delivery, Message, Nats, Redis};
use anabranch::conformance::{Subject, check};
use anabranch::{Error, Name, QueueChanges, QueueHandle, QueueSettings, Result};

use crate::harness::*;

const SEED: u64 = 18;

impl Subject for World {
    type Queue = QueueHandle;

    async fn open(&self, name: &str, settings: QueueSettings) -> Result<QueueHandle> {
        let changes = QueueChanges {
            lease: Some(settings.lease),
            timeout: Some(settings.timeout),
            max_attempts: Some(settings.max_attempts),
            backoff: Some(settings.backoff),
            max_backoff: Some(settings.max_backoff),
            ..QueueChanges::default()
        };
        let queue = self.client.queue(name)?;
        queue.configure(changes).await.map(|_| queue)
    }

    async fn restart(&self) -> Result<()> {
        World::restart(self).await.map_err(|error| Error::unavailable(error.to_string()))
    }
}

struct On<B>(BrokerServer, PhantomData<B>);

impl<B: Broker> Subject for On<B> {
    type Queue = BrokerQueue<B>;

    async fn open(&self, name: &str, settings: QueueSettings) -> Result<BrokerQueue<B>> {
        BrokerQueue::connect_with(&self.0.url(), name, settings).await
    }

    async fn restart(&self) -> Result<()> {
        self.0.crash().map_err(|error| Error::unavailable(error.to_string()))
    }
}

async fn on_the_log(way: Way) -> Test {
    let world = World::on_real_time(way).await?;
    check(&world, SEED).await?;
    world.stop().await;
    Ok(())
}

async fn on_a_broker<B: Broker>(program: Program) -> Test {
    Ok(check(&On::<B>(BrokerServer::start(program, "").await?, PhantomData), SEED).await?)
}

#[test]
fn memory_conforms() -> Test {
    run(on_the_log(Way::Memory))
}

#[test]
fn rocksdb_conforms() -> Test {
    run(on_the_log(Way::Rocks))
}

#[test]
fn a_server_conforms() -> Test {
    run(on_the_log(Way::Grpc))
}

#[test]
fn postgres_conforms() -> Test {
    run(on_the_log(Way::Cluster))
}

#[test]
fn redis_conforms() -> Test {
    run(on_a_broker::<Redis>(REDIS))
}

#[test]
fn nats_conforms() -> Test {
    run(on_a_broker::<Nats>(NATS))
}

/// A broker with three faults: it accepts any lease, ignores renewals, and drops the lapsed messages
/// of the crash case.
struct Careless(Redis);

impl Broker for Careless {
    type Lease = String;

    async fn connect(url: &str, queue: &Name, lease_time: Duration) -> Result<Careless> {
        Redis::connect(url, queue, lease_time).await.map(Careless)
    }

    async fn put(&self, messages: &[Message]) -> Result<()> {
        self.0.put(messages).await
    }

    async fn take(&self, max: u32, wait: Duration) -> Result<Vec<Delivery<String>>> {
        let mut taken = self.0.take(max, wait).await?;
        let is_dropped = |it: &mut Delivery<_>| it.has_lapsed && it.body.ends_with(b"\"precious\"");
        let dropped = taken.extract_if(.., is_dropped).map(|it| (it.lease, Action::Remove));
        self.0.act(&dropped.collect::<Vec<_>>()).await?;
        Ok(taken)
    }

    async fn act(&self, actions: &[(String, Action)]) -> Result<Vec<Result<()>>> {
        let endings = actions.iter().filter(|(_, action)| !matches!(action, Action::Renew));
        self.0.act(&endings.cloned().collect::<Vec<_>>()).await?;
        Ok(vec![Ok(()); actions.len()])
    }

    async fn len(&self) -> Result<u64> {
        self.0.len().await
    }

    async fn count_dead(&self) -> Result<u64> {
        self.0.count_dead().await
    }

    async fn dead_letters(&self, after: u64) -> Result<Vec<DeadLetter>> {
        self.0.dead_letters(after).await
    }

    async fn remove_dead(&self, number: u64, successor: Option<&Message>) -> Result<bool> {
        self.0.remove_dead(number, successor).await
    }
}

#[test]
fn the_suite_names_the_faults_of_a_careless_broker() {
    let faults = run(on_a_broker::<Careless>(REDIS)).unwrap_err().to_string();
    let cases: Vec<_> = faults.lines().map(|fault| fault.split(':').next().unwrap()).collect();
    let expected = [
        "a_stale_worker_cannot_touch_a_job_that_another_holds",
        "a_job_that_is_renewed_goes_to_nobody_else",
        "no_job_is_lost_to_a_killed_worker_and_a_restart",
    ];
    assert_eq!(cases, expected, "{faults}");
}
