//! A trim or a delete of a stream that very many others link is as bounded as any other work, and keeps
//! the same promises to followers and consumers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anabranch_engine::store::Space;
use anabranch_types::*;
use futures::{FutureExt, TryStreamExt};

use crate::rig::{Seen, after};
use crate::stepped::*;

const PARENTS: usize = 1_200;

fn parent(number: usize) -> String {
    format!("parent-{number}")
}

/// The stream `shared`, which has four records, and very many parents that link it.
fn widely_linked(pack_bytes: usize) -> Stepped {
    let mut rig = Stepped::new(pack_bytes);
    rig.append("shared", (0..4).map(text).collect()).unwrap();
    for number in 0..PARENTS {
        rig.append(&parent(number), vec![link("shared", "shared")]).unwrap();
    }
    rig
}

/// The same, but the parents are forks that inherited the link.
fn widely_inherited(pack_bytes: usize) -> Stepped {
    let mut rig = Stepped::new(pack_bytes);
    rig.append("shared", (0..4).map(text).collect()).unwrap();
    rig.append("source", vec![link("shared", "shared")]).unwrap();
    for number in 0..PARENTS {
        let fork = ForkStream::new(stream("source"), stream(&parent(number)), None);
        rig.run(async |engine| engine.fork_stream(NS, fork).await).unwrap();
    }
    rig
}

impl Stepped {
    fn view(&mut self, request: Follow) -> Result<Seen> {
        self.run(async move |engine| {
            let pages = engine.follow(NS, Follow { wait: false, ..request }).await?;
            let mut seen = Seen::default();
            pages.try_collect::<Vec<_>>().await?.into_iter().for_each(|page| seen.add(page));
            Ok(seen)
        })
    }

    fn view_of(&mut self, root: &str) -> Seen {
        self.view(Follow::new(stream(root))).unwrap()
    }

    /// Saves a consumer that has read this many items of a view.
    fn save_after(&mut self, root: &str, items: usize) {
        let position = self.view_of(root).positions[items - 1].clone();
        let (stream, name) = (stream(root), name("reader"));
        let save = SaveConsumer { stream, name, position, version: 0, scope: None };
        self.run(async |engine| engine.save_consumer(NS, save).await).unwrap();
    }

    fn start_trim(&self, of: &str, before: Offset) -> Call<Trimmed> {
        let trim = Trim { stream: stream(of), stream_id: None, before, force: false };
        self.start(async |engine| engine.trim(NS, trim).await)
    }

    fn start_delete(&self, of: &str) -> Call<()> {
        let delete = Delete { stream: stream(of), stream_id: None, force: false };
        self.start(async |engine| engine.delete(NS, delete).await)
    }

    /// Checks that a follower who kept this position gets one new record of `of`, and nothing else.
    fn assert_resumes(&mut self, root: &str, position: &FollowPosition, of: &str) {
        let rest =
            self.view(after(root, position)).unwrap_or_else(|error| panic!("{root}: {error}"));
        let is_new = |(place, event): &(Place, Event)| {
            place.stream == stream(of) && matches!(event, Event::Record(_))
        };
        assert!(matches!(&rest.items[..], [item] if is_new(item)), "{root}: {:?}", rest.items);
    }
}

#[tokio::test]
async fn the_writer_neither_reads_nor_writes_a_row_for_each_parent() {
    for widely in [widely_linked, widely_inherited] {
        let mut rig = widely(50_000);
        let positions: Vec<_> =
            (0..PARENTS).map(|number| rig.view_of(&parent(number)).last.unwrap()).collect();
        rig.save_after(&parent(0), 6);
        rig.crash();
        rig.settle();
        rig.disk.largest_commit_bytes.store(0, Relaxed);
        let mut trim = rig.start_trim("shared", 3);
        let trimmed = loop {
            rig.disk.reads_by_writer.store(0, Relaxed);
            match trim.as_mut().now_or_never() {
                Some(trimmed) => break trimmed.unwrap(),
                None => assert!(rig.commit()),
            }
            let reads = rig.disk.reads_by_writer.load(Relaxed);
            assert!(reads < PARENTS / 4, "{reads} reads in one commit");
        };
        assert_eq!((trimmed.floor, trimmed.stopped_by), (3, None));
        // A row for each view would take about 100 bytes.
        assert!(rig.disk.largest_commit_bytes.load(Relaxed) < 25 * PARENTS);

        rig.append("shared", vec![text("new")]).unwrap();
        for (number, position) in positions.iter().enumerate() {
            rig.assert_resumes(&parent(number), position, "shared");
        }
    }
}

