//! What a consumer has yet to read, in the streams that it has open and in those that it will open.
//! That is its lag.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use anabranch_types::{Name, Offset, Result};
use foldhash::HashMap;

use crate::schema::{Address, Checkpoint, Consumer, Delivered, Head, Key, MergeState};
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
    let segments: HashMap<_, _> = segments.map(|segment| (segment.id, segment)).collect();
    let addresses: Vec<_> =
        consumer.cursors.iter().map(|it| Address::new(namespace, it.stream.clone())).collect();
    let (mut records, mut reached, mut branches) = (0u64, HashMap::default(), VecDeque::new());
    let mut count = |head: &Head, from: Offset| {
        records = records.saturating_add(head.next.saturating_sub(from.max(head.floor)));
    };
    for (cursor, head) in consumer.cursors.iter().zip(view.heads(addresses.iter())?) {
        let Some(head) = head.filter(|head| head.id == cursor.id) else { continue };
        if cursor.stream == consumer.root && cursor.next < head.floor {
            return Ok(Lag { records: None, streams: addresses.len() });
        }
        count(&head, cursor.next);
        let segment = segments.get(&head.id);
        let depth = segment.map_or(0, |segment| segment.trail.len());
        branches.extend(Branch::all_of(view, &head, cursor.next..head.next, depth)?);
        let earlier = segment
            .map(|it| &it.delivered)
            .or(state.as_ref().and_then(|it| it.delivered_of(head.id)));
        // Format 1 did not say where a consumer began in a stream.
        let start =
            if state.is_some() { Delivered::continued_from(earlier, cursor.next).start } else { 0 };
        let delivered =
            Delivered { start, end: cursor.next.max(head.next), ..Delivered::default() };
        reached.insert(head.id, Reached { delivered: Some(delivered), walked_from: cursor.next });
    }
    links::walk_links(view, namespace, branches, |link, head, depth| {
        let is_skipped = link.stream == consumer.root
            || consumer.max_depth.is_some_and(|max_depth| depth > max_depth as usize);
        if is_skipped {
            return ControlFlow::Continue(None);
        }
        if reached.len() >= MAX_COUNTED_STREAMS {
            return ControlFlow::Break(());
        }
        let stream = reached.entry(head.id).or_insert_with(|| Reached {
            delivered: state.as_ref().and_then(|state| state.delivered_of(head.id)).copied(),
            walked_from: head.next,
        });
        let delivered =
            Delivered::continued_from(stream.delivered.as_ref(), link.from.unwrap_or(0));
        count(head, delivered.end);
        stream.delivered = Some(Delivered { end: delivered.end.max(head.next), ..delivered });
        let unwalked = delivered.end..stream.walked_from;
        stream.walked_from = stream.walked_from.min(delivered.end);
        ControlFlow::Continue(Some(unwalked).filter(|it| !it.is_empty()))
    })?;
    Ok(Lag { records: Some(records), streams: reached.len().max(addresses.len()) })
}

/// A stream that the count of a lag has come to.
struct Reached {
    /// What the view will have delivered of it, after the links that have been counted.
    delivered: Option<Delivered>,
    /// Its own links from this offset on are counted already.
    walked_from: Offset,
}

/// A consumer has no stored state before its first link, or if format 1 saved it.
pub fn state_of(view: View, consumer: &Consumer) -> Result<Option<MergeState>> {
    let Some(key) = &consumer.checkpoint else { return Ok(None) };
    let checkpoint = unless_damaged(view.get(&Key::<Checkpoint>::from_scan(key)))?;
    let Some(checkpoint) = checkpoint else { return Ok(None) };
    view.count_decoded(checkpoint.size() * 32);
    unless_damaged(checkpoint.state().map(Some))
}
