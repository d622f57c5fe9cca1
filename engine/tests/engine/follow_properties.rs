//! The central promise, on random trees: however a follower comes by its items, they are those of
//! [the model](crate::model). `follow_removals` adds trims and deletes.

use std::time::Duration;

use anabranch_types::*;
use futures::StreamExt;

use crate::mirror::{Mirror, follow_with, for_seeds};
use crate::model::{DEFAULT_LIMITS, Shown, ViewLimits, What, assert_same};
use crate::rig::*;
use crate::simulation::checkpoints::is_checkpoint;
use crate::simulation::dice::Dice;
use crate::simulation::trees::{self, LINK_NAMES, ROOT, numbered};

/// A follow that waits, and whose pages are taken only when the test says so.
struct Live {
    pages: FollowPages,
    seen: Seen,
}

impl Live {
    async fn start(mirror: &Mirror, request: Follow) -> Live {
        let mut live = Live {
            pages: mirror.rig.engine.follow(NS, request).await.unwrap(),
            seen: Seen::default(),
        };
        live.take_page().await;
        live
    }

    async fn take_page(&mut self) {
        let page = tokio::time::timeout(Duration::from_secs(60), self.pages.next()).await;
        self.seen.add(page.unwrap().unwrap().unwrap());
    }

    async fn read_up_to(&mut self, count: usize) {
        while self.seen.items.len() < count {
            self.take_page().await;
        }
    }
}

#[test]
fn live_followers_see_the_models_view_however_far_they_lag() {
    for_seeds(60, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        // With this many large records, a follower that stops reading falls behind or is folded.
        if mirror.dice.one_in(3) {
            mirror.shape.large_odds = 2;
        }
        let limits = mirror.random_limits();
        let request = follow_with(limits, Start::Oldest);
        // Each reads after one batch in so many. The first ones start before the root exists.
        let mut followers = Vec::new();
        for odds in [1, 1, 4, 30] {
            followers.push((Live::start(&mirror, request.clone()).await, odds));
        }
        mirror.create_root().await;
        for batch in 0..70 {
            mirror.grow(1).await;
            if batch % 20 == 19 {
                followers.push((
                    Live::start(&mirror, request.clone()).await,
                    mirror.dice.pick(&[1, 30]),
                ));
            }
            let due = mirror.replay(limits).len();
            for (follower, odds) in &mut followers {
                if batch == 0 || mirror.dice.one_in(*odds) {
                    follower
                        .read_up_to(due - mirror.dice.below(1 + due) * usize::from(*odds > 1))
                        .await;
                }
            }
        }
        mirror.pass(Duration::from_hours(1_000)).await;

        let mut model = mirror.new_follower(limits);
        let expected = model.take(&mirror.log, mirror.now, usize::MAX);
        for (mut follower, _) in followers {
            follower.read_up_to(expected.len()).await;
            while model.is_finished() && follower.seen.end.is_none() {
                follower.take_page().await;
            }
            assert_same(&follower.seen.shown(), &expected, "a live view");
            check_resume(&mirror, &follower.seen, mirror.dice.below(expected.len()), &expected)
                .await;
        }
    });
}

async fn check_resume(mirror: &Mirror, seen: &Seen, index: usize, expected: &[Shown]) {
    let position = &seen.positions[index];
    assert!(position.to_string().len() <= 200, "{position} is too long");
    let rest = mirror.rig.view(after(ROOT, position)).await.unwrap();
    assert_same(&rest.shown(), &expected[index + 1..], &format!("a resume after item {index}"));
}

#[test]
fn a_resume_after_any_item_gives_exactly_the_rest_with_or_without_checkpoints() {
    for_seeds(30, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        mirror.create_root().await;
        mirror.grow(40).await;
        let limits = mirror.random_limits();
        let whole = mirror.rig.view(follow_with(limits, Start::Oldest)).await.unwrap();
        let expected = mirror.replay(limits);
        assert_same(&whole.shown(), &expected, "a replay");

        let mut chained = whole.positions[0].clone();
        for index in 0..expected.len() {
            if mirror.dice.one_in(20) {
                let odds = mirror.dice.pick(&[1, 2]);
                mirror.lose_checkpoints(|dice| dice.one_in(odds)).await;
            }
            check_resume(&mirror, &whole, index, &expected).await;
            // A position that a resumed follow gave, passed on as text.
            let resumed =
                mirror.rig.view(after(ROOT, &chained.to_string().as_str().into())).await.unwrap();
            assert_same(&resumed.shown(), &expected[index + 1..], "a resume of a resume");
            chained = resumed.positions.into_iter().next().unwrap_or(chained);
        }
    });
}

