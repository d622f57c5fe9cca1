//! Finds about where a time lies in the feed.

use anabranch_types::{Name, Result, Timestamp};

use crate::clock::Stamp;
use crate::schema::{FeedPoint, keys};
use crate::state::View;

/// A point that is before the first record at or after `time`, and within about two packs of it.
pub fn point_before(view: View, namespace: &Name, time: Timestamp) -> Result<FeedPoint> {
    let (mut low, mut high, mut found) = (0, view.packed_through().next().0, Stamp::default());
    while low < high {
        let middle = low.midpoint(high);
        match view.first(keys::feed_index(namespace).numbers(middle..high))? {
            Some(row) if row.began.1 < time => (low, found) = (middle + 1, row.began.0),
            _ => high = middle,
        }
    }
    Ok(FeedPoint::before(found, 0))
}
