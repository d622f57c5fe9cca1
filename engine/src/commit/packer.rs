//! Runs one pack at a time, beside the writer.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::Result;

use super::background::{Background, Scheduling, Task};
use super::pack::pack;
use crate::clock::Stamp;
use crate::state::{Layer, State};
use crate::store::Space;

/// How long a pack that is not full waits, so that a burst of trims or deletes shares one.
const EARLY_PACK_DELAY: Duration = Duration::from_secs(5);
/// A journal this long is packed even if no more comes, so that a store at rest is small.
const LONG_JOURNAL_BYTES: usize = 8 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Packer {
    state: Arc<State>,
    background: Background<()>,
    /// The layer that is sealed, and not yet known to be in the store.
    sealed: Option<Arc<Layer>>,
    running: Option<Task<()>>,
    /// The groups that are packed, and may still be in the journal.
    packed: Range<u64>,
    /// Whether a pack has ended since the journal last dropped any.
    has_news: bool,
    /// When to pack although a full pack has not gathered.
    early_pack_due: Option<Stamp>,
}

impl Packer {
    pub fn new(state: Arc<State>, checkpoint_group: u64, scheduling: Scheduling) -> Packer {
        Packer {
            state,
            background: Background::new("anabranch-pack", scheduling),
            sealed: None,
            running: None,
            packed: 0..checkpoint_group.saturating_add(1),
            has_news: false,
            early_pack_due: None,
        }
    }

    fn is_due(&self, now: Stamp) -> bool {
        self.state.unpacked_bytes() >= self.state.pack_bytes
            || self.early_pack_due.is_some_and(|due| due <= now)
    }

    /// Whether a pack would give disk space back: that of what has been trimmed or deleted, or that of
    /// a journal which is larger than its compressed chunks will be.
    fn would_free_space(&self) -> bool {
        self.state.has_unpacked_drops() || self.has_long_journal()
    }

    pub fn has_long_journal(&self) -> bool {
        self.state.unpacked_bytes() >= LONG_JOURNAL_BYTES
    }

    /// Whether [`Packer::keep_up`] would have to wait.
    pub fn is_behind(&mut self, now: Stamp) -> bool {
        self.running.as_mut().is_some_and(Task::is_running) && self.is_due(now)
    }

    /// Starts a pack if one is due. If the last is still running it waits, and so producers do.
    /// Space `is_urgent` on a full disk, and before the store is closed.
    pub fn keep_up(&mut self, now: Stamp, is_urgent: bool) -> Result<()> {
        let due = self.is_due(now) || is_urgent && self.would_free_space();
        if due || self.running.as_mut().is_some_and(Task::is_done) {
            self.wait()?;
        }
        if due {
            let (layer, evicted) = self.state.seal();
            (self.sealed, self.early_pack_due) = (Some(layer.clone()), None);
            let state = self.state.clone();
            let work = move || {
                drop(evicted);
                state.while_packing(|| {
                    state.store.write(Space::Packed, pack(&layer, &*state.store)?)
                })
            };
            self.running = Some(self.background.start(work));
        }
        Ok(())
    }

    /// When [`Packer::keep_up`] should run, if no commit comes first.
    pub fn next_check(&mut self, now: Stamp) -> Option<Stamp> {
        if self.early_pack_due.is_none() && self.would_free_space() {
            self.early_pack_due = Some(now.after(EARLY_PACK_DELAY));
        }
        if self.running.is_some() { Some(now.after(POLL_INTERVAL)) } else { self.early_pack_due }
    }

    /// Whether the journal has groups to drop, which is worth a commit by itself.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn packed(&self) -> Range<u64> {
        self.packed.clone()
    }

    pub fn note_journal_dropped(&mut self, groups: Range<u64>) {
        self.packed.start = groups.end;
        self.has_news = !self.packed.is_empty();
    }

    /// Lets the pack end. Its outcome is taken up by the next commit.
    pub fn finish(&mut self) {
        self.running = self.running.take().map(|running| Task::Done(running.join()));
    }

    pub fn wait(&mut self) -> Result<()> {
        if let Some(running) = self.running.take() {
            running.join()?;
            self.mark_packed();
        }
        Ok(())
    }

    /// Makes a failed pack again. A pack that had landed after all is simply rewritten.
    pub fn recover(&mut self) -> Result<()> {
        if self.wait().is_ok() && self.sealed.is_none() {
            return Ok(());
        }
        if let Some(layer) = &self.sealed {
            self.state.store.recover(Space::Packed)?;
            self.state.store.write(Space::Packed, pack(layer, &*self.state.store)?)?;
        }
        self.mark_packed();
        Ok(())
    }

    fn mark_packed(&mut self) {
        if let Some(layer) = self.sealed.take() {
            (self.packed.end, self.has_news) = (layer.progress.group.saturating_add(1), true);
        }
    }
}