/// A filter, and what it means for the records that these trees hold.
struct Wish {
    kind: Option<usize>,
    under: Vec<Name>,
}

impl Wish {
    const ALL: Wish = Wish { kind: None, under: Vec::new() };

    fn random(dice: &Dice) -> Wish {
        let under = (0..dice.pick(&[0, 0, 1, 2])).map(|_| name(dice.pick(&LINK_NAMES))).collect();
        Wish { kind: dice.one_in(2).then(|| dice.below(3)), under }
    }

    fn filter(&self) -> Filter {
        let conditions = self.kind.iter().map(|kind| Condition::new("kind", *kind)).collect();
        Filter { conditions, under: self.under.clone() }
    }

    fn keeps(&self, item: &Shown) -> bool {
        let is_of_kind = match (&item.what, self.kind) {
            (What::Record(_, Body::Data(data)), Some(kind)) => {
                data.bytes.starts_with(format!(r#"{{"kind":{kind},"#).as_bytes())
            }
            _ => true,
        };
        is_of_kind && item.place.path.starts_with(&self.under)
    }

    /// The index of the first item that a follow of the last `wanted` records covers.
    fn start_of_last(&self, wanted: usize, view: &[Shown]) -> usize {
        let is_counted =
            |it: &Shown| matches!(it.what, What::Record(_, Body::Data(_))) && self.keeps(it);
        let mut counted = (0..view.len()).rev().filter(|index| is_counted(&view[*index]));
        wanted.checked_sub(1).map_or(view.len(), |skipped| counted.nth(skipped).unwrap_or(0))
    }
}

/// Checks a follow from now or of the last records, and gives the position at which it ended.
async fn check_late_start(
    mirror: &Mirror,
    limits: ViewLimits,
    start: Start,
    wish: &Wish,
    view: &[Shown],
) -> FollowPosition {
    let first = match start {
        Start::Last(wanted) => wish.start_of_last(wanted as usize, view),
        Start::Now => view.len(),
        _ => 0,
    };
    let what = format!("a follow from {start:?} with {:?}", wish.filter());
    let request = Follow { filter: wish.filter(), ..follow_with(limits, start) };
    let seen = mirror.rig.view(request).await.unwrap();
    let kept: Vec<_> = (first..view.len()).filter(|index| wish.keeps(&view[*index])).collect();
    assert_same(
        &seen.shown(),
        &Vec::from_iter(kept.iter().map(|index| view[*index].clone())),
        &what,
    );
    // A position is the same with any filter.
    if let Some(last) = kept.len().checked_sub(1) {
        let chosen = mirror.dice.below(last + 1);
        let rest = mirror.rig.view(after(ROOT, &seen.positions[chosen])).await.unwrap();
        assert_same(&rest.shown(), &view[kept[chosen] + 1..], &format!("a resume of {what}"));
    }
    seen.last.unwrap()
}

#[test]
fn now_last_and_filters_give_their_part_of_the_models_view() {
    for_seeds(80, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        mirror.create_root().await;
        let (limits, mut ends) = (mirror.random_limits(), Vec::new());
        for _ in 0..10 {
            mirror.grow(mirror.dice.below(12)).await;
            if mirror.dice.one_in(8) {
                mirror.lose_checkpoints(|_| true).await;
            }
            let (dice, view) = (&mirror.dice, mirror.replay(limits));
            let last = Start::Last(dice.pick(&[1, 2, 5, 20]));
            let start = dice.pick(&[Start::Oldest, Start::Now, last.clone(), last]);
            let end = check_late_start(&mirror, limits, start, &Wish::random(dice), &view).await;
            ends.push((end, view.len()));
        }
        let view = mirror.replay(limits);
        for (end, count) in ends {
            let rest = mirror.rig.view(after(ROOT, &end)).await.unwrap();
            assert_same(
                &rest.shown(),
                &view[count..],
                "a resume from where a follow had caught up",
            );
        }
    });
}

#[test]
fn a_child_is_no_longer_waited_for_once_the_stream_that_joined_it_has_left_the_view() {
    for_seeds(1, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        let join = |until| Entry::Join(Join { name: name("a"), until });
        mirror.append(Duration::ZERO, (stream(ROOT), vec![link("a", "w1")])).await;
        mirror.append(Duration::ZERO, (numbered(1), vec![link("a", "w2"), join(None)])).await;
        mirror.append(Duration::ZERO, (stream(ROOT), vec![join(Some(1))])).await;
        mirror.pass(Duration::from_hours(1)).await;
        let view = mirror.replay(DEFAULT_LIMITS);
        assert!(!view.iter().any(|it| matches!(it.what, What::Report(Report::Unavailable(_)))));
        check_late_start(&mirror, DEFAULT_LIMITS, Start::Oldest, &Wish::ALL, &view).await;
    });
}

