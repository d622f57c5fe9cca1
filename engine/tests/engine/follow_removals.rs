//! Follows and consumers of random trees that are trimmed and deleted, held to [the model](crate::model).

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::*;
use futures::TryStreamExt;

use crate::mirror::{Mirror, follow_with, for_seeds};
use crate::model::{DEFAULT_LIMITS, Follower, Shown, ViewLimits, What, assert_same};
use crate::rig::*;
use crate::simulation::checkpoints;
use crate::simulation::trees::{self, ROOT, numbered};

/// Someone who keeps a position, and now and then reads on from it.
struct Reader {
    position: FollowPosition,
    /// Where the model may be. A step that gives no item, such as the start of a JOIN's wait, may or
    /// may not lie behind a position, and that can show once records are dropped.
    models: Vec<Follower>,
    /// The engine has promised that the position can be reached.
    must_resume: bool,
    /// Its checkpoints have not been lost, so a trim or a delete will protect it.
    has_checkpoints: bool,
    /// Its limits have been the same from the start, so a replay leads to its place.
    can_be_replayed: bool,
}

/// What a trim or a delete drops.
struct Removal {
    stream: StreamRef,
    /// `None` is a delete.
    floor: Option<Offset>,
}

impl Reader {
    async fn start(mirror: &Mirror) -> Reader {
        let limits = mirror.random_limits();
        let seen = mirror.rig.view(follow_with(limits, Start::Oldest)).await.unwrap();
        assert_same(&seen.shown(), &mirror.replay(limits), "a new follower's view");
        let mut reader = Reader {
            position: seen.first.clone().unwrap(),
            models: vec![mirror.new_follower(limits)],
            must_resume: true,
            has_checkpoints: true,
            can_be_replayed: true,
        };
        reader.move_into(mirror, seen);
        reader
    }

    /// Gives false if the resume was refused.
    async fn read_on(&mut self, mirror: &Mirror) -> bool {
        let mut request = after(ROOT, &self.position);
        // The model does the whole of one turn at once, so its limits can change only between turns.
        if mirror.dice.one_in(10) && self.models.iter().all(|model| model.items.is_empty()) {
            let limits = mirror.random_limits();
            self.can_be_replayed &= limits == self.models[0].limits;
            self.models.iter_mut().for_each(|model| model.limits = limits);
            request = follow_with(limits, request.start);
        }
        let seen = match mirror.rig.view(request).await {
            Ok(seen) => seen,
            Err(error) => {
                // A root that was trimmed while it waited at a JOIN fails only once that wait ends.
                let fails_too = self.models.iter_mut().any(|model| {
                    model.take(&mirror.log, mirror.now, usize::MAX);
                    model.has_failed
                });
                let may_fail = fails_too || !self.must_resume;
                assert!(is_unreachable(&error) && may_fail, "a resume failed: {error}");
                return false;
            }
        };
        let (shown, first) = (seen.shown(), mirror.rest_of(&self.models[0]));
        self.models.retain(|model| {
            let mut model = model.clone();
            model.take(&mirror.log, mirror.now, usize::MAX) == shown && !model.has_failed
        });
        if self.models.is_empty() {
            assert_same(&shown, &first, "a resumed view");
            panic!("a resume went on although its place in the root is gone");
        }
        (self.must_resume, self.has_checkpoints) = (true, true);
        self.position = seen.first.clone().unwrap();
        self.move_into(mirror, seen);
        true
    }

    /// Takes the position after some of the items that a follow gave, and often after all.
    fn move_into(&mut self, mirror: &Mirror, seen: Seen) {
        let count = if mirror.dice.one_in(2) {
            seen.items.len()
        } else {
            mirror.dice.below(1 + seen.items.len())
        };
        if count == seen.items.len() && mirror.dice.one_in(2) {
            self.position = seen.last.unwrap();
        } else if count > 0 {
            self.position = seen.positions[count - 1].clone();
        }
        self.models.iter_mut().for_each(|model| drop(model.take(&mirror.log, mirror.now, count)));
    }

    fn prepare_for(&mut self, mirror: &Mirror, removal: &Removal) {
        let is_past = |model: &Follower| is_past(mirror, model, removal);
        self.must_resume &= self.has_checkpoints && self.models.iter().all(is_past);
        for mut model in self.models.clone() {
            while model.items.is_empty()
                && model.step(&mirror.log, mirror.now)
                && model.items.is_empty()
            {
                self.models.push(model.clone());
            }
        }
        // A wait leaves no item behind. So once its JOIN is dropped, a resume that replays the way to
        // its position cannot know of it, and reports the loss without waiting first.
        let loses_join = |model: &&Follower| {
            model.next_in(&mirror.log, &removal.stream) < removal.floor.or(Some(Offset::MAX))
        };
        let unaware = self.models.iter().filter(loses_join);
        let unaware =
            unaware.filter_map(|model| model.before_wait_in(&mirror.log, &removal.stream));
        self.models.extend(unaware.collect::<Vec<_>>());
    }
}

