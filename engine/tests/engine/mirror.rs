//! An engine and the model's log, which are given the same appends, trims and deletes.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::MemoryStore;
use anabranch_types::*;
use bytes::Bytes;

use crate::model::{self, DEFAULT_LIMITS, Follower, Log, Shown, Stamp, ViewLimits};
use crate::rig::*;
use crate::simulation::checkpoints;
use crate::simulation::dice::Dice;
use crate::simulation::trees::{Batch, ROOT, Shape};

/// A follower's own commit can put a batch a nanosecond later than the model has it. With this much
/// more in each gap, no record or deadline comes so close to another that it would matter.
const LEAST_GAP: Duration = Duration::from_nanos(1_009);

pub struct Mirror {
    pub rig: Rig,
    pub dice: Dice,
    pub shape: Shape,
    pub log: Log,
    pub now: Stamp,
    /// This is `None` on RocksDB.
    pub store: Option<Arc<MemoryStore>>,
}

/// Runs a test once for each seed. `FOLLOW_SEEDS=17..18` names other seeds than the first `count`.
pub fn for_seeds(count: u64, test: impl AsyncFn(Dice)) {
    let seeds = std::env::var("FOLLOW_SEEDS").unwrap_or(format!("0..{count}"));
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let run = std::panic::AssertUnwindSafe(|| block_on(test(Dice::new(seed, &[]))));
        let passes = std::panic::catch_unwind(run).is_ok();
        assert!(passes, "seed {seed} failed: FOLLOW_SEEDS={seed}..{} repeats it", seed + 1);
    }
}

pub fn follow_with(limits: ViewLimits, start: Start) -> Follow {
    let (max_depth, max_open) = (Some(limits.max_depth), Some(limits.max_open));
    Follow { start, max_depth, max_open, ..Follow::new(stream(ROOT)) }
}

impl Mirror {
    pub fn in_memory(dice: Dice) -> Mirror {
        let store = Arc::new(MemoryStore::default());
        Mirror::new(|pack_bytes| Rig::on(store.clone(), pack_bytes), Some(store.clone()), dice)
    }

    pub fn on_rocksdb(dice: Dice) -> Mirror {
        Mirror::new(Rig::on_rocksdb, None, dice)
    }

    fn new(open: impl Fn(usize) -> Rig, store: Option<Arc<MemoryStore>>, dice: Dice) -> Mirror {
        let (rig, shape) =
            (open(dice.pick(&[1, 4_000, 100_000, usize::MAX])), Shape::random(&dice));
        Mirror { rig, dice, shape, log: Log::default(), now: Stamp::ZERO, store }
    }

    /// In half of the runs, makes steps so small that the removal of a linked stream counts as wide.
    pub async fn vary_steps(&mut self) {
        if self.dice.one_in(2) {
            self.rig.step_rows = self.dice.pick(&[1, 20]);
            self.rig.reopen().await;
        }
    }

    pub fn random_limits(&self) -> ViewLimits {
        let low = || 1 + self.dice.below(4) as u32;
        if self.dice.one_in(2) {
            DEFAULT_LIMITS
        } else {
            ViewLimits { max_depth: low(), max_open: low() }
        }
    }

    pub async fn append(&mut self, gap: Duration, (to, entries): Batch) {
        self.rig.clock.advance(gap + LEAST_GAP);
        self.now += gap + LEAST_GAP;
        self.log.append(&to, self.now, &entries);
        self.rig.append(to.as_str(), entries).await;
    }

    pub async fn create_root(&mut self) {
        self.append(Duration::ZERO, (stream(ROOT), vec![text("first")])).await;
    }

    /// Appends up to this many random batches.
    pub async fn grow(&mut self, batches: usize) {
        for _ in 0..batches {
            let gap = self.dice.pick(&[0, 0, 0, 0, 1, 5, 50, 60_000, 300_000]);
            if let Some(batch) = self.shape.batch(&self.dice, &self.log) {
                self.append(Duration::from_millis(gap), batch).await;
            }
        }
    }

    /// Running time that is never committed ends with its run, so this commits it.
    pub async fn pass(&mut self, time: Duration) {
        self.append(time, (stream("unlinked"), vec![text("")])).await;
    }

    /// Gives the floor that the stream has come to.
    pub async fn trim(&mut self, stream: &StreamRef, before: Offset) -> Offset {
        let trim = Trim { stream: stream.clone(), stream_id: None, before, force: false };
        let floor = self.rig.engine.trim(NS, trim).await.unwrap().floor;
        self.log.trim(stream, floor);
        floor
    }

    /// Gives false if a consumer holds the stream back.
    pub async fn delete(&mut self, stream: &StreamRef) -> bool {
        let delete = Delete { stream: stream.clone(), stream_id: None, force: false };
        let deleted = self.rig.engine.delete(NS, delete).await;
        match &deleted {
            Ok(_) => self.log.delete(stream),
            Err(error) => assert_eq!(*error.kind(), ErrorKind::Blocked, "{error}"),
        }
        deleted.is_ok()
    }

    /// Reopens the engine without the rows of its views that `is_lost` picks, and gives the keys of all.
    /// On RocksDB it only reopens.
    pub async fn lose_checkpoints(&mut self, is_lost: impl Fn(&Dice) -> bool) -> Vec<Bytes> {
        self.rig.engine.close().await;
        let mut keys = Vec::new();
        if let Some(store) = &self.store {
            keys = checkpoints::keys(store, &self.rig.clock);
            checkpoints::lose(store, keys.iter().filter(|_| is_lost(&self.dice)).cloned());
        }
        self.rig.reopen().await;
        keys
    }

    pub fn new_follower(&self, limits: ViewLimits) -> Follower {
        Follower::new(&self.log, &stream(ROOT), limits)
    }

    /// All that the model gives a new follower.
    pub fn replay(&self, limits: ViewLimits) -> Vec<Shown> {
        model::replay(&self.log, &stream(ROOT), limits, self.now)
    }

    /// All that the model has yet to give this follower.
    pub fn rest_of(&self, follower: &Follower) -> Vec<Shown> {
        follower.clone().take(&self.log, self.now, usize::MAX)
    }
}
