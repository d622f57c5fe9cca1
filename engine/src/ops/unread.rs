//! What a consumer has yet to read, in the streams that it has open and in those that it will open.
//! That is its lag, and what it holds back from trims and deletes.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use anabranch_types::{Name, Offset, Result};
use foldhash::{HashMap, HashSet};

use crate::schema::{Address, Checkpoint, Consumer, Delivered, Head, Key, MergeState, Pin, keys};
use crate::state::{View, unless_damaged};
use crate::views::links::{self, Branch};

/// A lag counts no more linked streams than this, so that a listing stays quick.
const MAX_COUNTED_STREAMS: usize = 100_000;

pub struct Lag {
    /// This is `None` if a forced trim has taken the consumer's place in its root.
    pub records: Option<u64>,
    /// How many streams it took to count them.
    pub streams: usize,
}

pub fn lag(view: View, namespace: &Name, consumer: &Consumer) -> Result<Lag> {
    let state = state_of(view, consumer)?;
    let segments = state.iter().flat_map(|state| &state.segments);
    let depths: HashMap<_, _> = segments.map(|segment| (segment.id, segment.trail.len())).collect();
    let addresses: Vec<_> =
        consumer.cursors.iter().map(|it| Address::new(namespace, it.stream.clone())).collect();
    let (mut records, mut streams, mut branches) = (0u64, addresses.len(), VecDeque::new());
    let mut count = |head: &Head, from: Offset| {
        records = records.saturating_add(head.next.saturating_sub(from.max(head.floor)));
    };
    for (cursor, head) in consumer.cursors.iter().zip(view.heads(addresses.iter())?) {
        let Some(head) = head.filter(|head| head.id == cursor.id) else { continue };
        if cursor.stream == consumer.root && cursor.next < head.floor {
            return Ok(Lag { records: None, streams });
        }
        count(&head, cursor.next);
        let offsets = cursor.next..if head.has_references { head.next } else { 0 };
        branches.push_back(Branch {
            id: head.id,
            offsets,
            depth: depths.get(&head.id).copied().unwrap_or(0),
        });
    }
    links::walk_below(view, namespace, branches, |link, head, depth| {
        streams += 1;
        if streams > MAX_COUNTED_STREAMS {
            return ControlFlow::Break(());
        }
        if consumer.max_depth.is_some_and(|max_depth| depth > max_depth as usize) {
            return ControlFlow::Continue(None);
        }
        let earlier = state.as_ref().and_then(|state| state.delivered_of(head.id));
        let from = Delivered::continued_from(earlier, link.from.unwrap_or(0)).end;
        count(head, from);
        ControlFlow::Continue(Some(from))
    })?;
    Ok(Lag { records: Some(records), streams })
}

/// The consumer that needs the earliest record of a stream, and whether it has the stream open.
pub fn first_hold(view: View, address: &Address, head: &Head) -> Result<Option<(Pin, bool)>> {
    let open = if head.has_consumers { view.all(keys::pins(head.id).all())? } else { Vec::new() };
    let name = |pin: &Pin| (pin.root.clone(), pin.consumer.clone());
    let mut known: HashSet<_> = open.iter().map(name).collect();
    let mut holds: Vec<_> = open.into_iter().map(|pin| (pin, true)).collect();
    for parent in links::above(view, address, head)? {
        for mut pin in view.all(keys::pins(parent.id).all())? {
            if pin.offset <= parent.offset && known.insert(name(&pin)) {
                pin.offset = delivered_end(view, &address.namespace, &pin, head)?.max(head.floor);
                holds.push((pin, false));
            }
        }
    }
    Ok(holds.into_iter().min_by_key(|(pin, _)| pin.offset))
}

/// How far a consumer has read a stream through earlier links, which only a stream with several has.
fn delivered_end(view: View, namespace: &Name, pin: &Pin, head: &Head) -> Result<Offset> {
    if head.links < Head::MANY_LINKS {
        return Ok(0);
    }
    let consumer = view.get(&keys::consumer(namespace, &pin.root, &pin.consumer))?;
    let state = consumer.map(|consumer| state_of(view, &consumer)).transpose()?.flatten();
    let delivered = state.as_ref().and_then(|state| state.delivered_of(head.id));
    Ok(delivered.filter(|it| it.start <= head.floor).map_or(0, |delivered| delivered.end))
}

/// A consumer has no stored state before its first link, or if format 1 saved it.
fn state_of(view: View, consumer: &Consumer) -> Result<Option<MergeState>> {
    let Some(key) = &consumer.checkpoint else { return Ok(None) };
    let checkpoint = unless_damaged(view.get(&Key::<Checkpoint>::from_scan(key)))?;
    let Some(checkpoint) = checkpoint else { return Ok(None) };
    view.count_decoded(checkpoint.size() * 32);
    unless_damaged(checkpoint.state().map(Some))
}