/// Whether the view has no more items about what a removal drops, for a follower who is here.
fn is_past(mirror: &Mirror, model: &Follower, Removal { stream, floor }: &Removal) -> bool {
    let is_dropped = |item: &Shown| match (&item.what, floor) {
        _ if item.place.stream != *stream => false,
        (_, None) => true,
        (What::Record(offset, _), Some(floor)) => offset < floor,
        (What::Report(_), Some(_)) => false,
    };
    let end = floor.unwrap_or(mirror.log.get(stream).unwrap().next());
    model.next_in(&mirror.log, stream).is_none_or(|next| next >= end)
        && !mirror.rest_of(model).iter().any(is_dropped)
}

fn is_unreachable(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::BadPosition | ErrorKind::Trimmed { .. } | ErrorKind::Deleted)
}

/// Chooses a trim that the stream's close will not stop, or the delete of another stream than the root.
fn random_removal(mirror: &Mirror) -> Removal {
    let streams: Vec<_> = mirror.log.streams().collect();
    let chosen = mirror.dice.pick(&streams);
    let end = chosen.next() - Offset::from(chosen.is_closed());
    let floor = chosen.floor + mirror.dice.below(1 + (end - chosen.floor) as usize) as Offset;
    let is_trim = chosen.name == stream(ROOT) || !mirror.dice.one_in(4);
    Removal { stream: chosen.name.clone(), floor: is_trim.then_some(floor) }
}

async fn remove(mirror: &mut Mirror, Removal { stream, floor }: &Removal) {
    match floor {
        Some(floor) => drop(mirror.trim(stream, *floor).await),
        None => drop(mirror.delete(stream).await),
    }
}

/// A late joiner may go on from any follower's place, so it need not agree with a new follower on
/// reports. It must be given records that the log still has, and as many as it asked for.
async fn check_last(mirror: &Mirror) {
    let (limits, wanted) = (mirror.random_limits(), mirror.dice.pick(&[0, 1, 5]));
    let start = if wanted == 0 { Start::Now } else { Start::Last(wanted) };
    let seen = mirror.rig.view(follow_with(limits, start)).await.unwrap();
    let mut data = 0;
    for Shown { place, what } in seen.shown() {
        if let What::Record(offset, body) = what {
            assert!(offset >= mirror.log.get(&place.stream).unwrap().floor);
            data += u32::from(matches!(body, Body::Data(_)));
        }
    }
    assert!(data <= wanted, "{data} records came for the last {wanted}");
    let rest = mirror.rig.view(after(ROOT, &seen.last.unwrap())).await.unwrap();
    assert_same(&rest.shown(), &[], "a resume from the end");
}

#[test]
fn a_position_past_what_is_dropped_resumes_exactly_and_no_other_miscounts() {
    for_seeds(150, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        mirror.shape.large_odds = 200;
        mirror.vary_steps().await;
        mirror.create_root().await;
        let (mut readers, mut has_dropped) = (Vec::<Reader>::new(), false);
        for _ in 0..60 {
            match mirror.dice.below(40) {
                0..12 => mirror.grow(1 + mirror.dice.below(6)).await,
                12..16 => readers.push(Reader::start(&mirror).await),
                16..30 if !readers.is_empty() => {
                    let index = mirror.dice.below(readers.len());
                    if !readers[index].read_on(&mirror).await {
                        readers.remove(index);
                    }
                }
                30..36 => {
                    let removal = random_removal(&mirror);
                    readers.iter_mut().for_each(|reader| reader.prepare_for(&mirror, &removal));
                    remove(&mut mirror, &removal).await;
                    has_dropped = true;
                }
                36 => check_last(&mirror).await,
                37 => mirror.rig.reopen().await,
                38 if mirror.dice.one_in(2) => {
                    mirror.lose_checkpoints(|_| true).await;
                    for reader in &mut readers {
                        reader.must_resume &= !has_dropped && reader.can_be_replayed;
                        reader.has_checkpoints = false;
                    }
                }
                _ => {}
            }
        }
        for reader in &mut readers {
            reader.read_on(&mirror).await;
        }
        mirror.delete(&stream(ROOT)).await;
        for reader in readers {
            let error = mirror.rig.view(after(ROOT, &reader.position)).await.err().unwrap();
            assert_eq!(*error.kind(), ErrorKind::Deleted, "{error}");
        }
    });
}

