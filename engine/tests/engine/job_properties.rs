//! Random enqueues, claims, endings, expiries, cancels and reopens, checked from outside.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anabranch_engine::Clock;
use anabranch_types::*;
use proptest::prelude::*;

use crate::rig::*;

const LEASE: Duration = Duration::from_secs(30);
const MAX_ATTEMPTS: u32 = 3;
const CONCURRENCY: u32 = 6;

#[derive(Clone, Debug)]
enum Op {
    Enqueue {
        options: JobOptions,
        in_workflow: bool,
    },
    Claim(u32),
    /// With a lease that was once given out, valid or not.
    Finish(prop::sample::Index, Verdict),
    Cancel(prop::sample::Index),
    Wait(Duration),
    Reopen,
}

fn op() -> impl Strategy<Value = Op> {
    let key = prop::option::weighted(0.4, prop::sample::select(vec![name("a"), name("b")]));
    let seconds = |choices: Vec<u64>| prop::sample::select(choices).prop_map(Duration::from_secs);
    let verdict = prop_oneof![
        3 => Just(Verdict::Complete(None)),
        3 => Just(Verdict::Retry { error: "again".into(), after: None }),
        1 => Just(Verdict::Fail { error: "never".into() }),
        1 => Just(Verdict::Release),
    ];
    prop_oneof![
        6 => (-1..2, seconds(vec![0, 0, 20]), key, any::<bool>()).prop_map(|(priority, delay, key, in_workflow)| {
            Op::Enqueue { options: JobOptions { priority, delay, key, ..JobOptions::default() }, in_workflow }
        }),
        5 => (1..4u32).prop_map(Op::Claim),
        6 => (any::<prop::sample::Index>(), verdict).prop_map(|(lease, verdict)| Op::Finish(lease, verdict)),
        1 => any::<prop::sample::Index>().prop_map(Op::Cancel),
        3 => seconds(vec![1, 10, 31]).prop_map(Op::Wait),
        1 => Just(Op::Reopen),
    ]
}

struct World {
    rig: Rig,
    queue: Name,
    /// The payload and key of each job, in the order they were enqueued.
    jobs: BTreeMap<JobId, (Data, Option<Name>)>,
    leases: Vec<Lease>,
    finals: BTreeMap<JobId, JobState>,
}

impl World {
    async fn new(rig: Rig) -> World {
        let changes = QueueChanges {
            max_attempts: Some(MAX_ATTEMPTS),
            concurrency: Some(CONCURRENCY),
            ..QueueChanges::default()
        };
        rig.engine.configure_queue(NS, ConfigureQueue { queue: name("q"), changes }).await.unwrap();
        World {
            rig,
            queue: name("q"),
            jobs: BTreeMap::new(),
            leases: Vec::new(),
            finals: BTreeMap::new(),
        }
    }

    async fn apply(&mut self, op: Op) {
        match op {
            Op::Enqueue { options, in_workflow } => self.enqueue(options, in_workflow).await,
            Op::Claim(most) => drop(self.claim(most).await),
            Op::Finish(pick, verdict) if !self.leases.is_empty() => {
                let recent = &self.leases[self.leases.len().saturating_sub(5)..];
                self.finish(*pick.get(recent), verdict).await;
            }
            Op::Cancel(pick) if !self.jobs.is_empty() => {
                let job = *self.jobs.keys().nth(pick.index(self.jobs.len())).unwrap();
                let refusal = self.rig.engine.cancel_job(NS, JobRef { job }).await.err();
                assert_eq!(
                    refusal.map(|error| error.kind().clone()),
                    self.finals.get(&job).map(|_| ErrorKind::Conflict)
                );
            }
            Op::Finish(..) | Op::Cancel(_) => {}
            Op::Wait(time) => self.rig.clock.advance(time),
            Op::Reopen => self.rig.reopen().await,
        }
        // Timers run ahead of any commit, so after this one nothing moves until the next step.
        self.rig.append("unrelated", vec![text("")]).await;
        self.check().await;
    }

    async fn enqueue(&mut self, options: JobOptions, in_workflow: bool) {
        let (queue, payload, key) =
            (self.queue.clone(), Data::text(self.jobs.len().to_string()), options.key.clone());
        let ids = if in_workflow {
            let job = NewJob { queue, payload: payload.clone(), link: None, options };
            self.rig.append("workflow", vec![text("before"), Entry::Job(Box::new(job))]).await.jobs
        } else {
            let jobs = vec![PlainJob { payload: payload.clone(), options }];
            self.rig
                .engine
                .enqueue(NS, Enqueue { queue, jobs, idempotency_key: None })
                .await
                .unwrap()
                .jobs
        };
        assert!(self.jobs.insert(ids[0], (payload, key)).is_none());
    }

