//! How far back the links that a consumer has yet to come to may take it in a stream.
//!
//! A link goes on where the view left its target, unless its `from` lies outside what was delivered.
//! The view then forgets that range, so this link or a later one can give the same records again.

use anabranch_types::{Offset, Result, StreamId};
use foldhash::{HashMap, HashSet};

use crate::schema::{Consumer, Delivered, MergeState, Segment, Task, keys};
use crate::state::View;
use crate::views::ascent::Parent;

/// The search may run on the writer. Past this many links it takes every stream as needed from its start.
const MAX_SEARCHED_LINKS: usize = 4_096;
/// It does the same this far above the stream, which also ends a circle of links.
const MAX_SEARCHED_DEPTH: usize = 64;

/// The links on the ways to one stream, by the stream that has them.
pub struct Ways(HashMap<StreamId, Vec<Parent>>);

impl Ways {
    pub fn new(links: Vec<Parent>) -> Ways {
        let mut ways = HashMap::<_, Vec<_>>::default();
        links.into_iter().for_each(|link| ways.entry(link.id).or_default().push(link));
        Ways(ways)
    }

    pub fn out_of(&self, stream: StreamId) -> &[Parent] {
        self.0.get(&stream).map_or(&[], Vec::as_slice)
    }

    /// Those that lie below a consumer's places, by their targets. However many other streams link the
    /// same one, they are nothing to this consumer.
    fn below(&self, consumer: &Consumer) -> HashMap<StreamId, Vec<&Parent>> {
        let mut unvisited: Vec<_> = consumer.cursors.iter().map(|cursor| cursor.id).collect();
        let (mut seen, mut found) = (HashSet::default(), HashMap::<_, Vec<_>>::default());
        while let Some(stream) = unvisited.pop() {
            for link in if seen.insert(stream) { self.out_of(stream) } else { &[] } {
                found.entry(link.target).or_default().push(link);
                unvisited.push(link.target);
            }
        }
        found
    }
}

/// The lowest offset of the stream that can still come to the consumer, if any can. Where that depends
/// on the order of the links, it errs towards holding more.
pub fn first_needed(
    view: View,
    ways: &Ways,
    consumer: &Consumer,
    state: Option<&MergeState>,
    stream: StreamId,
) -> Result<Option<Offset>> {
    let segments = state.iter().flat_map(|state| &state.segments);
    let mut search = Search {
        view,
        parents: ways.below(consumer),
        open: consumer.cursors.iter().map(|cursor| (cursor.id, cursor.next)).collect(),
        root: consumer.cursors.iter().find(|it| it.stream == consumer.root).map(|it| it.id),
        segments: segments.map(|segment| (segment.id, segment)).collect(),
        state,
        found: HashMap::default(),
        links_left: MAX_SEARCHED_LINKS,
    };
    search.first_needed(stream, 0)
}

struct Search<'a> {
    view: View<'a>,
    parents: HashMap<StreamId, Vec<&'a Parent>>,
    /// The consumer's next offset in each stream that it has open.
    open: HashMap<StreamId, Offset>,
    root: Option<StreamId>,
    state: Option<&'a MergeState>,
    segments: HashMap<StreamId, &'a Segment>,
    found: HashMap<StreamId, Option<Offset>>,
    links_left: usize,
}

impl Search<'_> {
    /// Gives `None` if the consumer does not come to the stream any more.
    fn first_needed(&mut self, id: StreamId, depth: usize) -> Result<Option<Offset>> {
        let next = self.open.get(&id).copied();
        // Every link to the root is skipped as a cycle.
        if self.root == Some(id) {
            return Ok(next);
        }
        if let Some(found) = self.found.get(&id) {
            return Ok(*found);
        }
        // This is the answer for a circle of links that leads back here, and for a search that is cut short.
        self.found.insert(id, Some(0));
        let Some(froms) = self.unread_froms(id, depth)? else { return Ok(Some(0)) };
        let delivered = self.delivered_of(id);
        let goes_on =
            |from: &Offset| delivered.is_some_and(|it| (it.start..=it.end).contains(from));
        let end = delivered.filter(|_| froms.iter().any(goes_on)).map(|it| it.end);
        let lowest_from = froms.iter().min().copied().filter(|_| !froms.iter().all(goes_on));
        let needed = [next, end, lowest_from].into_iter().flatten().min();
        self.found.insert(id, needed);
        Ok(needed)
    }

    /// The `from` of each link to the stream that may still be opened, or `None` if there are too many.
    fn unread_froms(&mut self, id: StreamId, depth: usize) -> Result<Option<Vec<Offset>>> {
        let mut froms = self.waiting_froms(id);
        for parent in self.parents.remove(&id).unwrap_or_default() {
            self.links_left = self.links_left.saturating_sub(1);
            if self.links_left == 0 || depth >= MAX_SEARCHED_DEPTH {
                return Ok(None);
            }
            // A stream's link to itself is skipped as a cycle.
            let first =
                if parent.id == id { None } else { self.first_needed(parent.id, depth + 1)? };
            let Some(first) = first.filter(|first| *first <= parent.offset) else { continue };
            let unread =
                keys::references(parent.writer).numbers(first..parent.offset.saturating_add(1));
            let rows = self.view.scan(unread, self.links_left.max(1))?;
            self.links_left = self.links_left.saturating_sub(rows.len());
            let links = rows.into_iter().filter(|(_, link)| link.linked && link.id == id);
            froms.extend(links.map(|(_, link)| link.from.unwrap_or(0)));
        }
        Ok((self.links_left > 0).then_some(froms))
    }

    /// The same for the links that the view has delivered, and has yet to open.
    fn waiting_froms(&self, id: StreamId) -> Vec<Offset> {
        let Some(state) = self.state else { return Vec::new() };
        let heir = self.segments.get(&id).and_then(|it| it.heir.as_ref());
        let tasks = state.tasks.iter().filter_map(|task| match task {
            Task::Link(link) | Task::Open(link) => Some(link),
            Task::Deliver(_) | Task::EndAtUntil(_) => None,
        });
        tasks.chain(heir).filter(|link| link.id == id).map(|link| link.next()).collect()
    }

    fn delivered_of(&self, id: StreamId) -> Option<Delivered> {
        let open = self.segments.get(&id).map(|segment| &segment.delivered);
        open.or(self.state?.delivered_of(id)).copied()
    }
}
