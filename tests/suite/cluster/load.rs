//! A producer, a follower and workers behind each client, and the check of all that they did.

use std::sync::Arc;

use anabranch::{Batch, Client, Job, JobCounts, JobId, JobSpec, QueueChanges, WorkerPool};
use futures::stream;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::harness::*;

const IN_FLIGHT: usize = 8;
const BATCHES_PER_JOB: u64 = 4;
/// More than can have been on its way when a fault came.
const PROGRESS: u64 = 24;

type Counter = Arc<watch::Sender<u64>>;
/// How many batches, and the jobs among them.
type Produced = (u64, Vec<JobId>);

pub struct Load {
    client: Client,
    stop: CancellationToken,
    counters: Vec<Counter>,
    producers: Vec<JoinHandle<Test<Produced>>>,
    followers: Vec<JoinHandle<Test<Vec<String>>>>,
    _workers: Vec<WorkerPool>,
}

fn child(index: usize) -> String {
    format!("child-{index}")
}

impl Load {
    pub async fn start(clients: Vec<Client>) -> Test<Load> {
        let (client, stop) = (clients[0].clone(), CancellationToken::new());
        let (lease, backoff) = (Some(2 * SECOND), Some(SECOND / 100));
        let quick = QueueChanges { lease, backoff, max_attempts: Some(100), ..Default::default() };
        client.queue("work")?.configure(quick).await?;
        let names = || (0..clients.len()).map(child);
        let links = names().fold(Batch::new(), |batch, name| batch.link(&name, &name));
        let tree = names().fold(links, Batch::join).complete("done");
        client.stream("root")?.producer().append(tree).await?;

        let (counters, producers, followers, _workers) = Default::default();
        let mut load = Load { client, stop, counters, producers, followers, _workers };
        // One pool may get all the jobs.
        let worked = Counter::default();
        load.counters.push(worked.clone());
        for (index, client) in clients.into_iter().enumerate() {
            let [acked, seen, worked] = [Counter::default(), Counter::default(), worked.clone()];
            load.counters.extend([acked.clone(), seen.clone()]);
            let producer = produce(client.clone(), index, load.stop.clone(), acked);
            load.producers.push(tokio::spawn(producer));
            let items = client.stream("root")?.follow().inspect(move |_| count(&seen));
            load.followers
                .push(tokio::spawn(items.map_ok(|it| line(&it)).err_into().try_collect()));
            load._workers.push(WorkerPool::start(client.queue("work")?, 4, move |job: Job| {
                count(&worked);
                async move { job.payload::<u64>() }
            })?);
        }
        load.goes_on().await?;
        Ok(load)
    }

    /// Waits until every producer and follower, and the workers, have done more.
    pub async fn goes_on(&self) -> Test {
        let goals: Vec<_> = self.counters.iter().map(|it| *it.borrow() + PROGRESS).collect();
        for (counter, goal) in self.counters.iter().zip(goals) {
            let mut counter = counter.subscribe();
            let reached = tokio::time::timeout(MINUTE, counter.wait_for(|count| *count >= goal));
            // A task that has failed says why at the end.
            if reached.await.is_err() && self.producers.iter().all(|task| !task.is_finished()) {
                anyhow::bail!("the load has stalled");
            }
        }
        Ok(())
    }

    /// Nothing that was acknowledged is lost or doubled, and every view is the replay.
    pub async fn check(self) -> Test {
        self.goes_on().await?;
        self.stop.cancel();
        let mut succeeded = 0;
        for (index, producer) in self.producers.into_iter().enumerate() {
            let (batches, jobs) = producer.await??;
            let expected = (0..batches).map(|number| match number % BATCHES_PER_JOB {
                0 => format!("job {number}"),
                _ => number.to_string(),
            });
            let expected: Vec<_> = expected.chain(["close completed".into()]).collect();
            assert!(records(&self.client.stream(child(index))?).await? == expected, "{index}");

            let result = async |job| self.client.job(job).result::<u64>().await;
            let results: Vec<_> = stream::iter(jobs).map(result).buffered(32).try_collect().await?;
            succeeded += results.len() as u64;
            assert!(results.into_iter().eq((0..batches).step_by(BATCHES_PER_JOB as usize)));
        }
        let counts = self.client.queue("work")?.info().await?.counts;
        assert_eq!(counts, JobCounts { succeeded, ..JobCounts::default() });

        let replay = view(&self.client.stream("root")?).await?;
        for follower in self.followers {
            assert!(follower.await?? == replay, "a live view differs from the replay");
        }
        Ok(())
    }
}

fn count(counter: &Counter) {
    counter.send_modify(|count| *count += 1);
}

/// Checks each ack: a lost write would move the later ones down, and a doubled one up.
async fn produce(
    client: Client,
    index: usize,
    stop: CancellationToken,
    acked: Counter,
) -> Test<Produced> {
    let producer = client.stream(child(index))?.producer();
    let append = |number: u64| match number % BATCHES_PER_JOB {
        0 => producer.append(Batch::new().with(JobSpec::new("work", &number))),
        _ => producer.append(&number),
    };
    let numbers = (0..).take_while(|_| !stop.is_cancelled());
    let mut acks = stream::iter(numbers).map(append).buffered(IN_FLIGHT);
    let (mut batches, mut jobs) = (0, Vec::new());
    while let Some(ack) = acks.try_next().await? {
        assert_eq!(ack.first, batches);
        batches += 1;
        jobs.extend(ack.jobs);
        count(&acked);
        // Without a pace, the checks at the end would take longer than the test.
        if batches.is_multiple_of(IN_FLIGHT as u64) {
            tokio::time::sleep(SECOND / 25).await;
        }
    }
    producer.close().await?;
    Ok((batches, jobs))
}