#[tokio::test]
async fn a_very_wide_view_comes_whole_in_small_pages() {
    const CHILDREN: usize = 2_500;
    let rig = Rig::in_memory(usize::MAX);
    let children = Vec::from_iter((1..=CHILDREN).map(numbered));
    for some in children.chunks(500) {
        rig.append(ROOT, some.iter().map(|child| link("a", child.as_str())).collect()).await;
    }
    let linked = rig.view(Follow::new(stream(ROOT))).await.unwrap().last.unwrap();
    let appends = children.iter().map(|child| rig.append(child.as_str(), vec![text("a")]));
    futures::future::join_all(appends).await;
    let pages =
        rig.engine.follow(NS, Follow { wait: false, ..after(ROOT, &linked) }).await.unwrap();
    let sizes: Vec<_> = pages.map(|page| page.unwrap().items.len()).collect().await;
    // A follower that stops reading holds on to one page.
    assert_eq!((sizes.iter().sum(), sizes.iter().max()), (CHILDREN, Some(&512)));
}

#[test]
fn a_replay_that_must_give_its_memory_to_many_others_still_gives_the_models_view() {
    const CHILDREN: usize = 50;
    for_seeds(1, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        mirror.create_root().await;
        let children = Vec::from_iter((1..=CHILDREN).map(numbered));
        let links = children.iter().map(|child| link("a", child.as_str())).collect();
        mirror.append(Duration::ZERO, (stream(ROOT), links)).await;
        for child in children.iter().cycle().take(8 * CHILDREN) {
            let record = text("a".repeat(mirror.dice.below(30_000)));
            mirror.append(Duration::ZERO, (child.clone(), vec![record])).await;
        }
        let expected = mirror.replay(DEFAULT_LIMITS);
        let mut replays = Vec::new();
        for _ in 0..60 {
            let mut replay = Live::start(&mirror, Follow::new(stream(ROOT))).await;
            replay.read_up_to(3 * CHILDREN).await;
            replays.push(replay);
        }
        for replay in replays.iter_mut().step_by(29) {
            replay.read_up_to(expected.len()).await;
            assert_same(&replay.seen.shown(), &expected, "a replay beside many");
        }
    });
}

#[test]
fn reopening_rocksdb_at_any_point_changes_nothing() {
    for_seeds(6, async |dice| {
        let mut mirror = Mirror::on_rocksdb(dice);
        mirror.create_root().await;
        let limits = mirror.random_limits();
        for _ in 0..4 {
            mirror.grow(10).await;
            let before = mirror.rig.view(follow_with(limits, Start::Oldest)).await.unwrap();
            mirror.rig.reopen().await;
            let view = mirror.replay(limits);
            check_late_start(&mirror, limits, Start::Oldest, &Wish::ALL, &view).await;
            check_resume(&mirror, &before, mirror.dice.below(view.len()), &view).await;
        }
    });
}

