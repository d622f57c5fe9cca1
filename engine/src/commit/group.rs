//! The requests that share one commit.

use std::time::Instant;

use anabranch_types::{Error, Result};
use tokio::sync::OwnedSemaphorePermit;

use super::lines::Lines;
use super::request::{Applied, PlaceInLine, Request, SpaceUse};
use crate::meters::Meters;
use crate::state::Transaction;

/// No group takes more requests past this size, which bounds the copies made of it.
pub const GROUP_BYTES: usize = 4 << 20;

/// A group takes requests until it has this many, or this many bytes of them.
#[derive(Clone, Copy)]
pub struct GroupLimit {
    pub requests: usize,
    pub bytes: usize,
}

pub enum Arrival {
    /// The permit is the request's share of the bytes that may be waiting.
    Request(Box<dyn Request>, OwnedSemaphorePermit),
    /// The caller of a request that waits in a line will wait no longer.
    Leave(PlaceInLine),
}

#[derive(Default)]
pub struct Group {
    unapplied: Vec<Arrival>,
    applied: Vec<Box<dyn Request>>,
    arrivals: usize,
    bytes: usize,
    began: Option<Instant>,
    /// The permits of the requests, which are held until those have been answered.
    room: Option<OwnedSemaphorePermit>,
}

impl Group {
    pub fn len(&self) -> usize {
        self.arrivals
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_full(&self, limit: GroupLimit) -> bool {
        self.arrivals >= limit.requests || self.bytes >= limit.bytes
    }

    pub fn add(&mut self, arrival: Arrival) {
        if let Arrival::Request(_, permit) = &arrival {
            self.began.get_or_insert_with(Instant::now);
            self.bytes += permit.num_permits();
        }
        self.arrivals += 1;
        self.unapplied.push(arrival);
    }

    /// Answers at once the requests that would take space.
    pub fn refuse_all_but_freeing(&mut self, refusal: &Error) {
        for arrival in std::mem::take(&mut self.unapplied) {
            match arrival {
                Arrival::Request(request, _) if request.space_use() == SpaceUse::Takes => {
                    request.answer(Err(refusal.clone()));
                }
                kept => self.unapplied.push(kept),
            }
        }
    }

    /// Applies what has arrived since the last call, and then serves the lines that it woke.
    pub fn apply(&mut self, transaction: &mut Transaction, lines: &mut Lines) {
        for arrival in std::mem::take(&mut self.unapplied) {
            match arrival {
                Arrival::Leave(place) => self.applied.extend(lines.leave(&place)),
                Arrival::Request(request, permit) => {
                    match &mut self.room {
                        Some(room) => room.merge(permit),
                        None => self.room = Some(permit),
                    }
                    self.apply_one(request, transaction, lines);
                }
            }
        }
        lines.serve(transaction, &mut self.applied);
    }

    fn apply_one(
        &mut self,
        mut request: Box<dyn Request>,
        transaction: &mut Transaction,
        lines: &mut Lines,
    ) {
        let place = request.place_in_line().cloned();
        // A newcomer must not take what those before it have been waiting for.
        if place.is_some() {
            lines.serve(transaction, &mut self.applied);
        }
        match (request.apply(transaction), place) {
            (Applied::NotYet(retry_at), Some(place)) => lines.join(place, request, retry_at),
            _ => self.applied.push(request),
        }
    }

    /// A group is left with unapplied requests only if it has failed.
    pub fn answer(self, committed: &Result<()>, meters: &Meters) {
        if let Some(began) = self.began {
            meters.commits.stop(began);
        }
        for request in self.applied {
            request.answer(committed.clone());
        }
        for arrival in self.unapplied {
            if let Arrival::Request(request, _) = arrival {
                request.answer(committed.clone());
            }
        }
    }
}
