//! A history that has checkpoints, and the replays that the cleaner makes from them.

use std::sync::Arc;

use anabranch_types::{Name, Result, StreamId};

use super::context::Context;
use super::driver::Driver;
use crate::schema::History;
use crate::state::View;
use crate::views::checkpoints;

pub struct StoredHistory<'a> {
    pub context: &'a Arc<Context>,
    pub namespace: &'a Name,
    pub root: StreamId,
    pub history: &'a History,
}

impl StoredHistory<'_> {
    /// A merge at the last checkpoint that is at or before `count`.
    pub async fn at_or_before(&self, count: u64) -> Result<Option<Driver>> {
        let (root, history) = (self.root, self.history.id);
        let nearest = move |view: View| checkpoints::at_or_before(view, root, history, count);
        let state = self.context.runner.query(nearest).await?;
        Ok(state.map(|state| Driver::retracing(self.context, self.namespace, state)))
    }
}
