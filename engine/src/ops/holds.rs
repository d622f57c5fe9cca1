//! Finds the consumer that holds a stream back from a trim or a delete.
//!
//! The writer goes up from the stream, and reads the pins of each stream that it comes to. If that takes
//! too many rows, the search is made off the writer instead. Consumers move while it runs, and one could
//! slip from a stream whose pins have not been read to one whose pins have. So that search reads the
//! consumers' own rows, each of which has all its places at once.

use anabranch_types::{Name, Result};
use bytes::Bytes;
use foldhash::HashSet;

use super::relinks::{self, Ways};
use super::unread;
use crate::schema::{Address, Consumer, Cursor, Foot, Head, Hold, Pin, keys};
use crate::state::paging::ROWS_PER_READ;
use crate::state::{Transaction, View};
use crate::views::ascent::Ascent;

/// Working out how far back one consumer's links can take it costs about as much as this many parents.
const ROWS_PER_RELINK_SEARCH: usize = 16;

/// The hold of the consumer that needs the earliest record of a stream.
pub fn first(transaction: &Transaction, address: &Address, head: &Head) -> Result<Option<Hold>> {
    let (view, namespace) = (transaction.view(), &address.namespace);
    let foot = Foot::of(view, address, head)?;
    let mut ascent = Ascent::within(view, transaction.rows_per_search());
    let hold = by_pins(view, &mut ascent, namespace, head, &foot)?;
    if !ascent.is_cut_short() {
        return Ok(hold);
    }
    if view.first(keys::consumers(namespace).all())?.is_none() {
        return Ok(None);
    }
    transaction.hold_found_ahead(head.id, |view| by_consumers(view, namespace, head, &foot))
}

fn by_pins(
    view: View,
    ascent: &mut Ascent,
    namespace: &Name,
    head: &Head,
    foot: &Foot,
) -> Result<Option<Hold>> {
    let open =
        if head.has_consumers { ascent.scan(keys::pins(head.id).all())? } else { Vec::new() };
    let name = |pin: &Pin| (pin.root.clone(), pin.consumer.clone());
    let mut known: HashSet<_> = open.iter().map(|(_, pin)| name(pin)).collect();
    let mut holds: Vec<_> = open.into_iter().map(|(_, pin)| Hold { pin, is_open: true }).collect();
    let above = ascent.above(foot)?;
    for parent in &above {
        for (_, pin) in ascent.scan(keys::pins(parent.id).all())? {
            if pin.offset <= parent.offset && known.insert(name(&pin)) {
                holds.push(Hold { pin: Pin { offset: head.floor, ..pin }, is_open: false });
            }
        }
    }
    if !may_be_relinked(head) {
        return Ok(holds.into_iter().min_by_key(|hold| hold.pin.offset));
    }
    ascent.count_rows(holds.len() * ROWS_PER_RELINK_SEARCH);
    let (ways, mut first) = (Ways::new(above), None);
    for hold in holds.into_iter().take_while(|_| !ascent.is_cut_short()) {
        let hold = match view.get(&keys::consumer(namespace, &hold.pin.root, &hold.pin.consumer))? {
            Some(consumer) => with_relinks(view, &ways, &consumer, head, hold)?,
            None => Some(hold),
        };
        first = earlier(first, hold);
    }
    Ok(first)
}

fn by_consumers(view: View, namespace: &Name, head: &Head, foot: &Foot) -> Result<Option<Hold>> {
    let consumers = keys::consumers(namespace);
    let ways = Ways::new(Ascent::whole(view).above(foot)?);
    let (mut first, mut after) = (None, Bytes::new());
    while let rows = view.scan(consumers.all().after(&after), ROWS_PER_READ)?
        && let Some((last, _)) = rows.last()
    {
        after = last.clone();
        for (_, consumer) in &rows {
            let hold = match hold_of(consumer, &ways, head) {
                Some(hold) if may_be_relinked(head) => {
                    with_relinks(view, &ways, consumer, head, hold)?
                }
                hold => hold,
            };
            first = earlier(first, hold);
            if first.as_ref().is_some_and(|hold| hold.pin.offset <= head.floor) {
                return Ok(first);
            }
        }
    }
    Ok(first)
}

fn hold_of(consumer: &Consumer, ways: &Ways, head: &Head) -> Option<Hold> {
    let hold = |offset, is_open| {
        let pin = Pin { root: consumer.root.clone(), consumer: consumer.name.clone(), offset };
        Hold { pin, is_open }
    };
    let has_link_ahead =
        |cursor: &Cursor| ways.out_of(cursor.id).iter().any(|link| cursor.next <= link.offset);
    match consumer.cursors.iter().find(|cursor| cursor.id == head.id) {
        Some(open) => Some(hold(open.next, true)),
        None => consumer.cursors.iter().any(has_link_ahead).then(|| hold(head.floor, false)),
    }
}

/// Only a stream with several links can have been read before, or be read again.
fn may_be_relinked(head: &Head) -> bool {
    head.links >= Head::MANY_LINKS
}

/// Moves a hold to the first record that the consumer's unread links can bring it.
fn with_relinks(
    view: View,
    ways: &Ways,
    consumer: &Consumer,
    head: &Head,
    hold: Hold,
) -> Result<Option<Hold>> {
    let state = unread::state_of(view, consumer)?;
    Ok(match relinks::first_needed(view, ways, consumer, state.as_ref(), head.id)? {
        Some(needed) if !hold.is_open || needed < hold.pin.offset => {
            Some(Hold { pin: Pin { offset: needed.max(head.floor), ..hold.pin }, is_open: false })
        }
        _ => hold.is_open.then_some(hold),
    })
}

fn earlier(first: Option<Hold>, other: Option<Hold>) -> Option<Hold> {
    first.into_iter().chain(other).min_by_key(|hold| hold.pin.offset)
}
