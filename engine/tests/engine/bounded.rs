//! Work of any size goes in bounded steps, and waiting costs nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anabranch_engine::store::Space;
use anabranch_types::*;
use futures::FutureExt;

use crate::stepped::*;

const JOBS: usize = 4_000;
const SECOND: Duration = Duration::from_secs(1);
/// Cancelling all the jobs in one commit would journal about 1.4 MB.
const STEP_BYTES: usize = 250_000;

fn linked_job(queue: &str) -> Entry {
    let Entry::Job(job) = job(queue) else { unreachable!() };
    Entry::Job(Box::new(NewJob { link: Some(name("job")), ..*job }))
}

/// The stream `root`, which links very many jobs of the queue `q`.
fn with_many_jobs() -> Stepped {
    let mut rig = Stepped::new(300_000);
    for _ in 0..JOBS / 200 {
        rig.append("root", vec![linked_job("q"); 200]).unwrap();
    }
    rig.disk.largest_commit_bytes.store(0, Relaxed);
    rig
}

fn start_cascade(rig: &Stepped, root: &str, within: Option<Reach>) -> Call<Cancelled> {
    let cancel = Cancel { stream: stream(root), cascade: true, within };
    rig.start(async |engine| engine.cancel(NS, cancel).await)
}

fn start_forced_delete(rig: &Stepped) -> Call<()> {
    let delete = Delete { stream: stream("root"), stream_id: None, force: true };
    rig.start(async |engine| engine.delete(NS, delete).await)
}

/// Commits until the call has cancelled its first jobs.
fn take_first_step<T>(rig: &mut Stepped, call: &mut Call<T>) {
    while rig.counts("q").cancelled == 0 {
        assert!(call.now_or_never().is_none() && rig.commit());
    }
    assert!(rig.counts("q").ready > JOBS as u64 / 2);
}

#[tokio::test]
async fn a_large_cascade_goes_in_small_commits_and_answers_when_it_is_done() {
    let mut rig = with_many_jobs();
    let mut cascade = start_cascade(&rig, "root", None);
    take_first_step(&mut rig, &mut cascade);
    assert_eq!(rig.state_of("root"), Some(StreamState::Cancelled));
    rig.append("unrelated", vec![text("")]).unwrap();
    assert!(cascade.as_mut().now_or_never().is_none());

    let Cancelled { streams, left, .. } = rig.finish(cascade).unwrap();
    assert_eq!((streams, left, rig.counts("q").cancelled), (JOBS as u64 + 1, 0, JOBS as u64));
    assert!(rig.disk.largest_commit_bytes.load(Relaxed) < STEP_BYTES);
}

#[tokio::test]
async fn a_cascade_and_a_forced_delete_go_on_after_a_crash_without_their_callers() {
    let mut rig = with_many_jobs();
    let mut cascade = start_cascade(&rig, "root", None);
    take_first_step(&mut rig, &mut cascade);
    rig.crash();
    assert_eq!(*rig.finish(cascade).unwrap_err().kind(), ErrorKind::Indeterminate);
    rig.settle();
    assert_eq!(rig.counts("q").cancelled, JOBS as u64);

    let mut rig = with_many_jobs();
    let mut delete = start_forced_delete(&rig);
    take_first_step(&mut rig, &mut delete);
    rig.crash();
    rig.settle();
    assert_eq!((rig.state_of("root"), rig.counts("q")), (None, JobCounts::default()));
    assert!(rig.disk.largest_commit_bytes.load(Relaxed) < STEP_BYTES);
}

#[tokio::test]
async fn a_cascade_that_meets_a_lost_row_says_so_and_holds_up_no_other_sweep() {
    let mut rig = with_many_jobs();
    let packed = rows(&rig.disk.rows, Space::Packed);
    let (job, _) = packed.into_iter().rfind(|(key, _)| key.starts_with(b"j")).unwrap();
    set_row(&rig.disk.rows, Space::Packed, job, None);
    rig.crash();

    let error = rig.finish(start_cascade(&rig, "root", None)).unwrap_err();
    assert_eq!(*error.kind(), ErrorKind::Corrupt, "{error}");
    rig.finish(start_forced_delete(&rig)).unwrap();
    assert_eq!(rig.state_of("root"), None);
}

#[tokio::test]
async fn a_forced_delete_waits_for_a_cascade_that_has_yet_to_follow_its_links() {
    let mut rig = Stepped::new(300_000);
    let links = (0..JOBS).map(|number| link("child", &format!("child-{number}"))).collect();
    rig.append("root", links).unwrap();
    let mut cascade = start_cascade(&rig, "root", None);
    while rig.state_of("root") == Some(StreamState::Open) {
        assert!(cascade.as_mut().now_or_never().is_none() && rig.commit());
    }
    rig.finish(start_forced_delete(&rig)).unwrap();
    assert_eq!(rig.finish(cascade).unwrap().streams, JOBS as u64 + 1);
    assert_eq!(rig.state_of("root"), None);
}

