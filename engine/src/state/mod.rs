//! The log's state: recent layers in memory over the packed store.
//!
//! ```text
//! pending   the writer's open transaction, which only the writer sees
//! unsynced  the group before it, while that is being synced; only the writer sees it too
//! active    every durable commit since the last pack began
//! sealed    the layer being packed, the one before it as a cache, and the heads of a few more
//! store     everything up to the checkpoint
//! ```
//!
//! A layer is published only after its sync, so whatever a reader sees is durable.

mod address;
pub mod codec;
mod entries;
mod frame;
mod fronts;
mod head;
pub mod keys;
mod layer;
mod lineage;
mod producer;
mod records;
mod scan;
mod short;
mod transaction;
mod view;
mod watchers;

use std::collections::VecDeque;
use std::sync::Arc;

pub use address::Address;
pub use entries::{Digest, Encoded};
pub use frame::{Frame, Logged, Origin, PackedFrame, Sent, Target};
pub use fronts::Fronts;
pub use head::{Declared, Head};
pub use layer::{Dropped, Layer, Progress};
pub use lineage::{Lineage, Nonce, Run};
use parking_lot::RwLock;
pub use producer::{Producer, Receipt, Span};
pub use short::Short;
pub use transaction::Transaction;
pub use view::View;
pub use watchers::{Topic, Watch, Watchers};

use crate::Store;
use crate::metrics::Meters;

/// The second keeps the newest records and heads at hand right after a pack begins.
const WHOLE_LAYERS: usize = 2;
/// Older layers keep their heads alone. An append to a stream that is not in memory costs twice as
/// much, and these make room for about 150,000 busy ones.
const SEALED_LAYERS: usize = 6;

pub struct State {
    pub store: Arc<dyn Store>,
    pub watchers: Arc<Watchers>,
    pub meters: Meters,
    memory: RwLock<Memory>,
}

struct Memory {
    active: Layer,
    /// Newest first.
    sealed: VecDeque<Arc<Layer>>,
}

impl State {
    pub fn new(store: Arc<dyn Store>, checkpoint: Progress) -> State {
        let memory = Memory { active: Layer::after(checkpoint), sealed: VecDeque::new() };
        State {
            store,
            watchers: Arc::default(),
            meters: Meters::default(),
            memory: RwLock::new(memory),
        }
    }

    pub fn progress(&self) -> Progress {
        self.memory.read().active.progress
    }

    /// Makes a durable commit group visible, all at once.
    pub fn publish(&self, group: Layer, journal_bytes: usize) {
        // Watches are marked under the lock. So a follower that has read a watermark knows of
        // every stream with a record at or below it.
        let mut memory = self.memory.write();
        let woken = self.watchers.mark(group.topics());
        memory.active.absorb(group, journal_bytes);
        drop(memory);
        woken.wake();
    }

    pub fn unpacked_bytes(&self) -> usize {
        self.memory.read().active.footprint()
    }

    pub fn has_unpacked_drops(&self) -> bool {
        !self.memory.read().active.dropped.is_empty()
    }

    /// Returns the layer to pack, and what is no longer needed, for the caller to free. The layer
    /// that was sealed before must have been packed.
    pub fn seal(&self) -> (Arc<Layer>, Vec<Arc<Layer>>) {
        let mut memory = self.memory.write();
        let empty = Layer::after(memory.active.progress);
        let sealed = Arc::new(std::mem::replace(&mut memory.active, empty));
        memory.sealed.push_front(sealed.clone());
        let kept = memory.sealed.len().min(SEALED_LAYERS);
        let mut evicted = Vec::from(memory.sealed.split_off(kept));
        let older = memory.sealed.get_mut(WHOLE_LAYERS).and_then(Arc::get_mut);
        evicted.extend(older.map(|layer| Arc::new(layer.take_all_but_heads())));
        (sealed, evicted)
    }
}