    async fn claim(&mut self, max_jobs: u32) -> Vec<Lease> {
        let claim = Claim {
            queue: self.queue.clone(),
            max_jobs,
            wait: Duration::ZERO,
            lease: Some(LEASE),
            id: None,
        };
        let claimed = self.rig.engine.claim(NS, claim).await.unwrap().jobs;
        for job in &claimed {
            assert_eq!(job.payload, self.jobs[&job.lease.job].0);
            assert!(!self.leases.contains(&job.lease), "an attempt was given out twice");
            self.leases.push(job.lease);
        }
        claimed.into_iter().map(|job| job.lease).collect()
    }

    async fn finish(&self, lease: Lease, verdict: Verdict) {
        let before = self.rig.engine.get_job(NS, JobRef { job: lease.job }).await.unwrap();
        let finish = Finish {
            queue: self.queue.clone(),
            attempts: vec![FinishedAttempt { lease, verdict }],
        };
        let answer = self.rig.engine.finish(NS, finish).await.unwrap().answers.remove(0);
        if before.state == JobState::Running && before.attempts == lease.attempt {
            answer.unwrap();
        } else {
            assert_eq!(
                self.rig.engine.get_job(NS, JobRef { job: lease.job }).await.unwrap(),
                before
            );
        }
    }

    async fn list(&self, of: JobsOf) -> Vec<JobInfo> {
        let (mut jobs, mut page) = (Vec::new(), PageRequest { after: None, limit: Some(7) });
        loop {
            let request = ListJobs { of: of.clone(), states: Vec::new(), page: page.clone() };
            let Page { items, next } = self.rig.engine.list_jobs(NS, request).await.unwrap();
            jobs.extend(items);
            if next.is_none() {
                jobs.sort_by_key(|job| job.id);
                return jobs;
            }
            page.after = next;
        }
    }

    async fn check(&mut self) {
        let jobs = self.list(JobsOf::Queue(self.queue.clone())).await;
        assert!(jobs.iter().map(|job| &job.id).eq(self.jobs.keys()));
        let (mut counts, mut keys_in_use) = (JobCounts::default(), BTreeSet::new());
        for job in &jobs {
            *counts.of(job.state) += 1;
            assert_eq!(job.outcome.is_some(), job.state.is_final());
            assert!(job.failures.len() < MAX_ATTEMPTS as usize || job.state == JobState::Dead);
            if job.state.is_final() || self.finals.contains_key(&job.id) {
                assert_eq!(
                    *self.finals.entry(job.id).or_insert(job.state),
                    job.state,
                    "a final state changed"
                );
            } else if job.key.as_ref().is_some_and(|key| !keys_in_use.insert(key)) {
                assert_eq!(
                    (job.state, job.attempts),
                    (JobState::Delayed, 0),
                    "a job overtook its key's first"
                );
            }
        }
        let queue =
            self.rig.engine.get_queue(NS, QueueRef { queue: self.queue.clone() }).await.unwrap();
        assert_eq!(queue.counts, counts);
        let ready = jobs.iter().filter(|job| job.state == JobState::Ready);
        assert_eq!(queue.oldest_ready, ready.map(|job| self.rig.clock.wall().since(job.due)).max());
        assert!(counts.running <= CONCURRENCY.into());
        self.check_leases(&jobs).await;
    }

    /// Of all the leases ever given out, only a running job's newest may write to its stream.
    async fn check_leases(&self, jobs: &[JobInfo]) {
        let write = |lease: &Lease| {
            // A gap is found only once the lease has passed, and stores nothing.
            let producer = BatchIdentity {
                id: Name::WORKER,
                attempt: lease.attempt,
                sequence: 1,
                digest: None,
            };
            Append {
                producer: Some(producer),
                ..Append::new(StreamRef::of_job(lease.job), vec![text("")])
            }
        };
        let mut session = self.rig.engine.append_session(NS).await.unwrap();
        let answers =
            session.submit(self.leases.iter().map(write).collect()).await.unwrap().await.unwrap();
        for (lease, answer) in self.leases.iter().zip(answers) {
            let holds = |job: &JobInfo| {
                job.state == JobState::Running
                    && (job.id, job.attempts) == (lease.job, lease.attempt)
            };
            let expected = if jobs.iter().any(holds) {
                ErrorKind::Gap { expected: 0 }
            } else {
                ErrorKind::LeaseLost
            };
            assert_eq!(*answer.unwrap_err().kind(), expected);
        }
    }

