//! Pages of a list that has its newest items first, and can be paged both ways.
//!
//! Each item has a place, which is a number that is higher for a newer item. A page's tokens are the
//! places of its two ends, so they stay good while items come and go.

use anabranch_types::{Error, Result, TwoWayPage, TwoWayRequest};

use super::paging::{DEFAULT_ROWS, MAX_ROWS, row_limit};
use crate::store::Direction;

pub type Place = u128;

/// The part of a list that a page is to have.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub direction: Direction,
    /// The items begin just beyond this place, or else at the end of the list.
    pub beyond: Option<Place>,
    /// With 0, this only asks whether there are any.
    pub limit: usize,
}

/// The items that were wanted, in the direction that they were wanted in.
pub struct Found<T> {
    pub items: Vec<T>,
    /// Set if there are more. They lie beyond this place.
    pub goes_on: Option<Place>,
}

impl Wanted {
    pub fn new(request: &TwoWayRequest) -> Result<Wanted> {
        let (direction, beyond) = match (&request.after, &request.before) {
            (after, None) => (Direction::Descending, parse(after, "after", "next")?),
            (None, before) => (Direction::Ascending, parse(before, "before", "previous")?),
            _ => return Err(Error::invalid("give at most one of after and before")),
        };
        Ok(Wanted { direction, beyond, limit: row_limit(request.limit, DEFAULT_ROWS, MAX_ROWS)? })
    }

    /// Makes the page. `find` is also asked whether anything lies on the side that the page came from.
    pub fn page<T>(self, find: impl Fn(Wanted) -> Result<Found<T>>) -> Result<TwoWayPage<T>> {
        let Found { mut items, goes_on } = find(self)?;
        let mut goes_back = None;
        if let Some(place) = self.beyond {
            // The way back must take in the item at that place, which ended the page before.
            let edge = match self.direction {
                Direction::Ascending => place.saturating_add(1),
                Direction::Descending => place.saturating_sub(1),
            };
            let behind =
                Wanted { direction: self.direction.reversed(), beyond: Some(edge), limit: 0 };
            goes_back = find(behind)?.goes_on.map(|_| edge);
        }
        let [mut next, mut previous] =
            [goes_on, goes_back].map(|it| it.map(|place| format!("{place:x}")));
        if self.direction == Direction::Ascending {
            items.reverse();
            std::mem::swap(&mut next, &mut previous);
        }
        Ok(TwoWayPage { items, next, previous })
    }

    /// Whether a place lies beyond where the items begin.
    pub fn includes(&self, place: Place) -> bool {
        self.beyond.is_none_or(|beyond| match self.direction {
            Direction::Ascending => place > beyond,
            Direction::Descending => place < beyond,
        })
    }

    /// Puts items in the order in which they are wanted.
    pub fn sort<T>(&self, items: &mut [T], place: impl Fn(&T) -> Place) {
        items.sort_unstable_by_key(|item| match self.direction {
            Direction::Ascending => place(item),
            Direction::Descending => !place(item),
        });
    }

    /// Where the list goes on after a page whose last item has this place, if it has any item.
    pub fn after(&self, last: Option<Place>) -> Option<Place> {
        Some(last.or(self.beyond).unwrap_or(Place::MAX))
    }
}

fn parse(token: &Option<String>, field: &str, source: &str) -> Result<Option<Place>> {
    let bad = |_| Error::invalid(format!("`{field}` is not the `{source}` of an earlier page"));
    token.as_deref().map(|token| Place::from_str_radix(token, 16).map_err(bad)).transpose()
}