#[test]
fn a_position_survives_the_delete_of_a_stream_whose_kept_link_was_skipped() {
    for_seeds(1, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        mirror.append(Duration::ZERO, (numbered(1), vec![link("b", "w2"), text("kept")])).await;
        mirror.append(Duration::ZERO, (stream(ROOT), vec![link("a", "w1"), text("last")])).await;
        mirror.trim(&numbered(1), 1).await;
        let limits = ViewLimits { max_depth: 1, ..DEFAULT_LIMITS };
        let seen = mirror.rig.view(follow_with(limits, Start::Oldest)).await.unwrap();
        let view = seen.shown();
        assert_eq!(view[3].what, What::Report(Report::Skipped(SkipReason::Depth)));
        mirror.delete(&numbered(2)).await;
        let rest = mirror.rig.view(after(ROOT, &seen.positions[4])).await.unwrap();
        assert_same(&rest.shown(), &view[5..], "a resumed view");
    });
}

#[test]
fn no_change_to_the_state_in_a_checkpoint_makes_a_follow_or_a_trim_panic() {
    for_seeds(3, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        mirror.shape.large_odds = usize::MAX;
        mirror.create_root().await;
        mirror.append(Duration::ZERO, (stream(ROOT), vec![link("a", "w1")])).await;
        mirror.grow(25).await;
        let position = mirror.rig.view(Follow::new(stream(ROOT))).await.unwrap().last.unwrap();
        mirror.grow(15).await;
        let keys = mirror.lose_checkpoints(|_| false).await;
        // The highest count comes first.
        let key = keys.into_iter().find(|key| checkpoints::is_checkpoint(key)).unwrap();
        let rows = all_rows(mirror.store.as_ref().unwrap());
        for _ in 0..60 {
            let (store, dice) = (Arc::new(store_of(rows.clone())), &mirror.dice);
            checkpoints::change_state(&store, &key, |state| {
                let at = dice.below(state.len());
                state[at] = dice.pick(&[0, 1, 2, state[at] ^ 1, 127]);
            });
            let rig = Rig::on(store, usize::MAX);
            for start in [Start::After(position.clone()), Start::Last(2)] {
                let _ = rig.view(Follow { start, ..Follow::new(stream(ROOT)) }).await;
            }
            let trim = Trim { stream: stream(ROOT), stream_id: None, before: 2, force: false };
            assert_eq!(rig.engine.trim(NS, trim).await.unwrap().floor, 2);
        }
    });
}

fn records_of(view: &[Shown]) -> Vec<Shown> {
    view.iter().filter(|item| matches!(item.what, What::Record(..))).cloned().collect()
}

#[test]
fn a_consumers_lag_is_what_it_then_gets_and_no_unforced_removal_takes_any_of_that() {
    for_seeds(100, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        (mirror.shape.has_from, mirror.shape.cuts_short) = (false, false);
        mirror.vary_steps().await;
        mirror.create_root().await;
        mirror.grow(50).await;
        // No JOIN then holds anything back.
        for batch in trees::closes(&mirror.log) {
            mirror.append(Duration::ZERO, batch).await;
        }
        let consumer = ConsumerRef { stream: stream(ROOT), name: name("reader") };
        let mut seen = mirror.rig.view(Follow::new(stream(ROOT))).await.unwrap();
        let (mut model, mut version) = (mirror.new_follower(DEFAULT_LIMITS), 0);
        let mut unread = records_of(&mirror.rest_of(&model));
        while !unread.is_empty() {
            let count = 1 + mirror.dice.below(seen.items.len().min(15));
            let read = records_of(&model.take(&mirror.log, mirror.now, count));
            unread.drain(..read.len());
            let ConsumerRef { stream, name } = consumer.clone();
            let position = seen.positions[count - 1].clone();
            let save = SaveConsumer { stream, name, position, version, scope: None };
            mirror.rig.engine.save_consumer(NS, save).await.unwrap();
            version += 1;

            for _ in 0..mirror.dice.below(4) {
                let removal = random_removal(&mirror);
                remove(&mut mirror, &removal).await;
            }
            if mirror.dice.one_in(6) {
                mirror.lose_checkpoints(|_| true).await;
            }
            let info = mirror.rig.engine.get_consumer(NS, consumer.clone()).await.unwrap();
            seen = mirror.rig.view(after(ROOT, &info.position)).await.unwrap();
            assert_same(&records_of(&seen.shown()), &unread, "what a consumer had yet to read");
            assert_same(&seen.shown(), &mirror.rest_of(&model), "a consumer's view");
            assert_eq!(
                (info.lag, info.trimmed),
                (unread.len() as u64, false),
                "the consumer's lag"
            );
        }
    });
}

