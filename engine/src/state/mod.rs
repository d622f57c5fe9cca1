//! The log's state: recent layers in memory over the packed store.
//!
//! ```text
//! pending   the writer's open transaction, which only the writer sees
//! active    every durable commit since the last pack began
//! sealed    the layer being packed, and the one before it as a cache
//! store     everything up to the checkpoint
//! ```
//!
//! A layer is published only after its sync, so whatever a reader sees is durable.

pub mod codec;
mod entries;
mod frame;
mod fronts;
mod head;
pub mod keys;
mod layer;
mod lineage;
mod scan;
mod transaction;
mod view;
mod watchers;

use std::collections::VecDeque;
use std::sync::Arc;

pub use entries::{Digest, Encoded};
pub use frame::{Frame, Logged, Origin, Sent, Target};
pub use fronts::Fronts;
pub use head::{Address, Declared, Head, Producer, Receipt, Span};
pub use layer::{Dropped, Layer, Progress};
pub use lineage::{Lineage, Run};
use parking_lot::RwLock;
pub use transaction::Transaction;
pub use view::View;
pub use watchers::{Topic, Watch, Watchers};

use crate::Store;
use crate::metrics::Meters;

/// The second keeps the newest records and heads at hand right after a pack begins.
const SEALED_LAYERS: usize = 2;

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

    /// Returns the layer to pack, and one that is no longer needed, for the caller to free. The
    /// layer that was sealed before must have been packed.
    pub fn seal(&self) -> (Arc<Layer>, Option<Arc<Layer>>) {
        let mut memory = self.memory.write();
        let empty = Layer::after(memory.active.progress);
        let sealed = Arc::new(std::mem::replace(&mut memory.active, empty));
        let evicted = (memory.sealed.len() == SEALED_LAYERS).then(|| memory.sealed.pop_back());
        memory.sealed.push_front(sealed.clone());
        (sealed, evicted.flatten())
    }
}
