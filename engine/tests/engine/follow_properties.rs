//! The central promise, on random trees: the view is a function of the log alone.

use std::time::Duration;

use anabranch_types::*;
use futures::StreamExt;
use proptest::prelude::*;

use crate::rig::*;

const ROOT: &str = "w0";
const WORKFLOWS: usize = 6;

#[derive(Clone, Debug)]
struct Batch {
    /// The time since the batch before.
    gap: Duration,
    stream: String,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct History {
    batches: Vec<Batch>,
    follow: Follow,
    pack_bytes: usize,
}

fn workflow() -> impl Strategy<Value = String> {
    prop_oneof![1 => Just(0), 3 => 0..WORKFLOWS].prop_map(|number| format!("w{number}"))
}

fn entry() -> impl Strategy<Value = Entry> {
    let called = || prop::sample::select(vec![name("a"), name("b"), name("c")]);
    let offset = || prop::option::weighted(0.3, 0..8u64);
    let patience =
        prop::option::of(prop::sample::select(vec![0, 5, 50]).prop_map(Duration::from_millis));
    prop_oneof![
        6 => any::<u16>().prop_map(text),
        // Large enough to split a batch into frames, and a stream into chunks.
        1 => Just(text("x".repeat(40_000))),
        4 => (called(), workflow(), offset(), patience)
            .prop_map(|(name, to, from, patience)| Entry::Open(StreamLink { name, stream: stream(&to), from, patience })),
        3 => (called(), offset()).prop_map(|(name, until)| Entry::Join(Join { name, until })),
    ]
}

fn history() -> impl Strategy<Value = History> {
    let gap = prop::sample::select(vec![0, 0, 0, 1, 5, 50, 60_000]).prop_map(Duration::from_millis);
    let batch = (gap, workflow(), prop::collection::vec(entry(), 1..4), prop::bool::weighted(0.06));
    let batch = batch.prop_map(|(gap, stream, mut entries, closes)| {
        entries.extend(closes.then_some(Entry::Close(Outcome::Completed(None))));
        Batch { gap, stream, entries }
    });
    let pack_bytes = prop::sample::select(vec![1, 4_000, 100_000, usize::MAX]);
    (prop::collection::vec(batch, 5..40), 1..5u32, 1..5u32, pack_bytes).prop_map(
        |(batches, depth, open, pack_bytes)| {
            let follow = Follow {
                max_depth: Some(depth),
                max_open: Some(open),
                ..Follow::new(stream(ROOT))
            };
            History { batches, follow, pack_bytes }
        },
    )
}

async fn apply(rig: &Rig, batch: &Batch) {
    rig.clock.advance(batch.gap);
    if let Err(error) =
        rig.engine.append(NS, Append::new(stream(&batch.stream), batch.entries.clone())).await
    {
        assert!(matches!(error.kind(), ErrorKind::Closed { .. }), "{error}");
    }
    // A refused batch commits nothing, and running time that was never committed ends with its run.
    rig.append("unlinked", vec![text("")]).await;
}

async fn write(rig: &Rig, batches: &[Batch]) {
    rig.append(ROOT, vec![text("first")]).await;
    for batch in batches {
        apply(rig, batch).await;
    }
}

/// The same history in a run that is never interrupted, reopened after the given batches.
async fn check_reopening(mut rig: Rig, history: History, reopens: u64) {
    let unbroken = Rig::in_memory(usize::MAX);
    write(&unbroken, &history.batches).await;
    write(&rig, &[]).await;
    for (index, batch) in history.batches.iter().enumerate() {
        apply(&rig, batch).await;
        if reopens >> index & 1 == 1 {
            let before = rig.view(history.follow.clone()).await.unwrap();
            rig.reopen().await;
            assert_eq!(rig.view(history.follow.clone()).await.unwrap().items, before.items);
        }
    }
    let (expected, seen) =
        (unbroken.view(history.follow.clone()).await, rig.view(history.follow).await);
    assert_eq!(seen.unwrap().items, expected.unwrap().items);
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_live_follower_sees_what_a_replay_sees(history in history()) {
        block_on(async {
            let rig = Rig::in_memory(history.pack_bytes);
            // It starts before the root exists, and asks for its own commits at deadlines.
            let mut pages = rig.engine.follow(NS, history.follow.clone()).await.unwrap();
            let (forward, mut forwarded) = tokio::sync::mpsc::unbounded_channel();
            tokio::spawn(async move { while let Some(page) = pages.next().await && forward.send(page).is_ok() {} });
            write(&rig, &history.batches).await;
            rig.clock.advance(Duration::from_hours(1_000));

            let (replay, mut live) = (rig.view(history.follow).await.unwrap(), Seen::default());
            let finishes = replay.end == Some(FollowEnd::Finished);
            while live.items.len() < replay.items.len() || (finishes && live.end.is_none()) {
                let page = tokio::time::timeout(Duration::from_secs(60), forwarded.recv()).await;
                live.add(page.unwrap().unwrap().unwrap());
            }
            assert_eq!(live.items, replay.items);
        });
    }

    #[test]
    fn a_resume_after_any_item_gives_exactly_the_rest(history in history()) {
        block_on(async {
            let mut rig = Rig::in_memory(history.pack_bytes);
            write(&rig, &history.batches).await;
            let whole = rig.view(history.follow).await.unwrap();
            rig.reopen().await;
            let mut chained = whole.positions[0].clone();
            for (index, position) in whole.positions.iter().enumerate() {
                let rest = &whole.items[index + 1..];
                assert_eq!(rig.view(after(ROOT, position)).await.unwrap().items, rest);
                // A position that a resumed follow gave, passed on as text.
                let resumed = rig.view(after(ROOT, &chained.to_string().as_str().into())).await.unwrap();
                assert_eq!(resumed.items, rest);
                chained = resumed.positions.into_iter().next().unwrap_or(chained);
            }
        });
    }

    #[test]
    fn a_follow_from_now_gives_the_rest_of_a_replay(history in history(), cut in any::<prop::sample::Index>()) {
        block_on(async {
            let rig = Rig::in_memory(history.pack_bytes);
            let (early, late) = history.batches.split_at(cut.index(history.batches.len()));
            write(&rig, early).await;
            let so_far = rig.view(history.follow.clone()).await.unwrap().items.len();
            let now = rig.view(Follow { start: Start::Now, ..history.follow.clone() }).await.unwrap();
            assert_eq!(now.items, []);
            for batch in late {
                apply(&rig, batch).await;
            }
            let rest = rig.view(after(ROOT, &now.last.unwrap())).await.unwrap();
            assert_eq!(rest.items, rig.view(history.follow).await.unwrap().items[so_far..]);
        });
    }

    #[test]
    fn reopening_at_any_point_changes_nothing(history in history(), reopens in any::<u64>()) {
        block_on(check_reopening(Rig::in_memory(history.pack_bytes), history, reopens));
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn reopening_rocksdb_at_any_point_changes_nothing(history in history(), reopens in any::<(u64, u64)>()) {
        block_on(check_reopening(Rig::on_rocksdb(history.pack_bytes), history, reopens.0 & reopens.1));
    }
}