#[tokio::test]
async fn a_plain_trim_does_not_drop_the_links_that_a_forced_trim_has_yet_to_follow() {
    let mut rig = Stepped::new(300_000);
    rig.append("root", vec![linked_job("p")]).unwrap();
    let parent = StreamRef::of_job(rig.claim("p", 1)[0].job);
    let append = batch(parent.as_str(), "worker", (1, 0), vec![linked_job("q"); JOBS]);
    rig.run(async |engine| engine.append(NS, append).await).unwrap();
    let trim = |force| Trim { stream: stream("root"), stream_id: None, before: 1, force };
    let mut forced = rig.start(async move |engine| engine.trim(NS, trim(true)).await);
    take_first_step(&mut rig, &mut forced);

    assert_eq!(rig.run(async move |engine| engine.trim(NS, trim(false)).await).unwrap().floor, 0);
    assert_eq!(rig.finish(forced).unwrap().floor, 1);
    assert_eq!(rig.counts("q").unfinished(), 0);
    let delete = Delete { stream: stream("root"), stream_id: None, force: false };
    rig.run(async |engine| engine.delete(NS, delete).await).unwrap();
}

#[tokio::test]
async fn a_cascade_and_a_forced_delete_go_in_steps_over_jobs_that_need_no_change() {
    fn commits_of<T>(rig: &mut Stepped, mut call: Call<T>) -> usize {
        (0..).take_while(|_| call.as_mut().now_or_never().is_none() && rig.commit()).count()
    }
    let mut rig = with_many_jobs();
    rig.finish(start_cascade(&rig, "root", None)).unwrap();
    rig.settle();
    let cascade = start_cascade(&rig, "root", None);
    assert!(commits_of(&mut rig, cascade) > 1);
    rig.settle();
    let delete = start_forced_delete(&rig);
    assert!(commits_of(&mut rig, delete) > 1);
}

#[tokio::test]
async fn during_a_forced_delete_the_stream_takes_nothing_and_its_jobs_keep_their_payloads() {
    let mut rig = with_many_jobs();
    let mut delete = start_forced_delete(&rig);
    take_first_step(&mut rig, &mut delete);
    assert_eq!(*rig.append("root", vec![job("q")]).unwrap_err().kind(), ErrorKind::Deleted);
    assert_eq!(rig.claim("q", 1_000).len(), 1_000);
    rig.finish(delete).unwrap();
    assert_eq!((rig.state_of("root"), rig.counts("q").unfinished()), (None, 0));
    assert_eq!(rig.append("root", vec![text("anew")]).unwrap().first, 0);
}

#[tokio::test]
async fn a_link_made_during_a_cascade_is_cancelled_within_its_rights_and_counted_beyond_them() {
    let mut rig = with_many_jobs();
    rig.append("root", vec![link("last", "ours-1")]).unwrap();
    let (workflows, workflow_prefixes) = (vec![name("root")], vec![name("ours-")]);
    let reach = Reach { workflows, workflow_prefixes, ..Reach::default() };
    let mut cascade = start_cascade(&rig, "root", Some(reach));
    take_first_step(&mut rig, &mut cascade);
    rig.append("ours-1", vec![link("a", "ours-2"), link("b", "theirs"), link("c", "theirs")])
        .unwrap();

    let Cancelled { streams, left, .. } = rig.finish(cascade).unwrap();
    assert_eq!((streams, left), (JOBS as u64 + 3, 1));
    let states = ["ours-2", "theirs"].map(|name| rig.state_of(name).unwrap());
    assert_eq!(states, [StreamState::Cancelled, StreamState::Open]);
}

#[tokio::test]
async fn a_cascade_that_would_go_beyond_its_rights_at_its_far_end_cancels_nothing() {
    let mut rig = with_many_jobs();
    rig.append("root", vec![link("last", "theirs")]).unwrap();
    let reach = Reach { workflows: vec![name("root")], ..Reach::default() };
    let refusal = rig.finish(start_cascade(&rig, "root", Some(reach))).unwrap_err();
    assert_eq!(*refusal.kind(), ErrorKind::Denied);
    assert_eq!((rig.state_of("root"), rig.counts("q").cancelled), (Some(StreamState::Open), 0));
}

