//! Runs one pack at a time, beside the writer.

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anabranch_types::{Error, Result};

use super::pack::pack;
use crate::state::{Layer, State};
use crate::store::Space;

pub struct Packer {
    state: Arc<State>,
    threshold_bytes: usize,
    /// Sealed, and not yet known to be in the store.
    sealed: Option<Arc<Layer>>,
    running: Option<JoinHandle<Result<()>>>,
    /// Groups that are packed, and may still be in the journal.
    pub packed: Range<u64>,
}

impl Packer {
    pub fn new(state: Arc<State>, threshold_bytes: usize, checkpoint_group: u64) -> Packer {
        Packer {
            state,
            threshold_bytes,
            sealed: None,
            running: None,
            packed: 0..checkpoint_group + 1,
        }
    }

    /// Starts a pack if one is due. If the last is still running it waits, and so producers do.
    pub fn keep_up(&mut self) -> Result<()> {
        let due = self.state.unpacked_bytes() >= self.threshold_bytes;
        if due || self.running.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        if due {
            let (layer, evicted) = self.state.seal();
            self.sealed = Some(layer.clone());
            let store = self.state.store.clone();
            let work = move || {
                drop(evicted);
                store.write(Space::Packed, pack(&layer)?)
            };
            let spawned = thread::Builder::new().name("anabranch-pack".into()).spawn(work);
            self.running =
                Some(spawned.map_err(|error| {
                    Error::unavailable(format!("cannot start a pack: {error}"))
                })?);
        }
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        if let Some(running) = self.running.take() {
            running.join().map_err(|_| Error::unavailable("a pack panicked"))??;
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
            self.state.store.write(Space::Packed, pack(layer)?)?;
        }
        self.mark_packed();
        Ok(())
    }

    fn mark_packed(&mut self) {
        if let Some(layer) = self.sealed.take() {
            self.packed.end = layer.progress.group + 1;
        }
    }
}
