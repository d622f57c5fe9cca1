//! A new follower after each of many trims and deletes begins as many histories of one view. A position
//! that is past all that was dropped must resume in every one, and few may keep their checkpoints.

use std::time::Duration;

use anabranch_types::*;
use futures::TryStreamExt;

use crate::mirror::{Mirror, follow_with, for_seeds};
use crate::model::{DEFAULT_LIMITS, Follower, ViewLimits, assert_same};
use crate::rig::*;
use crate::simulation::checkpoints::is_checkpoint;
use crate::simulation::trees::{ROOT, close, numbered};

/// This is more than a view keeps histories with checkpoints.
const TURNS: usize = 70;
const OWN_LIMITS: ViewLimits = ViewLimits { max_depth: 4, max_open: 16 };

/// Writes a chat in which each turn has its own child, and then two records of the root.
async fn write_turns(mirror: &mut Mirror) {
    for child in (1..=TURNS).map(numbered) {
        let join = Entry::Join(Join { name: name("turn"), until: None });
        mirror
            .append(Duration::ZERO, (stream(ROOT), vec![link("turn", child.as_str()), join]))
            .await;
        mirror.append(Duration::ZERO, (child, vec![text("a"), text("b"), close()])).await;
    }
    mirror.append(Duration::ZERO, (stream(ROOT), vec![text("past"), text("last")])).await;
}

/// Follows the view anew before each turn's removal, and keeps the position before its last record.
/// Then resumes them all, and gives the number of checkpoints that the removals had left.
async fn check_positions(
    mut mirror: Mirror,
    limits: ViewLimits,
    remove: impl AsyncFn(&mut Mirror, usize),
) -> usize {
    let mut readers = Vec::<(FollowPosition, Follower)>::new();
    for turn in 1..=TURNS {
        let seen = mirror.rig.view(follow_with(limits, Start::Oldest)).await.unwrap();
        let (mut model, read) = (mirror.new_follower(limits), seen.items.len() - 1);
        model.take(&mirror.log, mirror.now, read);
        readers.push((seen.positions[read - 1].clone(), model));
        remove(&mut mirror, turn).await;
    }
    // What a later link gives depends on what each history had delivered of its target.
    let relinks = [1, TURNS / 2, TURNS].map(|turn| link("again", numbered(turn).as_str()));
    mirror.append(Duration::ZERO, (stream(ROOT), relinks.into())).await;
    let keys = mirror.lose_checkpoints(|_| false).await;

    for (turn, (position, model)) in readers.iter().enumerate() {
        let rest = mirror.rig.view(after(ROOT, position)).await;
        let rest = rest.unwrap_or_else(|error| panic!("the resume of turn {turn} failed: {error}"));
        assert_same(&rest.shown(), &mirror.rest_of(model), &format!("the resume of turn {turn}"));
    }
    keys.iter().filter(|key| is_checkpoint(key)).count()
}

#[test]
fn every_history_survives_the_deletes_of_children_in_any_order() {
    let orders: [fn(usize) -> usize; 3] =
        [|turn| turn, |turn| TURNS + 1 - turn, |turn| 1 + turn * 37 % TURNS];
    for (order, limits) in orders.into_iter().zip([DEFAULT_LIMITS, DEFAULT_LIMITS, OWN_LIMITS]) {
        for_seeds(1, async |dice| {
            let mut mirror = Mirror::in_memory(dice);
            write_turns(&mut mirror).await;
            let checkpoints = check_positions(mirror, limits, async |mirror, turn| {
                assert!(mirror.delete(&numbered(order(turn))).await);
            });
            let checkpoints = checkpoints.await;
            assert!(checkpoints < 4 * TURNS, "the view has {checkpoints} checkpoints");
        });
    }
}

#[test]
fn every_history_survives_the_trims_of_children_and_of_the_root() {
    for trims_root in [false, true] {
        for_seeds(1, async |dice| {
            let mut mirror = Mirror::in_memory(dice);
            write_turns(&mut mirror).await;
            let checkpoints = check_positions(mirror, DEFAULT_LIMITS, async |mirror, turn| {
                match trims_root {
                    true => mirror.trim(&stream(ROOT), 2 * turn as Offset).await,
                    false => mirror.trim(&numbered(turn), 1).await,
                };
            });
            let checkpoints = checkpoints.await;
            assert!(checkpoints < 2 * TURNS, "the view has {checkpoints} checkpoints");
        });
    }
}

#[test]
fn every_history_survives_the_trims_of_links_whose_children_wrote_much_later() {
    for_seeds(1, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        let links = (1..=TURNS).map(|turn| link(&format!("c{turn}"), numbered(turn).as_str()));
        mirror.append(Duration::ZERO, (stream(ROOT), links.collect())).await;
        for child in (1..=TURNS).map(numbered) {
            mirror.append(Duration::ZERO, (child, vec![text("a"), close()])).await;
        }
        mirror.append(Duration::ZERO, (stream(ROOT), vec![text("past"), text("last")])).await;
        check_positions(mirror, DEFAULT_LIMITS, async |mirror, turn| {
            mirror.trim(&stream(ROOT), turn as Offset).await;
        })
        .await;
    });
}

#[test]
fn a_trim_protects_a_history_whose_followers_began_at_different_offsets() {
    for_seeds(1, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        let entries = vec![text(0), text(1), link("a", "w1"), text(3), text(4), text(5)];
        mirror.append(Duration::ZERO, (stream(ROOT), entries)).await;
        let first = mirror.rig.view(Follow::new(stream(ROOT))).await.unwrap();
        mirror.append(Duration::ZERO, (stream(ROOT), vec![text(6)])).await;
        let second = mirror.rig.view(after(ROOT, &first.positions[0])).await.unwrap();
        mirror.trim(&stream(ROOT), 4).await;
        let rest = mirror.rig.view(after(ROOT, &first.positions[4])).await.unwrap();
        assert_same(&rest.shown(), &second.shown()[4..], "a resumed view");
    });
}

#[test]
fn a_waiting_follower_can_resume_past_a_link_that_newer_histories_take_otherwise() {
    for_seeds(1, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        write_turns(&mut mirror).await;
        let mut pages = mirror.rig.engine.follow(NS, Follow::new(stream(ROOT))).await.unwrap();
        let (mut seen, mut model) = (Seen::default(), mirror.new_follower(DEFAULT_LIMITS));
        let mut catch_up = async |mirror: &Mirror| {
            let due = seen.items.len() + model.take(&mirror.log, mirror.now, usize::MAX).len();
            while seen.items.len() < due {
                seen.add(pages.try_next().await.unwrap().unwrap());
            }
            seen.positions[due - 1].clone()
        };
        catch_up(&mirror).await;
        for turn in 1..=8 {
            mirror.trim(&stream(ROOT), 2 * turn).await;
            mirror.rig.view(Follow::new(stream(ROOT))).await.unwrap();
        }
        // Only the waiting follower has had this child's records.
        mirror.append(Duration::ZERO, (stream(ROOT), vec![link("again", "w1")])).await;
        let position = catch_up(&mirror).await;
        mirror.append(Duration::ZERO, (stream(ROOT), vec![text("rest")])).await;
        let rest = mirror.rig.view(after(ROOT, &position)).await.unwrap();
        assert_same(&rest.shown(), &mirror.rest_of(&model), "a resumed view");
    });
}