#[tokio::test]
async fn a_consumer_of_any_one_parent_holds_back_just_what_it_has_yet_to_read() {
    for widely in [widely_linked, widely_inherited] {
        let mut rig = widely(300_000);
        // Its items are the link, the report that it opened, and the first two records.
        rig.save_after(&parent(PARENTS - 1), 4);
        let Trimmed { floor, stopped_by } = rig.finish(rig.start_trim("shared", 4)).unwrap();
        assert_eq!(floor, 2);
        assert!(stopped_by.unwrap().contains(&parent(PARENTS - 1)));
        let refusal = rig.finish(rig.start_delete("shared")).unwrap_err();
        assert_eq!(*refusal.kind(), ErrorKind::Blocked);
    }
}

#[tokio::test]
async fn a_consumer_holds_no_more_because_thousands_of_others_link_its_child() {
    let mut rig = widely_linked(usize::MAX);
    for number in PARENTS..4_200 {
        rig.append(&parent(number), vec![link("shared", "shared")]).unwrap();
    }
    rig.save_after(&parent(7), 5);
    assert_eq!(rig.finish(rig.start_trim("shared", 4)).unwrap().floor, 3);
}

#[tokio::test]
async fn followers_from_before_and_after_keep_their_own_items_and_positions() {
    let mut rig = widely_linked(300_000);
    let root = parent(5);
    let before = rig.view_of(&root);
    rig.finish(rig.start_trim("shared", 3)).unwrap();
    let later = rig.view_of(&root);
    assert!(later.items.len() < before.items.len());

    rig.append(&root, vec![text("new")]).unwrap();
    for seen in [before, later] {
        rig.assert_resumes(&root, &seen.last.unwrap(), &root);
    }
}

#[tokio::test]
async fn a_view_that_begins_during_the_removal_can_resume_after_it() {
    let mut rig = widely_linked(300_000);
    (0..PARENTS).for_each(|number| drop(rig.view_of(&parent(number))));
    let mut trim = rig.start_trim("shared", 3);
    (0..5).for_each(|_| assert!(trim.as_mut().now_or_never().is_none() && rig.commit()));
    rig.append("late", vec![link("shared", "shared")]).unwrap();
    let late = rig.view_of("late");
    assert_eq!(late.items.len(), 6, "the trim has come first");

    rig.finish(trim).unwrap();
    rig.append("shared", vec![text("new")]).unwrap();
    rig.assert_resumes("late", &late.last.unwrap(), "shared");
}

#[tokio::test]
async fn a_wide_delete_outlives_a_crash_and_leaves_the_views_above_its_children_protected() {
    let mut rig = widely_linked(300_000);
    rig.append("below", vec![text(0), text(1)]).unwrap();
    let close = Entry::Close(Outcome::Completed(None));
    rig.append("shared", vec![link("below", "below"), close]).unwrap();
    let roots: Vec<_> = (0..PARENTS).step_by(4).map(parent).collect();
    roots.iter().for_each(|root| drop(rig.view_of(root)));
    let first: Vec<_> = roots.iter().map(|root| rig.view_of(root).last.unwrap()).collect();
    let mut delete = rig.start_delete("shared");
    (0..5).for_each(|_| assert!(delete.as_mut().now_or_never().is_none() && rig.commit()));
    rig.crash();
    rig.settle();
    assert_eq!(rig.state_of("shared"), None);

    rig.append("below", vec![text(2)]).unwrap();
    let read_on = |(root, position): (&String, _)| rig.view(after(root, position)).unwrap().last;
    let positions: Vec<_> = roots.iter().zip(&first).filter_map(read_on).collect();
    rig.finish(rig.start_trim("below", 3)).unwrap();
    rig.append("below", vec![text("new")]).unwrap();
    roots.iter().zip(&positions).for_each(|(root, at)| rig.assert_resumes(root, at, "below"));
}

#[tokio::test]
async fn a_small_trim_does_not_wait_for_a_wide_one() {
    let mut rig = widely_linked(300_000);
    (0..PARENTS).for_each(|number| drop(rig.view_of(&parent(number))));
    rig.append("child", vec![text(0)]).unwrap();
    rig.append("other", vec![link("child", "child")]).unwrap();
    rig.view_of("other");
    let mut wide = rig.start_trim("shared", 3);
    (0..5).for_each(|_| assert!(wide.as_mut().now_or_never().is_none() && rig.commit()));
    assert_eq!(rig.finish(rig.start_trim("child", 1)).unwrap().floor, 1);
    assert!(wide.as_mut().now_or_never().is_none());
    assert_eq!(rig.finish(wide).unwrap().floor, 3);
}