#[test]
fn no_unforced_removal_takes_what_a_link_with_any_from_would_bring_a_consumer() {
    for_seeds(100, async |dice| {
        let mut mirror = Mirror::in_memory(dice);
        (mirror.shape.has_from, mirror.shape.large_odds) = (true, usize::MAX);
        mirror.vary_steps().await;
        mirror.create_root().await;
        mirror.grow(50).await;
        for batch in trees::closes(&mirror.log) {
            mirror.append(Duration::ZERO, batch).await;
        }
        let seen = mirror.rig.view(Follow::new(stream(ROOT))).await.unwrap();
        let read = 1 + mirror.dice.below(seen.items.len());
        let position = seen.positions[read - 1].clone();
        save(&mirror, position.clone()).await;
        for _ in 0..12 {
            let removal = random_removal(&mirror);
            remove(&mut mirror, &removal).await;
        }
        let unread = records_of(&seen.shown()[read..]);
        if !unread.is_empty() {
            let rest = mirror.rig.view(after(ROOT, &position)).await.unwrap();
            assert_same(&records_of(&rest.shown()), &unread, "what a consumer had yet to read");
        }
    });
}

async fn save(mirror: &Mirror, position: FollowPosition) {
    let (stream, name) = (stream(ROOT), name("reader"));
    let save = SaveConsumer { stream, name, position, version: 0, scope: None };
    mirror.rig.engine.save_consumer(NS, save).await.unwrap();
}

#[test]
fn a_consumers_lag_and_hold_reach_the_records_that_a_relink_gives_again() {
    for_seeds(1, async |dice| {
        let (mut mirror, child) = (Mirror::in_memory(dice), numbered(1));
        mirror.append(Duration::ZERO, (child.clone(), vec![text(0), trees::close()])).await;
        mirror.append(Duration::ZERO, (stream(ROOT), vec![link("a", "w1")])).await;
        let position = mirror.rig.view(Follow::new(stream(ROOT))).await.unwrap().last.unwrap();
        save(&mirror, position.clone()).await;
        let jump = StreamLink { from: Some(3), ..StreamLink::new(name("b"), child.clone()) };
        mirror.append(Duration::ZERO, (stream(ROOT), vec![Entry::Open(jump)])).await;
        mirror.append(Duration::ZERO, (stream(ROOT), vec![link("c", "w1")])).await;

        assert_eq!(mirror.trim(&child, 1).await, 0);
        let consumer = ConsumerRef { stream: stream(ROOT), name: name("reader") };
        let lag = mirror.rig.engine.get_consumer(NS, consumer).await.unwrap().lag;
        let rest = mirror.rig.view(after(ROOT, &position)).await.unwrap();
        assert_eq!((lag, records_of(&rest.shown()).len()), (4, 4));
    });
}

#[tokio::test]
async fn a_follower_that_falls_behind_the_others_goes_on_past_what_is_deleted_meanwhile() {
    let rig = Rig::in_memory(usize::MAX);
    rig.append("run", vec![link("kid", "child")]).await;
    let mut followers = Vec::new();
    for _ in 0..2 {
        let pages = rig.engine.follow(NS, Follow::new(stream("run"))).await.unwrap();
        followers.push((pages, Seen::default()));
    }
    let mut read_to = async |follower: usize, items: usize| {
        let (pages, seen) = &mut followers[follower];
        while seen.items.len() < items && seen.end.is_none() {
            seen.add(pages.try_next().await.unwrap().unwrap());
        }
        seen.items.last().unwrap().clone()
    };
    // Both come to the end of the view, where they share a merge, and then one stops reading.
    for (items, readers) in (3..43).map(|items| (items, if items < 6 { 2 } else { 1 })) {
        rig.append("child", vec![text("x".repeat(50_000))]).await;
        for follower in 0..readers {
            read_to(follower, items).await;
        }
    }
    let delete = Delete { stream: stream("child"), stream_id: None, force: false };
    rig.engine.delete(NS, delete).await.unwrap();
    rig.append("run", vec![Entry::Close(Outcome::Completed(None))]).await;
    let last = read_to(0, usize::MAX).await;
    assert_eq!(read_to(1, usize::MAX).await, last);

    let (fast, slow) = (&followers[0].1.items, &followers[1].1.items);
    let taken = slow.len() - 2;
    assert!(
        (6..fast.len() - 2).contains(&taken),
        "it took {taken} items before it was left behind"
    );
    assert_eq!((&slow[..taken], &slow[taken..]), (&fast[..taken], &fast[fast.len() - 2..]));
}
