//! Groups take turns within their limits, at a cost that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anabranch_engine::store::Space;
use anabranch_engine::{MemoryStore, maintenance};
use anabranch_types::*;
use futures::FutureExt;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::rig::{block_on, seeded};
use crate::stepped::*;

const PERIOD_SECONDS: u64 = 10;
const PERIOD: Duration = Duration::from_secs(PERIOD_SECONDS);

/// Group 0 stands for the jobs that have none.
type Group = usize;

fn job_in(group: Group, priority: i32) -> PlainJob {
    let group = (group > 0).then(|| name(&format!("g{group}")));
    let options = JobOptions { group, priority, ..JobOptions::default() };
    PlainJob { payload: Data::text("work"), options }
}

fn enqueue(rig: &mut Stepped, jobs: impl IntoIterator<Item = PlainJob>) -> Vec<JobId> {
    let jobs = jobs.into_iter().collect();
    let enqueue = Enqueue { queue: name("q"), jobs, idempotency_key: None };
    rig.run(async |engine| engine.enqueue(NS, enqueue).await).unwrap().jobs
}

fn finish(rig: &mut Stepped, lease: Lease, verdict: Verdict) {
    let finish = Finish { queue: name("q"), attempts: vec![FinishedAttempt { lease, verdict }] };
    let answers = rig.run(async |engine| engine.finish(NS, finish).await).unwrap().answers;
    assert_eq!(answers, [Ok(())]);
}

fn set_limits(rig: &mut Stepped, concurrency: u32, rate: u32) {
    let changes = QueueChanges {
        group_concurrency: Some(concurrency),
        group_rate: Some(rate),
        rate_period: Some(PERIOD),
        lease: Some(Duration::from_hours(24)),
        ..QueueChanges::default()
    };
    rig.configure("q", changes);
}

/// Checks the store, and counts its rows for groups. Their tags are in `schema/keys.rs`.
fn rows_of_groups(rig: &Stepped) -> usize {
    let (store, copy) = (store_of(all_rows(&rig.disk.rows)), Arc::new(MemoryStore::default()));
    let findings = maintenance::repair(Arc::new(store), copy.clone(), &|_| {}).unwrap();
    assert_eq!(findings.problems, [""; 0]);
    rows(&copy, Space::Packed).iter().filter(|(key, _)| b"GUn".contains(&key[0])).count()
}

#[derive(Clone, Debug)]
enum Op {
    Enqueue { group: Group, priority: i32, count: usize },
    Claim(u32),
    Complete(Index),
    Release(Index),
    Cancel(Index),
    SetLimits { concurrency: u32, rate: u32 },
    Pass { seconds: u64 },
    Crash,
}

fn any_op() -> impl Strategy<Value = Op> {
    let priority = prop_oneof![4 => Just(0), 1 => -1..=1];
    prop_oneof![
        5 => (0..5usize, priority, 1..14usize)
            .prop_map(|(group, priority, count)| Op::Enqueue { group, priority, count }),
        7 => (1..12u32).prop_map(Op::Claim),
        5 => any::<Index>().prop_map(Op::Complete),
        2 => any::<Index>().prop_map(Op::Release),
        3 => any::<Index>().prop_map(Op::Cancel),
        2 => (0..3u32, 0..3u32)
            .prop_map(|(a, b)| Op::SetLimits { concurrency: a * a, rate: b * b }),
        2 => (1..12u64).prop_map(|seconds| Op::Pass { seconds }),
        1 => Just(Op::Crash),
    ]
}

/// What a user may expect of a queue, said without tickets or indexes.
#[derive(Default)]
struct Model {
    /// Each unfinished job's group and priority.
    terms: BTreeMap<JobId, (Group, i32)>,
    running: Vec<Lease>,
    starts: Vec<(Group, u64)>,
    /// The first group has started a job that the second could have, since the second last did.
    passed_over: BTreeSet<(Group, Group)>,
    concurrency: usize,
    rate: usize,
    second: u64,
}

