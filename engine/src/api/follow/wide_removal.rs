//! Finds and protects the views above a stream that very many link, in turns between other sweeps.
//!
//! None of its progress is stored. After a crash it begins again, and finds most checkpoints in place.

use std::sync::Arc;

use anabranch_types::{Offset, Result, StreamId};

use super::context::Context;
use super::directory::Directory;
use super::protect::{closed_streams_below, protect_view};
use crate::commit::SpaceUse;
use crate::ops::kept_links;
use crate::ops::removal::Pending;
use crate::schema::Address;
use crate::state::{State, Transaction, View, unless_damaged};
use crate::views::ascent::Ascent;
use crate::views::checkpoints;

const ROOTS_PER_TURN: usize = 64;

pub struct WideRemoval {
    context: Arc<Context>,
    removal: Pending,
    unlinked: Vec<StreamId>,
    /// The roots that this round has yet to protect. Each later round is for the latecomers of the last.
    roots: Vec<StreamId>,
    roots_in_round: usize,
    is_last_round: bool,
}

impl WideRemoval {
    pub async fn search(context: &Arc<Context>, removal: Pending) -> Result<Self> {
        let (namespace, foot) = (removal.namespace.clone(), removal.wide_from.clone());
        // This comes first, so that a view which the search does not find has yet to read the stream.
        context.latecomers.look_out(removal.id, removal.before.unwrap_or(Offset::MAX));
        let mut wide = WideRemoval {
            context: context.clone(),
            unlinked: Vec::new(),
            roots: removal.roots.clone(),
            roots_in_round: usize::MAX,
            is_last_round: false,
            removal,
        };
        let search = move |state: &State| {
            let view = View::durable(state);
            let above = foot.map(|foot| Ascent::whole(view).streams_above(&foot)).transpose()?;
            checkpoints::followed(view, &namespace, &above.unwrap_or_default())
        };
        wide.roots.extend(context.runner.blocking(search).await??);
        wide.roots.sort_unstable();
        wide.roots.dedup();
        wide.unlinked = unless_damaged(closed_streams_below(context, &[&wide.removal]).await)?;
        Ok(wide)
    }

    /// Protects some of the views. Gives true once the records may go.
    pub async fn take_turn(&mut self, directory: &Directory) -> Result<bool> {
        let rest = self.roots.len().saturating_sub(ROOTS_PER_TURN);
        let (roots, removals) = (&self.roots[rest..], [&self.removal]);
        let protect = |root: &StreamId| protect_view(directory, *root, &removals, &self.unlinked);
        futures::future::try_join_all(roots.iter().map(protect)).await?;
        if self.removal.before.is_none() && !self.removal.links.is_empty() {
            self.hand_over_children(roots.into()).await?;
        }
        self.roots.truncate(rest);
        if self.roots.is_empty() && !self.is_last_round {
            self.roots = self.context.latecomers.take();
            // The rounds must end even if new views come as fast as they are protected.
            self.is_last_round = !(2..self.roots_in_round).contains(&self.roots.len());
            self.roots_in_round = self.roots.len();
        }
        Ok(self.roots.is_empty())
    }

    async fn hand_over_children(&self, roots: Arc<[StreamId]>) -> Result<()> {
        let Pending { namespace, stream, id, .. } = &self.removal;
        let (address, id, mut rest) = (Address::new(namespace, stream.clone()), *id, Some(0));
        while let Some(from) = rest {
            let (address, roots) = (address.clone(), roots.clone());
            let step = move |it: &mut Transaction| {
                let (mut from, namespace) = (from, &address.namespace);
                let Some(head) = it.head(&address)?.filter(|head| head.id == id) else {
                    return Ok(None);
                };
                let is_done = kept_links::hand_over_some(it, namespace, &head, &mut from, &roots)?;
                Ok((!is_done).then_some(from))
            };
            rest = self.context.runner.next_step(SpaceUse::Frees, step).await?;
        }
        Ok(())
    }
}

impl Drop for WideRemoval {
    fn drop(&mut self) {
        self.context.latecomers.stop();
    }
}
