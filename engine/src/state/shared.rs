//! The part of the state that the writer, the packer and all readers share.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::layer::Layer;
use super::watchers::Watchers;
use crate::meters::Meters;
use crate::schema::Progress;
use crate::store::Store;

/// The second whole layer keeps the newest records at hand right after a pack begins.
const WHOLE_LAYERS: usize = 2;
/// Older layers keep their heads alone. An append to a stream that is not in memory costs twice as
/// much, and this many layers make room for about 150,000 busy ones.
const SEALED_LAYERS: usize = 6;

pub struct State {
    pub store: Arc<dyn Store>,
    /// The same store, for the writer's own look-ups.
    pub(super) store_for_commits: Arc<dyn Store>,
    pub watchers: Arc<Watchers>,
    pub meters: Meters,
    /// A pack is due once the active layer has this size.
    pub pack_bytes: usize,
    /// How much work one step of a long task may do, in rows changed.
    pub(super) step_rows: u64,
    pub(super) memory: RwLock<Memory>,
    is_packing: watch::Sender<bool>,
}

pub(super) struct Memory {
    pub active: Layer,
    /// The newest comes first.
    pub sealed: VecDeque<Arc<Layer>>,
    /// How many layers have been sealed in this run.
    pub seals: u64,
}

/// How much has gathered behind a pack that is still being written. The writer must stop once a
/// whole pack has, so work that can wait gives way before then.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Backlog {
    Small,
    HalfAPack,
    NearlyAPack,
}

impl State {
    /// The state has no bound on packs or steps, until it is given its sizes.
    pub fn new(store: Arc<dyn Store>, checkpoint: Progress) -> State {
        let memory = Memory { active: Layer::after(checkpoint), sealed: VecDeque::new(), seals: 0 };
        State {
            store_for_commits: store.for_commits().unwrap_or_else(|| store.clone()),
            store,
            watchers: Arc::default(),
            meters: Meters::default(),
            pack_bytes: usize::MAX,
            step_rows: u64::MAX,
            memory: RwLock::new(memory),
            is_packing: watch::Sender::new(false),
        }
    }

    pub fn with_sizes(self, pack_bytes: usize, step_rows: u64) -> State {
        State { pack_bytes, step_rows: step_rows.max(1), ..self }
    }

    pub fn progress(&self) -> Progress {
        self.memory.read().active.progress
    }

    /// Makes a durable commit group visible, all at once.
    pub fn publish(&self, group: Layer, journal_bytes: usize) {
        // Watches are marked under the lock. So a follower that has read a watermark knows of
        // every stream with a record at or below it.
        let mut memory = self.memory.write();
        let marked = self.watchers.mark(group.subjects());
        memory.active.absorb_group(group, journal_bytes);
        drop(memory);
        marked.wake();
    }

    pub fn unpacked_bytes(&self) -> usize {
        self.memory.read().active.footprint()
    }

    pub fn has_unpacked_drops(&self) -> bool {
        let Layer { dropped, dropped_keys, .. } = &self.memory.read().active;
        !dropped.is_empty() || !dropped_keys.is_empty()
    }

    /// Gives the layer to pack, and the layers that are no longer needed, for the caller to free.
    /// The layer that was sealed before must have been packed.
    pub fn seal(&self) -> (Arc<Layer>, Vec<Arc<Layer>>) {
        let mut memory = self.memory.write();
        let empty = memory.active.successor();
        let sealed = Arc::new(std::mem::replace(&mut memory.active, empty));
        memory.sealed.push_front(sealed.clone());
        memory.seals += 1;
        let kept = memory.sealed.len().min(SEALED_LAYERS);
        let mut evicted = Vec::from(memory.sealed.split_off(kept));
        let older = memory.sealed.get_mut(WHOLE_LAYERS).and_then(Arc::get_mut);
        evicted.extend(older.map(|layer| Arc::new(layer.take_all_but_heads())));
        (sealed, evicted)
    }

    /// Runs the write of a pack, during which there can be a [`Backlog`].
    pub fn while_packing<T>(&self, write: impl FnOnce() -> T) -> T {
        self.is_packing.send_replace(true);
        let written = self.meters.packs.time(write);
        self.is_packing.send_replace(false);
        written
    }

    pub fn backlog(&self) -> Backlog {
        match self.unpacked_bytes() {
            bytes if bytes < self.pack_bytes / 2 || !*self.is_packing.borrow() => Backlog::Small,
            bytes if bytes < self.pack_bytes / 4 * 3 => Backlog::HalfAPack,
            _ => Backlog::NearlyAPack,
        }
    }

    /// Waits for the end of the present pack if there is a backlog. It waits for no later pack, so
    /// the caller gets its turn even when packs follow each other without a break.
    pub async fn give_way_to_pack(&self) {
        let mut is_packing = self.is_packing.subscribe();
        if self.backlog() > Backlog::Small {
            let _ = is_packing.changed().await;
        }
    }
}
