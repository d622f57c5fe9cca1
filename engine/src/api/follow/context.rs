//! What all merges of one engine share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anabranch_types::{FollowPosition, Limits, Result};
use twox_hash::XxHash3_128;

use crate::api::runner::Runner;
use crate::schema::{Address, Bookmark, Sealer, ViewLimits, bad_position, position_kind};

/// What all merges together may read ahead. One of them gets at most half of what the others leave.
const BUDGET_BYTES: usize = 192 << 20;
/// With less than this, a merge would spend its time decoding chunks again.
const LEAST_ALLOWANCE_BYTES: usize = 512 << 10;

pub struct Context {
    pub runner: Runner,
    pub sealer: Arc<Sealer>,
    /// The limits of a follow that states none, which are the highest that one may state.
    pub default_limits: ViewLimits,
    reserved_bytes: AtomicUsize,
}

impl Context {
    pub fn new(runner: Runner, sealer: Arc<Sealer>, limits: &Limits) -> Context {
        let default_limits =
            ViewLimits { max_depth: limits.follow_depth, max_open: limits.follow_open };
        Context { runner, sealer, default_limits, reserved_bytes: AtomicUsize::default() }
    }

    pub fn seal(&self, root: &Address, bookmark: Bookmark) -> Result<FollowPosition> {
        let place = (name_digest(root), bookmark);
        self.sealer.seal(&root.namespace, position_kind::VIEW, bookmark.stamp, &place)
    }

    /// Leaves any mark on the position to the caller.
    pub fn open(&self, root: &Address, position: &FollowPosition) -> Result<Bookmark> {
        let (name, bookmark): ([u8; 8], _) =
            self.sealer.open(&root.namespace, position_kind::VIEW, position)?;
        if name != name_digest(root) {
            return Err(of_another_stream(root));
        }
        Ok(bookmark)
    }
}

pub fn of_another_stream(root: &Address) -> anabranch_types::Error {
    bad_position(&format!("it is from a follow of another stream than {}", root.stream))
}

/// A name can be far longer than a position may be.
fn name_digest(root: &Address) -> [u8; 8] {
    (XxHash3_128::oneshot(root.stream.as_str().as_bytes()) as u64).to_le_bytes()
}

/// One merge's share of the budget for reading ahead.
pub struct Allowance {
    context: Arc<Context>,
    bytes: usize,
}

impl Allowance {
    pub fn none(context: Arc<Context>) -> Allowance {
        Allowance { context, bytes: 0 }
    }

    /// Gives how much the merge may hold from now on.
    pub fn ask_for(&mut self, wanted: usize) -> usize {
        let others = self.context.reserved_bytes.load(Ordering::Relaxed).saturating_sub(self.bytes);
        self.set(wanted.min(BUDGET_BYTES.saturating_sub(others) / 2).max(LEAST_ALLOWANCE_BYTES));
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.context.reserved_bytes.fetch_add(change, Ordering::Relaxed);
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.set(0);
    }
}
