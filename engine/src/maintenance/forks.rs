//! Holds the rows of forks to each other. A share is known from its own row, from its fork's node and from
//! the ancestors of every fork that descends from it, so any of those that is lost can be made again.

use std::collections::BTreeMap;
use std::ops::Range;

use anabranch_types::{Ancestor, Offset, Result, StreamId};
use foldhash::HashMap;

use super::rows::for_each;
use super::screen::Screened;
use crate::schema::{Address, Chore, ForkNode, Head, Reclaim, Share, keys};
use crate::state::{Transaction, View};

/// Records that their own stream has dropped, and that must still be stored for its forks.
pub struct SharedRecords {
    pub address: Address,
    pub owner: StreamId,
    pub offsets: Range<Offset>,
}

#[derive(Default)]
pub struct Audited {
    pub problems: Vec<(Address, &'static str)>,
    pub shared: Vec<SharedRecords>,
}

/// What is known of one stream that is a fork or has been forked.
#[derive(Default)]
struct Member {
    address: Option<Address>,
    head: Option<Head>,
    node: Option<ForkNode>,
    /// The shares that it must have in others.
    shares: Vec<Share>,
    /// The offsets of the shares that others have in it.
    shared: Vec<Range<Offset>>,
}

#[derive(Default)]
struct Members(BTreeMap<StreamId, Member>);

/// Puts the rows that would mend the store in `fixes`. The caller checks the records that are shared.
pub fn audit(view: View, fixes: &mut Transaction, screened: &Screened) -> Result<Audited> {
    let (mut members, mut audited) = (Members::default(), Audited::default());
    for (address, head) in &screened.fork_heads {
        let member = members.of(head.id);
        (member.address, member.head) = (Some(address.clone()), Some(head.clone()));
    }
    for_each(view, keys::deleted_sources(), |key, head| {
        members.of(head.id).address = keys::address_of_head(&key);
        Ok(())
    })?;
    for_each(view, keys::fork_nodes(), |key, node| {
        node.shares.iter().for_each(|share| members.add(share.clone()));
        let member = members.of(StreamId(keys::first_number(&key)));
        (member.address, member.node) = (Some(node.address.clone()), Some(node));
        Ok(())
    })?;
    let mut stored = HashMap::default();
    for_each(view, keys::all_shares(), |key, share| {
        members.add(share.clone());
        stored.insert(key, share);
        Ok(())
    })?;
    let mut lack_ancestors = Vec::new();
    for (address, head) in screened.fork_heads.iter().filter(|(_, it)| it.floor < it.own_floor()) {
        match view.get(&keys::ancestors(head.id))? {
            Some(ancestors) => members.add_chain(head, &ancestors),
            None => lack_ancestors.push((address, head)),
        }
    }
    for (address, head) in lack_ancestors {
        audited.problems.push((address.clone(), "lacks the list of its ancestors"));
        match members.ancestors_of(head) {
            Some(ancestors) => fixes.put(keys::ancestors(head.id), &ancestors)?,
            None => {
                fixes.put_head(address.clone(), Head { floor: head.own_floor(), ..head.clone() })
            }
        }
    }

    members.tell_owners();
    for (id, member) in members.0 {
        let Some(address) = member.address.clone() else { continue };
        let mut is_sound = member.node.as_ref().is_some_and(|node| node.shares == member.shares);
        for share in &member.shares {
            is_sound &= stored.remove(&keys::share(share).into_bytes()).is_some();
        }
        let is_unused = member.head.is_none() && member.shared.is_empty();
        if !is_sound {
            audited.problems.push((address.clone(), "lacks a row by which forks share records"));
            member.shares.iter().try_for_each(|share| fixes.put(keys::share(share), share))?;
            let shares_given = member.shared.len().try_into().unwrap_or(u8::MAX);
            let node =
                ForkNode { address: address.clone(), shares: member.shares.clone(), shares_given };
            fixes.put(keys::fork_node(id), &node)?;
        }
        if is_unused && !screened.agenda.is_reclaimed(id) {
            audited
                .problems
                .push((address.clone(), "is gone, and its space would never come back"));
            fixes.schedule_now(&Chore::Reclaim(Reclaim::new(id, 0..Offset::MAX)))?;
        }
        let shared = |offsets| SharedRecords { address: address.clone(), owner: id, offsets };
        audited.shared.extend(member.dropped_and_shared().into_iter().map(shared));
    }
    // The rows that are left have been replaced by wider shares.
    stored.keys().for_each(|key| fixes.delete(key));
    Ok(audited)
}

impl Members {
    fn of(&mut self, id: StreamId) -> &mut Member {
        self.0.entry(id).or_default()
    }

    /// Where two rows disagree on a share, the wider one counts.
    fn add(&mut self, share: Share) {
        let shares = &mut self.of(share.fork).shares;
        match shares.iter_mut().find(|known| known.owner == share.owner) {
            Some(known) => known.offsets.start = known.offsets.start.min(share.offsets.start),
            None => shares.push(share),
        }
    }

    /// Adds the shares that lead from a fork to its oldest retained record.
    fn add_chain(&mut self, head: &Head, ancestors: &[Ancestor]) {
        let mut fork = head.id;
        for ancestor in ancestors.iter().rev().take_while(|it| it.before > head.floor) {
            let owner = ancestor.stream_id;
            self.add(Share { owner, fork, offsets: head.floor..ancestor.before });
            fork = owner;
        }
    }

    /// Does the reverse. Gives `None` if the shares do not lead that far.
    fn ancestors_of(&self, head: &Head) -> Option<Vec<Ancestor>> {
        let (mut ancestors, mut fork, mut end) = (Vec::new(), head.id, Offset::MAX);
        while let Some(share) = self.0.get(&fork).and_then(Member::share_of_records)
            && (head.floor + 1..end).contains(&share.offsets.end)
        {
            (fork, end) = (share.owner, share.offsets.end);
            ancestors.push(Ancestor { stream_id: fork, before: end });
        }
        ancestors.reverse();
        (ancestors.last()?.before == head.own_floor()).then_some(ancestors)
    }

    /// Gives each owner the shares in it. A deleted stream whose name is lost takes that of a relative,
    /// which serves as well: it has the same namespace, and a head with another id.
    fn tell_owners(&mut self) {
        let shares = self.0.values().rev().flat_map(|member| member.shares.clone());
        for Share { owner, fork, offsets } in Vec::from_iter(shares) {
            let address = self.of(fork).address.clone().or(self.of(owner).address.clone());
            self.of(owner).shared.push(offsets);
            for id in [owner, fork] {
                let member = self.of(id);
                member.address = member.address.take().or(address.clone());
            }
        }
    }
}

impl Member {
    fn share_of_records(&self) -> Option<&Share> {
        self.shares.iter().find(|share| !share.offsets.is_empty())
    }

    /// The runs of its own records that only forks still read.
    fn dropped_and_shared(mut self) -> Vec<Range<Offset>> {
        let first_own = self.share_of_records().map_or(0, |share| share.offsets.end);
        let floor = self.head.as_ref().map_or(Offset::MAX, |head| head.floor);
        self.shared.sort_unstable_by_key(|offsets| offsets.start);
        let mut checked = first_own;
        let unchecked = self.shared.into_iter().map(|offsets| {
            let run = offsets.start.max(checked)..offsets.end.min(floor);
            checked = checked.max(run.end);
            run
        });
        unchecked.filter(|run| !run.is_empty()).collect()
    }
}
