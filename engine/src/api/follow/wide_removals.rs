//! Finds and protects the views above streams that very many link, a few between any two steps of sweeps.
//!
//! One pass serves all the wide removals that were waiting when it began, so they cannot pile up. None of
//! its progress is stored. After a crash it begins again, and finds most checkpoints in place.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anabranch_types::{Error, Offset, Result, StreamId};
use futures::future::try_join_all;

use super::context::Context;
use super::directory::Directory;
use super::latecomers::Holding;
use super::protect::{closed_streams_below, protect_view};
use crate::commit::SpaceUse;
use crate::ops::kept_links;
use crate::ops::removal::Pending;
use crate::schema::{Address, Foot, Head, SweepId, SweepState, keys};
use crate::state::{State, Transaction, View, unless_damaged};
use crate::views::ascent::Ascent;
use crate::views::checkpoints;

const ROOTS_AT_ONCE: usize = 64;

pub struct WideRemovals {
    context: Arc<Context>,
    by_stream: BTreeMap<StreamId, Doomed>,
    /// What this round has yet to protect. Each later round is for the latecomers of the one before.
    unprotected: BTreeSet<Holding>,
    round_size: usize,
    is_last_round: bool,
    /// The sweeps that have left the pass because it met damage on their behalf.
    pub damaged: Vec<(SweepId, Error)>,
}

/// A stream, and the sweeps that wait to drop some of its records.
#[derive(Default)]
struct Doomed {
    waiting: Vec<(SweepId, Pending)>,
    closed_below: Vec<StreamId>,
}

impl Doomed {
    fn removals(&self) -> impl Iterator<Item = &Pending> {
        self.waiting.iter().map(|(_, removal)| removal)
    }
}

impl WideRemovals {
    pub async fn search(context: &Arc<Context>, waiting: Vec<(SweepId, Pending)>) -> Result<Self> {
        let (context, (by_stream, unprotected, damaged)) = (context.clone(), Default::default());
        let (round_size, is_last_round) = (usize::MAX, false);
        let mut pass =
            WideRemovals { context, by_stream, unprotected, round_size, is_last_round, damaged };
        for (sweep, removal) in waiting {
            // This comes first, so that a view which the search does not find has yet to read the stream.
            pass.context.latecomers.look_out(removal.id, removal.before.unwrap_or(Offset::MAX));
            pass.unprotected.extend(removal.roots.iter().map(|root| (*root, removal.id)));
            pass.by_stream.entry(removal.id).or_default().waiting.push((sweep, removal));
        }
        for stream in Vec::from_iter(pass.by_stream.keys().copied()) {
            let searched = pass.search_around(stream).await;
            pass.leave_out_if_damaged(stream, searched)?;
        }
        Ok(pass)
    }

    async fn search_around(&mut self, stream: StreamId) -> Result<()> {
        let Some(doomed) = self.by_stream.get_mut(&stream) else { return Ok(()) };
        let Some(Pending { namespace, wide_from: Some(foot), .. }) = doomed.removals().next()
        else {
            return Ok(());
        };
        // The stream may have been linked again while its removal waited.
        let (namespace, foot) = (namespace.clone(), Foot { links: Head::MANY_LINKS, ..*foot });
        let search = move |state: &State| {
            let view = View::durable(state);
            checkpoints::followed(view, &namespace, &Ascent::whole(view).streams_above(&foot)?)
        };
        let roots = self.context.runner.blocking(search).await??;
        self.unprotected.extend(roots.into_iter().map(|root| (root, stream)));
        let removals = Vec::from_iter(doomed.removals());
        doomed.closed_below = unless_damaged(closed_streams_below(&self.context, &removals).await)?;
        Ok(())
    }

    pub fn sweeps(&self) -> Vec<SweepId> {
        self.by_stream
            .values()
            .flat_map(|doomed| &doomed.waiting)
            .map(|(sweep, _)| *sweep)
            .collect()
    }

    /// Protects some of the views. Gives true once the sweeps may go on.
    pub async fn protect_some(&mut self, directory: &Directory) -> Result<bool> {
        if !self.is_awaited().await? {
            return Ok(true);
        }
        let (mut by_root, mut by_stream) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (root, stream) in self.unprotected.iter().copied() {
            if by_root.len() == ROOTS_AT_ONCE && !by_root.contains_key(&root) {
                break;
            }
            by_root.entry(root).or_default().push(stream);
            by_stream.entry(stream).or_default().push(root);
        }
        try_join_all(by_root.iter().map(|(root, streams)| self.protect(directory, *root, streams)))
            .await?;
        for (stream, roots) in by_stream {
            let handed_over = self.hand_over_children(stream, roots.into()).await;
            self.leave_out_if_damaged(stream, handed_over)?;
        }
        while self.unprotected.first().is_some_and(|(root, _)| by_root.contains_key(root)) {
            self.unprotected.pop_first();
        }
        if self.unprotected.is_empty() && !self.is_last_round {
            self.unprotected = self.context.latecomers.take();
            let last_size = std::mem::replace(&mut self.round_size, self.unprotected.len());
            // The rounds must end even if new views come as fast as they are protected.
            self.is_last_round = self.round_size >= last_size;
        }
        Ok(self.unprotected.is_empty())
    }

    /// A sweep ends early if another has dropped its records meanwhile.
    async fn is_awaited(&self) -> Result<bool> {
        let rows: Vec<_> = self.sweeps().into_iter().map(keys::sweep).collect();
        let sweeps = self.context.runner.query(move |view| view.get_each(&rows)).await;
        Ok(unless_damaged(sweeps)?.into_iter().flatten().any(|it| it.state != SweepState::Done))
    }

    async fn protect(&self, directory: &Directory, root: StreamId, of: &[StreamId]) -> Result<()> {
        let streams = of.iter().filter_map(|stream| self.by_stream.get(stream));
        let removals: Vec<_> = streams.clone().flat_map(Doomed::removals).collect();
        let unlinked: Vec<_> = streams.flat_map(|doomed| &doomed.closed_below).copied().collect();
        protect_view(directory, root, &removals, &unlinked).await
    }

    async fn hand_over_children(&self, stream: StreamId, roots: Arc<[StreamId]>) -> Result<()> {
        let mut removals = self.by_stream.get(&stream).into_iter().flat_map(Doomed::removals);
        let Some(delete) = removals.find(|it| it.before.is_none() && !it.links.is_empty()) else {
            return Ok(());
        };
        let (address, mut rest) = (Address::new(&delete.namespace, delete.stream.clone()), Some(0));
        while let Some(from) = rest {
            let (address, roots) = (address.clone(), roots.clone());
            let step = move |it: &mut Transaction| {
                let (mut from, namespace) = (from, &address.namespace);
                let Some(head) = it.head(&address)?.filter(|head| head.id == stream) else {
                    return Ok(None);
                };
                let is_done = kept_links::hand_over_some(it, namespace, &head, &mut from, &roots)?;
                Ok((!is_done).then_some(from))
            };
            rest = self.context.runner.next_step(SpaceUse::Frees, step).await?;
        }
        Ok(())
    }

    /// Damage around one stream must not hold up the removals of the others.
    fn leave_out_if_damaged(&mut self, stream: StreamId, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(damage) if !damage.is_retryable() => {
                let waiting = self.by_stream.remove(&stream).into_iter().flat_map(|it| it.waiting);
                self.damaged.extend(waiting.map(|(sweep, _)| (sweep, damage.clone())));
                Ok(())
            }
            outcome => outcome,
        }
    }
}

impl Drop for WideRemovals {
    fn drop(&mut self) {
        self.context.latecomers.stop();
    }
}