impl Model {
    fn apply(&mut self, rig: &mut Stepped, op: Op) {
        match op {
            Op::Enqueue { group, priority, count } => {
                let ids = enqueue(rig, vec![job_in(group, priority); count]);
                self.terms.extend(ids.into_iter().map(|id| (id, (group, priority))));
            }
            Op::Claim(most) => {
                let leases = rig.claim("q", most);
                leases.iter().for_each(|lease| self.start(*lease));
                let is_full = leases.len() == most as usize;
                assert!(is_full || self.next_of_each().is_empty(), "a job was held back");
            }
            Op::Complete(which) if !self.running.is_empty() => {
                let lease = self.running.remove(which.index(self.running.len()));
                finish(rig, lease, Verdict::Complete(None));
                self.terms.remove(&lease.job);
            }
            Op::Release(which) if !self.running.is_empty() => {
                finish(rig, self.running.remove(which.index(self.running.len())), Verdict::Release);
            }
            Op::Cancel(which) if !self.terms.is_empty() => {
                let job = *self.terms.keys().nth(which.index(self.terms.len())).unwrap();
                rig.run(async move |engine| engine.cancel_job(NS, JobRef { job }).await).unwrap();
                self.running.retain(|lease| lease.job != job);
                self.terms.remove(&job);
            }
            Op::SetLimits { concurrency, rate } => {
                set_limits(rig, concurrency, rate);
                (self.concurrency, self.rate) = (concurrency as usize, rate as usize);
            }
            Op::Pass { seconds } => {
                rig.clock.advance(Duration::from_secs(seconds));
                rig.settle();
                self.second += seconds;
            }
            Op::Crash => rig.crash(),
            Op::Complete(_) | Op::Release(_) | Op::Cancel(_) => {}
        }
        let present: BTreeSet<_> = self.terms.values().map(|(group, _)| *group).collect();
        self.passed_over.retain(|(_, waiting)| present.contains(waiting));
    }

    fn start(&mut self, lease: Lease) {
        let ((group, priority), next) = (self.terms[&lease.job], self.next_of_each());
        assert_eq!(next.get(&group), Some(&(lease.job, priority)), "not this group's next job");
        for (other, (_, its_priority)) in next.into_iter().filter(|(other, _)| *other != group) {
            assert!(its_priority <= priority, "a higher priority was passed over");
            let is_fair = its_priority < priority || self.passed_over.insert((group, other));
            assert!(is_fair, "group {group} had two turns while group {other} had none");
        }
        self.passed_over.retain(|(_, waiting)| *waiting != group);
        self.running.push(lease);
        self.starts.extend((self.rate > 0).then_some((group, self.second)));
    }

    /// The first ready job of each group that is at no limit, and its priority.
    fn next_of_each(&self) -> BTreeMap<Group, (JobId, i32)> {
        let mut next = BTreeMap::<Group, (JobId, i32)>::new();
        for (&job, &(group, priority)) in &self.terms {
            let is_first = next.get(&group).is_none_or(|(_, best)| priority > *best);
            if is_first && self.running.iter().all(|lease| lease.job != job) {
                next.insert(group, (job, priority));
            }
        }
        next.retain(|group, _| !self.is_at_limit(*group));
        next
    }

