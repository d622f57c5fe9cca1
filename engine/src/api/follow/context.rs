//! What all merges of one engine share.

use std::sync::Arc;

use anabranch_types::{FollowPosition, Limits, Result};
use twox_hash::XxHash3_128;

use super::budget::Budget;
use super::latecomers::Latecomers;
use crate::api::runner::Runner;
use crate::schema::{Address, Bookmark, Sealer, ViewLimits, bad_position, position_kind};

pub struct Context {
    pub runner: Runner,
    pub sealer: Arc<Sealer>,
    /// The limits of a follow that states none, which are the highest that one may state.
    pub default_limits: ViewLimits,
    pub budget: Arc<Budget>,
    pub latecomers: Latecomers,
}

impl Context {
    pub fn new(runner: Runner, sealer: Arc<Sealer>, limits: &Limits) -> Context {
        let default_limits =
            ViewLimits { max_depth: limits.follow_depth, max_open: limits.follow_open };
        Context {
            runner,
            sealer,
            default_limits,
            budget: Arc::default(),
            latecomers: Latecomers::default(),
        }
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