#[tokio::test]
async fn damage_that_only_the_long_search_meets_is_told_to_the_caller_and_then_left_alone() {
    let mut rig = widely_linked(1);
    rig.settle();
    let is_backlink = |key: &[u8]| key[0] == b's' && key.get(9) == Some(&b'b');
    let packed = rows(&rig.disk.rows, Space::Packed);
    let (last, _) = packed.into_iter().rfind(|(key, _)| is_backlink(key)).unwrap();
    set_row(&rig.disk.rows, Space::Packed, last, Some("damaged".into()));
    rig.crash();

    let error = rig.finish(rig.start_trim("shared", 3)).unwrap_err();
    assert_eq!(*error.kind(), ErrorKind::Corrupt, "{error}");
    rig.settle();
    rig.clock.advance(Duration::from_secs(1));
    assert_eq!(rig.view_of("shared").items.len(), 4);
}

#[tokio::test]
async fn no_number_of_wide_trims_spoils_a_position_in_a_view_with_a_gap_of_its_own() {
    let mut rig = widely_linked(usize::MAX);
    rig.append("child", vec![text(0), text(1)]).unwrap();
    rig.append("other", vec![link("child", "child")]).unwrap();
    let kept = rig.view_of("other").last.unwrap();
    rig.finish(rig.start_trim("child", 1)).unwrap();
    let with_gap = rig.view_of("other").positions;
    for floor in 1..80 {
        rig.append("shared", vec![text("more")]).unwrap();
        rig.finish(rig.start_trim("shared", floor)).unwrap();
        assert_eq!(rig.view_of("other").positions, with_gap);
    }
    rig.append("child", vec![text("new")]).unwrap();
    rig.assert_resumes("other", &kept, "child");
}

#[tokio::test]
async fn the_gaps_of_many_wide_trims_in_one_view_spoil_no_position() {
    let mut rig = Stepped::new(usize::MAX);
    let children: Vec<_> = (0..80).map(|number| format!("child-{number}")).collect();
    children.iter().for_each(|child| drop(rig.append(child, vec![text(0), text(1)]).unwrap()));
    rig.append("source", children.iter().map(|child| link(child, child)).collect()).unwrap();
    for number in 0..300 {
        let fork = ForkStream::new(stream("source"), stream(&parent(number)), None);
        rig.run(async |engine| engine.fork_stream(NS, fork).await).unwrap();
    }
    let kept = rig.view_of("source").last.unwrap();
    children.iter().for_each(|child| drop(rig.finish(rig.start_trim(child, 1)).unwrap()));
    let later = [(); 3].map(|()| rig.view_of("source").last.unwrap());

    rig.append("source", vec![text("new")]).unwrap();
    later.iter().chain([&kept]).for_each(|at| rig.assert_resumes("source", at, "source"));
}

#[tokio::test]
async fn a_stream_that_falls_due_after_the_rehearsal_is_not_searched_on_the_writer() {
    let mut rig = Stepped::new(50_000);
    for (called, seconds) in [("early", 10), ("shared", 11)] {
        let expiry = Some(Expiry::Idle(Duration::from_secs(seconds)));
        let settings = StreamSettings { expiry, ..StreamSettings::default() };
        let create = CreateStream { stream: stream(called), settings, entries: Vec::new() };
        rig.run(async |engine| engine.create_stream(NS, create).await).unwrap();
    }
    for number in 0..PARENTS {
        rig.append(&parent(number), vec![link("shared", "shared")]).unwrap();
    }
    rig.append("other", vec![text(0)]).unwrap();
    rig.save_after("other", 1);
    rig.settle();
    // Each stream is kept a tenth longer than it asked for.
    rig.clock.advance(Duration::from_millis(11_500));
    assert!(rig.commit());
    rig.rehearse();
    rig.clock.advance(Duration::from_secs(1));
    rig.disk.reads_by_writer.store(0, Relaxed);
    rig.settle();
    assert_eq!((rig.state_of("early"), rig.state_of("shared")), (None, None));
    let reads = rig.disk.reads_by_writer.load(Relaxed);
    assert!(reads < PARENTS, "{reads} reads");
}

#[tokio::test]
async fn trims_that_wait_together_share_one_pass_over_the_views() {
    let commits_for = |trims: Offset| {
        let mut rig = widely_linked(usize::MAX);
        (0..PARENTS).for_each(|number| drop(rig.view_of(&parent(number))));
        let before = rig.disk.commits.load(Relaxed);
        let calls: Vec<_> = (1..=trims).map(|floor| rig.start_trim("shared", floor)).collect();
        calls.into_iter().for_each(|call| drop(rig.finish(call).unwrap()));
        rig.disk.commits.load(Relaxed) - before
    };
    assert!(commits_for(4) < commits_for(1) * 3 / 2);
}
