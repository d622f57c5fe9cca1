//! The work that a store has ahead of it: its chores and its sweeps. Any of it may be in mid-flight.
//! What must hold is that nothing waits for work that will never come.

use std::collections::BTreeSet;
use std::mem::replace;
use std::time::Duration;

use anabranch_types::{Name, Result, StreamId};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use crate::schema::{
    Address, AgeLimit, AgeLimitId, Chore, Force, Head, Prune, Sweep, SweepId, SweepState, TidyFeed,
    Visit, Work,
};
use crate::state::Transaction;

/// The work that is under way on one stream.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pending {
    cascades: u32,
    forced_removals: u32,
    is_being_deleted: bool,
    is_pruned: bool,
    expires: bool,
}

impl Pending {
    /// The work that a head counts on.
    pub fn of(head: &Head) -> Pending {
        Pending {
            cascades: head.cascades,
            forced_removals: head.forced_removals,
            is_being_deleted: head.is_being_deleted,
            is_pruned: head.prune_pending,
            // A stream that expires has done with its chore once its delete has begun.
            expires: head.expires().is_some() && !head.is_being_deleted,
        }
    }
}

/// It is told of rows in key order, so that a cascade's visits come before its own row.
#[derive(Default)]
pub struct Agenda {
    streams: HashMap<StreamId, Pending>,
    /// The id of the cascade, the number of the visit, and the stream whose links it follows.
    visits: BTreeSet<(u64, u64, u64)>,
    /// The chore that each sweep, age limit and tidying of a feed must have, by its id or its generation.
    needed: Vec<(u64, Chore)>,
    scheduled: HashSet<u64>,
    reclaimed: HashSet<StreamId>,
}

impl Agenda {
    pub fn note_chore(&mut self, chore: &Chore) {
        match chore {
            Chore::Sweep(SweepId(id))
            | Chore::TidyFeed(TidyFeed { id, .. })
            | Chore::EnforceAgeLimit(AgeLimitId { generation: id, .. }) => {
                self.scheduled.insert(*id);
            }
            Chore::Reclaim(pass) => _ = self.reclaimed.insert(pass.stream),
            Chore::Prune(pass) => self.streams.entry(pass.id).or_default().is_pruned = true,
            Chore::ExpireStream(_, id) => self.streams.entry(*id).or_default().expires = true,
            Chore::CancelSpawned(parts) => {
                for stream in parts.iter().flat_map(|part| &part.jobs) {
                    self.streams.entry(StreamId(stream.0)).or_default().cascades += 1;
                }
            }
            Chore::ExpireJob(_)
            | Chore::Release { .. }
            | Chore::ForgetReceipt(..)
            | Chore::ForgetGroup(_)
            | Chore::Wake(_)
            | Chore::TimeOut(..)
            | Chore::FindDeadlock(_)
            | Chore::DeleteChildren { .. } => {}
        }
    }

    pub fn note_age_limit(&mut self, namespace: Name, limit: AgeLimit) {
        let AgeLimit { stream, generation, .. } = limit;
        let id = AgeLimitId { namespace, stream, generation };
        self.needed.push((generation, Chore::EnforceAgeLimit(id)));
    }

    pub fn note_feed_tidying(&mut self, namespace: Name, id: u64) {
        self.needed.push((id, Chore::TidyFeed(TidyFeed::new(namespace, id))));
    }

    pub fn note_visit(&mut self, cascade: SweepId, number: u64, visit: &Visit) {
        if visit.descends {
            self.visits.insert((cascade.0, number, visit.id.0));
        }
    }

    pub fn note_sweep(&mut self, id: SweepId, sweep: &Sweep) {
        self.needed.push((id.0, Chore::Sweep(id)));
        match &sweep.work {
            _ if sweep.state == SweepState::Done => {}
            Work::Cascade(cascade) => {
                let from_current = self.visits.range((id.0, cascade.current, 0)..);
                let unfinished =
                    from_current.take_while(|it| (it.0, it.1) < (id.0, cascade.visits));
                for (_, _, stream) in unfinished {
                    self.streams.entry(StreamId(*stream)).or_default().cascades += 1;
                }
            }
            Work::Removal(removal) => {
                let pending = self.streams.entry(removal.id).or_default();
                pending.is_being_deleted |= removal.before.is_none();
                pending.forced_removals += u32::from(removal.force == Force::Descendants);
            }
        }
    }

    /// The streams that have any work ahead of them. Some may have been deleted since it was planned.
    pub fn streams(&self) -> impl Iterator<Item = StreamId> {
        self.streams.keys().copied()
    }

    pub fn is_reclaimed(&self, stream: StreamId) -> bool {
        self.reclaimed.contains(&stream)
    }

    pub fn pending(&self, stream: StreamId) -> Pending {
        self.streams.get(&stream).copied().unwrap_or_default()
    }

    /// Starts each sweep and age limit that has lost its chore, and gives a problem for each.
    pub fn schedule_lost_chores(&self, fixes: &mut Transaction) -> Result<Vec<String>> {
        let lost = self.needed.iter().filter(|(id, _)| !self.scheduled.contains(id));
        lost.map(|(id, chore)| {
            fixes.schedule(chore, Duration::ZERO)?;
            Ok(match chore {
                Chore::EnforceAgeLimit(AgeLimitId { namespace, stream, .. }) => {
                    let of =
                        stream.as_ref().map(|it| format!("stream {it} of ")).unwrap_or_default();
                    format!("the age limit of {of}namespace {namespace} is not being enforced")
                }
                Chore::TidyFeed(TidyFeed { namespace, .. }) => {
                    format!("the feed of namespace {namespace} is not being tidied")
                }
                _ => format!("the cancel, trim or delete with the id {id} has stopped"),
            })
        })
        .collect()
    }

    /// Makes a head and the work on its stream agree, and gives what was wrong with the stream. The
    /// caller puts the head.
    pub fn mend_head(
        &self,
        fixes: &mut Transaction,
        address: &Address,
        head: &mut Head,
    ) -> Result<Vec<&'static str>> {
        let (found, mut problems) = (self.pending(head.id), Vec::new());
        if replace(&mut head.cascades, found.cascades) != found.cascades {
            problems.push("miscounts the cancels that have yet to follow its links");
        }
        if replace(&mut head.forced_removals, found.forced_removals) != found.forced_removals {
            problems.push("miscounts the forced trims and deletes that are under way");
        }
        if head.is_being_deleted && !found.is_being_deleted {
            problems.push("waits for a delete that is lost");
            head.is_being_deleted = false;
        }
        let needed = Pending::of(head);
        if needed.expires && !found.expires {
            problems.push("would never expire");
            fixes.schedule(&Chore::ExpireStream(address.clone(), head.id), Duration::ZERO)?;
        }
        if needed.is_pruned && !found.is_pruned {
            problems.push("would never forget the producers of its trimmed records");
            // A pass from a floor of 0 forgets nothing, and then schedules one after the usual wait.
            let pass =
                Prune { address: address.clone(), id: head.id, floor: 0, after: Bytes::new() };
            fixes.schedule(&Chore::Prune(pass), Duration::ZERO)?;
        }
        Ok(problems)
    }
}