#[tokio::test]
async fn a_cancelled_parent_does_not_expire_before_the_cascade_has_followed_its_links() {
    let mut rig = Stepped::new(300_000);
    rig.configure("p", QueueChanges { keep_finished: Some(Duration::ZERO), ..Default::default() });
    let parent = StreamRef::of_job(rig.enqueue("p", 1, Duration::ZERO)[0]);
    rig.claim("p", 1);
    let links = (0..JOBS).map(|number| link("child", &format!("child-{number}"))).collect();
    let append = batch(parent.as_str(), "worker", (1, 0), links);
    rig.run(async |engine| engine.append(NS, append).await).unwrap();
    let cancelled = rig.finish(start_cascade(&rig, parent.as_str(), None)).unwrap();
    assert_eq!(cancelled.streams, JOBS as u64 + 1);
}

#[tokio::test]
async fn expiry_reads_off_the_writer_and_holds_up_no_delayed_job() {
    let mut rig = Stepped::new(300_000);
    rig.configure("q", QueueChanges { keep_finished: Some(SECOND), ..Default::default() });
    for _ in 0..JOBS / 500 {
        rig.enqueue("q", 500, Duration::ZERO);
        let finished = |lease| FinishedAttempt { lease, verdict: Verdict::Complete(None) };
        let attempts = rig.claim("q", 500).into_iter().map(finished).collect();
        let finish = Finish { queue: name("q"), attempts };
        rig.run(async |engine| engine.finish(NS, finish).await).unwrap();
    }
    rig.enqueue("other", 1, 2 * SECOND);
    rig.crash();
    rig.disk.largest_commit_bytes.store(0, Relaxed);
    rig.clock.advance(2 * SECOND);
    assert_eq!(rig.claim("other", 1).len(), 1);
    assert!(rig.counts("q").succeeded > JOBS as u64 / 2);

    rig.disk.reads_by_writer.store(0, Relaxed);
    rig.settle();
    assert_eq!(rig.counts("q").succeeded, 0);
    // The writer reads only to learn which timer or chore is next, hundreds at a time.
    let reads = rig.disk.reads_by_writer.load(Relaxed);
    assert!(reads <= JOBS / 256, "{reads} reads");
    assert!(rig.disk.largest_commit_bytes.load(Relaxed) < STEP_BYTES);
}

#[tokio::test]
async fn queues_take_turns_at_making_delayed_jobs_ready() {
    let mut rig = Stepped::new(300_000);
    let crowd = rig.enqueue("crowded", JOBS, SECOND);
    rig.enqueue("other", 1, 2 * SECOND);
    rig.clock.advance(2 * SECOND);
    assert_eq!(rig.claim("other", 1).len(), 1);
    assert!(rig.counts("crowded").delayed > JOBS as u64 / 2);
    rig.settle();
    let claimed = (0..JOBS / 1_000).flat_map(|_| rig.claim("crowded", 1_000));
    assert_eq!(claimed.map(|lease| lease.job).collect::<Vec<_>>(), crowd);
}

#[tokio::test]
async fn a_job_goes_to_the_longest_waiting_claim_in_the_commit_that_enqueues_it() {
    let mut rig = Stepped::new(usize::MAX);
    let mut claims: Vec<_> = (0..500).map(|_| rig.start_claim("q")).collect();
    rig.settle();
    drop(claims.remove(1));
    for mut longest_waiting in claims.drain(..3) {
        let commits = rig.disk.commits.load(Relaxed);
        let job = rig.enqueue("q", 1, Duration::ZERO)[0];
        let claimed = longest_waiting.as_mut().now_or_never().unwrap().unwrap();
        assert_eq!(leases(claimed), [Lease { job, attempt: 1 }]);
        assert_eq!(rig.disk.commits.load(Relaxed), commits + 1);
        assert!(!rig.commit(), "the other claims came to the writer");
    }
    assert!(claims.iter_mut().all(|claim| claim.now_or_never().is_none()));

    rig.enqueue("q", claims.len(), Duration::ZERO);
    assert!(claims.into_iter().all(|claim| rig.finish(claim).unwrap().jobs.len() == 1));
}

#[tokio::test]
async fn a_full_store_takes_only_what_frees_space_and_heals_by_itself() {
    let mut rig = with_many_jobs();
    rig.enqueue("other", 1, Duration::ZERO);
    let leases = rig.claim("other", 1);
    rig.disk.is_full.store(true, Relaxed);
    let refusal = rig.append("unrelated", vec![text("")]).unwrap_err();
    assert!(refusal.message().contains("no space") && rig.health().is_err(), "{refusal}");
    rig.finish(start_forced_delete(&rig)).unwrap();
    assert_eq!(rig.state_of("root"), None);

    rig.clock.advance(3_600 * SECOND);
    rig.disk.is_full.store(false, Relaxed);
    rig.settle();
    rig.health().unwrap();
    let renew = Renew { queue: name("other"), leases };
    assert_eq!(rig.run(async |engine| engine.renew(NS, renew).await).unwrap().answers, [Ok(())]);
}
