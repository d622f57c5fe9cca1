//! Random batches for a tree of streams that link each other. The property tests use them too.

use std::time::Duration;

use anabranch_types::*;

use super::dice::Dice;
use crate::model::Log;
use crate::shorthand::{name, stream, text};

pub const ROOT: &str = "w0";
pub const LINK_NAMES: [&str; 3] = ["a", "b", "c"];

pub type Batch = (StreamRef, Vec<Entry>);

/// What the batches of one tree may hold.
#[derive(Clone, Copy)]
pub struct Shape {
    pub streams: usize,
    /// Links may state where they start.
    pub has_from: bool,
    /// JOINs may state an `until`, and links may be given up on.
    pub cuts_short: bool,
    /// One data record in this many is large enough to split batches, chunks and pages.
    pub large_odds: usize,
}

impl Shape {
    pub fn random(dice: &Dice) -> Shape {
        let (streams, has_from) = (dice.pick(&[2, 4, 6, 12]), dice.one_in(2));
        Shape { streams, has_from, cuts_short: true, large_odds: 30 }
    }

    /// A batch for a stream that has not closed, if the dice find one.
    pub fn batch(&self, dice: &Dice, log: &Log) -> Option<Batch> {
        let to = self.any_stream(dice);
        if log.get(&to).is_some_and(|stream| stream.is_closed()) {
            return None;
        }
        let mut entries: Vec<_> = (0..1 + dice.below(3)).map(|_| self.entry(dice)).collect();
        entries.extend(dice.one_in(if to == stream(ROOT) { 40 } else { 10 }).then(close));
        Some((to, entries))
    }

    fn any_stream(&self, dice: &Dice) -> StreamRef {
        numbered(if dice.one_in(5) { 0 } else { dice.below(self.streams) })
    }

    fn entry(&self, dice: &Dice) -> Entry {
        let name = name(dice.pick(&LINK_NAMES));
        let offset = |may: bool| (may && dice.one_in(3)).then(|| dice.below(10) as Offset);
        match dice.below(14) {
            0..4 => {
                let millis = if self.cuts_short {
                    &[None, None, Some(0), Some(5), Some(50)][..]
                } else {
                    &[Some(0)]
                };
                let patience = dice.pick(millis).map(Duration::from_millis);
                Entry::Open(StreamLink {
                    name,
                    stream: self.any_stream(dice),
                    from: offset(self.has_from),
                    patience,
                })
            }
            4..6 => Entry::Join(Join { name, until: offset(self.cuts_short) }),
            _ if dice.one_in(self.large_odds) => text("x".repeat(40_000)),
            _ => data(dice),
        }
    }
}

pub fn numbered(number: usize) -> StreamRef {
    stream(&format!("w{number}"))
}

pub fn data(dice: &Dice) -> Entry {
    Entry::Data(Data::raw_json(format!(r#"{{"kind":{},"n":{}}}"#, dice.below(3), dice.below(250))))
}

pub fn close() -> Entry {
    Entry::Close(Outcome::Completed(None))
}

/// One batch of the root that links many streams. A JOIN ends most of them at once, and the rest stay.
pub fn fan_out(dice: &Dice, children: impl Iterator<Item = usize>) -> Batch {
    let mut entries = Vec::new();
    for child in children {
        let link = StreamLink::new(name(&format!("c{child}")), numbered(child));
        let join = Join { name: link.name.clone(), until: Some(0) };
        entries.push(Entry::Open(StreamLink { patience: Some(Duration::ZERO), ..link }));
        entries.extend((!dice.one_in(8)).then_some(Entry::Join(join)));
    }
    (stream(ROOT), entries)
}

/// The batches that close every stream which is still open.
pub fn closes(log: &Log) -> Vec<Batch> {
    let open = log.streams().filter(|stream| !stream.is_closed());
    open.map(|stream| (stream.name.clone(), vec![close()])).collect()
}