    fn is_at_limit(&self, group: Group) -> bool {
        let running = self.running.iter().filter(|lease| self.terms[&lease.job].0 == group);
        let is_counted =
            |(of, at): &&(Group, u64)| *of == group && at + PERIOD_SECONDS > self.second;
        (1..=running.count()).contains(&self.concurrency)
            || (1..=self.starts.iter().filter(is_counted).count()).contains(&self.rate)
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn groups_take_turns_by_priority_within_their_limits_and_leave_no_row_behind(
        ops in prop::collection::vec(any_op(), 1..80),
        pack_bytes in prop_oneof![Just(1), Just(20_000)],
    ) {
        block_on(async {
            let (mut rig, mut model) = (Stepped::new(pack_bytes), Model::default());
            set_limits(&mut rig, 0, 0);
            ops.into_iter().for_each(|op| model.apply(&mut rig, op));
            rows_of_groups(&rig);

            for job in model.terms.into_keys() {
                rig.run(async move |engine| engine.cancel_job(NS, JobRef { job }).await).unwrap();
            }
            rig.clock.advance(PERIOD);
            rig.settle();
            assert_eq!(rows_of_groups(&rig), 0);
        });
    }
}

#[tokio::test]
async fn a_waiting_claim_wakes_however_the_limit_of_a_group_lifts() {
    type Lift = fn(&mut Stepped, Lease);
    let lifts: [(u32, u32, Lift); 4] = [
        (1, 0, |rig, running| finish(rig, running, Verdict::Complete(None))),
        (1, 0, |rig, _| set_limits(rig, 2, 0)),
        (0, 1, |rig, _| rig.clock.advance(PERIOD)),
        (0, 1, |rig, _| set_limits(rig, 0, 0)),
    ];
    for (concurrency, rate, lift) in lifts {
        for group in [0, 1] {
            let mut rig = Stepped::new(usize::MAX);
            set_limits(&mut rig, concurrency, rate);
            let ids = enqueue(&mut rig, vec![job_in(group, 0); 2]);
            let running = rig.claim("q", 2)[0];
            let mut claim = rig.start_claim("q");
            rig.settle();
            assert!(claim.as_mut().now_or_never().is_none());
            lift(&mut rig, running);
            assert_eq!(leases(rig.finish(claim).unwrap())[0].job, ids[1]);
        }
    }
}

#[tokio::test]
async fn a_waiting_claim_gets_past_any_number_of_groups_that_a_new_limit_holds() {
    let mut rig = Stepped::new(usize::MAX);
    enqueue(&mut rig, (1..=600).flat_map(|group| vec![job_in(group, 0); 2]));
    assert_eq!(rig.claim("q", 600).len(), 600);
    let last = enqueue(&mut rig, [job_in(601, 0)]);
    set_limits(&mut rig, 1, 0);
    let claim = rig.start_claim("q");
    assert_eq!(leases(rig.finish(claim).unwrap())[0].job, last[0]);
}

#[tokio::test]
async fn claims_among_many_groups_read_and_write_no_more_than_claims_in_one() {
    let cost = |groups: usize| {
        let mut rig = Stepped::new(1);
        enqueue(&mut rig, (0..4_000).map(|index| job_in(1 + index % groups, 0)));
        rig.settle();
        rig.crash();
        rig.claim("q", 1);
        rig.disk.reads_by_writer.store(0, Relaxed);
        rig.disk.largest_commit_bytes.store(0, Relaxed);
        assert_eq!(rig.claim("q", 100).len(), 100);
        (rig.disk.reads_by_writer.load(Relaxed), rig.disk.largest_commit_bytes.load(Relaxed))
    };
    let ((one_reads, one_bytes), (many_reads, many_bytes)) = (cost(1), cost(2_000));
    assert!(many_reads <= one_reads, "{many_reads} reads against {one_reads}");
    // Each job then has a group's row and turn to itself, whatever the number of groups.
    assert!(many_bytes <= one_bytes + 100 * 150, "{many_bytes} bytes against {one_bytes}");
}

#[tokio::test]
async fn the_oldest_ready_job_is_found_although_later_ones_had_their_turn_first() {
    let mut rig = Stepped::new(usize::MAX);
    enqueue(&mut rig, vec![job_in(1, 0); 2]);
    rig.clock.advance(PERIOD);
    enqueue(&mut rig, vec![job_in(2, 0); 2]);
    assert_eq!(rig.claim("q", 2).len(), 2);
    let info = rig.run(async |engine| engine.get_queue(NS, QueueRef { queue: name("q") }).await);
    assert_eq!(info.unwrap().oldest_ready, Some(PERIOD));
}