    /// With time and a working worker every job must finish, with one close as its last record.
    async fn calm_down(&mut self) {
        for _ in 0..=self.jobs.len() {
            self.apply(Op::Wait(Duration::from_secs(60))).await;
            while let Some(lease) = self.claim(1).await.pop() {
                self.finish(lease, Verdict::Complete(None)).await;
            }
            self.check().await;
            if self.finals.len() == self.jobs.len() {
                break;
            }
        }
        assert_eq!(self.finals.len(), self.jobs.len());
        for job in self.jobs.keys() {
            let seen = self.rig.view(Follow::new(StreamRef::of_job(*job))).await.unwrap();
            let is_close = |(_, event): &(Place, Event)| {
                matches!(event, Event::Record(Record { body: Body::Close(_), .. }))
            };
            assert_eq!(seen.items.iter().position(is_close), Some(seen.items.len() - 1));
        }
        let mut all = self.list(JobsOf::Queue(self.queue.clone())).await;
        all.retain(|job| job.source.is_some());
        assert_eq!(self.list(JobsOf::Workflow(name("workflow"))).await, all);
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_job_ends_once_never_has_two_valid_attempts_and_is_counted(
        ops in prop::collection::vec(op(), 20..80),
        pack_bytes in prop::sample::select(vec![1, 8_000, usize::MAX]),
    ) {
        block_on(async {
            let mut world = World::new(Rig::in_memory(pack_bytes)).await;
            for op in ops {
                world.apply(op).await;
            }
            world.calm_down().await;
        });
    }
}

/// More jobs than the writer keeps at the front of an index, or sweeps in one commit.
#[tokio::test]
async fn a_large_backlog_is_claimed_in_order_and_leaves_with_its_records() {
    let mut world = World::new(Rig::on_rocksdb(200_000)).await;
    let mut random = fastrand::Rng::with_seed(7);
    let (mut waiting, queue) = (BTreeSet::new(), world.queue.clone());
    let changes = QueueChanges { concurrency: Some(0), ..QueueChanges::default() };
    world
        .rig
        .engine
        .configure_queue(NS, ConfigureQueue { queue: queue.clone(), changes })
        .await
        .unwrap();
    for round in 0..12 {
        let priorities: Vec<_> =
            (0..if round < 6 { 500 } else { 1 }).map(|_| random.i32(-3..3)).collect();
        let job = |priority: &i32| {
            let options = JobOptions { priority: *priority, ..JobOptions::default() };
            Entry::Job(Box::new(NewJob {
                queue: queue.clone(),
                payload: Data::text("x".repeat(99)),
                link: None,
                options,
            }))
        };
        let ids = world.rig.append("workflow", priorities.iter().map(job).collect()).await.jobs;
        world.jobs.extend(ids.iter().map(|id| (*id, (Data::text("x".repeat(99)), None))));
        waiting.extend(priorities.iter().map(|priority| -priority).zip(ids));
        let leases = world.claim(if round < 6 { 200 } else { 1_000 }).await;
        assert!(leases.iter().all(|lease| lease.job == waiting.pop_first().unwrap().1));
        let attempts = leases
            .into_iter()
            .map(|lease| FinishedAttempt { lease, verdict: Verdict::Complete(None) })
            .collect();
        world.rig.engine.finish(NS, Finish { queue: queue.clone(), attempts }).await.unwrap();
    }
    assert!(waiting.is_empty());

    let engine = &world.rig.engine;
    engine
        .delete(NS, Delete { stream: stream("workflow"), stream_id: None, force: false })
        .await
        .unwrap();
    engine.cleaned().await.unwrap();
    assert_eq!(
        engine.get_queue(NS, QueueRef { queue }).await.unwrap().counts,
        JobCounts::default()
    );
    let of_jobs = ListStreams { prefix: JOB_PREFIX.into(), ..ListStreams::default() };
    assert_eq!(engine.list_streams(NS, of_jobs).await.unwrap().items, []);
}

#[tokio::test]
async fn calls_that_change_no_job_write_nothing() {
    let rig = Rig::in_memory(usize::MAX);
    let options = JobOptions { unique: Some(name("once")), ..JobOptions::default() };
    let jobs = vec![PlainJob { payload: Data::text("x"), options }];
    let enqueue = Enqueue { queue: name("q"), jobs, idempotency_key: None };
    rig.engine.enqueue(NS, enqueue.clone()).await.unwrap();
    let lease = rig.engine.claim(NS, claim_now("q", 1)).await.unwrap().jobs[0].lease;
    let attempts = vec![FinishedAttempt { lease, verdict: Verdict::Complete(None) }];
    let finish = FinishAndClaim { queue: name("q"), attempts, lease: None };
    rig.engine.finish_and_claim(NS, finish.clone()).await.unwrap();

    let written = rig.engine.meters().journal_bytes.get();
    rig.engine.enqueue(NS, enqueue).await.unwrap();
    rig.engine.finish_and_claim(NS, finish).await.unwrap();
    rig.engine.claim(NS, claim_now("q", 1)).await.unwrap();
    assert_eq!(rig.engine.meters().journal_bytes.get(), written);
}