/// Holds a live follower, late joiners and resumes to the model while `round` makes a view long. It then
/// trims the root, and checks that the positions past its floor have survived.
async fn check_long_view(
    mut mirror: Mirror,
    rounds: usize,
    round: impl AsyncFn(&mut Mirror, usize),
) {
    mirror.create_root().await;
    let mut live = Live::start(&mirror, Follow::new(stream(ROOT))).await;
    let (mut model, mut view) = (mirror.new_follower(DEFAULT_LIMITS), Vec::new());
    for index in 0..rounds {
        round(&mut mirror, index).await;
        view.extend(model.take(&mirror.log, mirror.now, usize::MAX));
        live.read_up_to(view.len()).await;
        // The first half is left to the checkpoints that a follower stores on its way.
        if index >= rounds / 2 {
            let start = mirror.dice.pick(&[Start::Now, Start::Last(3), Start::Last(300)]);
            let wish = Wish { kind: mirror.dice.pick(&[None, Some(1)]), ..Wish::ALL };
            check_late_start(&mirror, DEFAULT_LIMITS, start, &wish, &view).await;
        }
    }
    let Live { seen, .. } = live;
    assert_same(&seen.shown(), &view, "a live view");
    let is_link = |item: &&Shown| matches!(item.what, What::Record(_, Body::Open(_)));
    assert!(
        view.len() > 20_000 && view.iter().filter(is_link).count() >= 2_000,
        "{} items",
        view.len()
    );

    for loses_all in [false, true] {
        let keys = mirror.lose_checkpoints(|_| loses_all).await;
        let checkpoints = keys.iter().filter(|key| is_checkpoint(key)).count();
        assert!((3..=128).contains(&checkpoints), "the view has {checkpoints} checkpoints");
        for _ in 0..2 {
            check_resume(&mirror, &seen, mirror.dice.below(view.len()), &view).await;
        }
    }
    let in_root = |index: usize| match &view[index] {
        Shown { place, what: What::Record(offset, _) } if place.path.is_empty() => {
            Some((index, *offset))
        }
        _ => None,
    };
    let (index, offset) = (view.len() * 2 / 3..view.len()).find_map(in_root).unwrap();
    mirror.trim(&stream(ROOT), offset + 1).await;
    for index in [index, index + mirror.dice.below(view.len() - index)] {
        check_resume(&mirror, &seen, index, &view).await;
    }
    let replay = mirror.rig.view(Follow::new(stream(ROOT))).await.unwrap();
    assert_same(&replay.shown(), &mirror.replay(DEFAULT_LIMITS), "a replay after a trim");
}

#[test]
fn a_long_chat_that_links_its_streams_again_and_again_gives_the_models_view() {
    const STREAMS: usize = 40;
    for_seeds(1, async |dice| {
        check_long_view(Mirror::in_memory(dice), 60, async |mirror, _| {
            for child in (1..=STREAMS).map(numbered) {
                let entries: Vec<_> =
                    (0..1 + mirror.dice.below(12)).map(|_| trees::data(&mirror.dice)).collect();
                let until =
                    mirror.log.get(&child).map_or(0, |it| it.next()) + entries.len() as Offset;
                let join = Entry::Join(Join { name: name("turn"), until: Some(until) });
                mirror
                    .append(
                        Duration::ZERO,
                        (stream(ROOT), vec![link("turn", child.as_str()), join]),
                    )
                    .await;
                mirror.append(Duration::ZERO, (child, entries)).await;
            }
        })
        .await;
    });
}

#[test]
fn a_tree_of_thousands_of_streams_gives_the_models_view() {
    const PER_ROUND: usize = 100;
    for_seeds(1, async |dice| {
        check_long_view(Mirror::in_memory(dice), 30, async |mirror, round| {
            let linked = (round + 1) * PER_ROUND;
            let links = trees::fan_out(&mirror.dice, 1 + linked - PER_ROUND..=linked);
            mirror.append(Duration::ZERO, links).await;
            for _ in 0..PER_ROUND {
                let dice = &mirror.dice;
                let to = numbered(1 + dice.below(linked));
                let mut entries: Vec<_> = (0..dice.below(40)).map(|_| trees::data(dice)).collect();
                entries.push(link("next", numbered(dice.below(linked)).as_str()));
                mirror.append(Duration::ZERO, (to, entries)).await;
            }
        })
        .await;
    });
}
