//! The places that need no checkpoint: the start of a view, and all that comes before its first link.

use anabranch_types::{ErrorKind, Offset, Result};

use super::links;
use super::merge::Merge;
use super::output::{UNSTAMPED_BITS, unlinked_mark};
use crate::log::read::fetch;
use crate::schema::{Address, Bookmark, Head, Tally, ViewLimits, bad_position, keys};
use crate::state::View;

/// A merge as a new follower has it, at most `count` items into the view. It skips the root's records
/// up to its first link, since those change nothing. Also gives whether it must fork at once.
pub fn from_the_start(
    view: View,
    root: &Address,
    head: &Head,
    limits: ViewLimits,
    count: u64,
) -> Result<(Merge, bool)> {
    let kept = links::kept(view, root, 0..head.floor)?;
    // The last record is left for the merge to deliver, which tells it the stamp that it has come to.
    let mut next = count.min(head.next.saturating_sub(1)).max(head.floor);
    if !kept.is_empty() {
        next = head.floor;
    } else if head.has_references && next > head.floor {
        for (owner, offsets) in view.stored_parts(head, head.floor..next)? {
            if let Some(first) = view.first(keys::references(owner).numbers(offsets))? {
                next = first.offset;
                break;
            }
        }
    }
    let (mut merge, forks) =
        (Merge::unlinked(root.stream.clone(), head.id, next, limits), !kept.is_empty());
    merge.adopt(kept);
    Ok((merge, forks))
}

/// The place after the item with this mark, in the page that follows an unlinked bookmark.
pub fn at_unlinked_mark(view: View, root: &Address, page: Bookmark, mark: u64) -> Result<Bookmark> {
    let damaged =
        || bad_position("it is damaged, or lies beyond the backup that this store was restored to");
    let count = page.tally.at(mark).count;
    let offset: Offset =
        count.checked_sub(1).filter(|it| *it >= page.tally.count).ok_or_else(damaged)?;
    let (stamp, checked) = match fetch(view, root, Some(page.root), Some(offset), (1, 1)) {
        Ok((_, records)) => (records.first().ok_or_else(damaged)?.stamp, u64::MAX),
        Err(error) if matches!(error.kind(), ErrorKind::Trimmed { .. }) => {
            (page.stamp, UNSTAMPED_BITS)
        }
        Err(error) => return Err(error),
    };
    if (unlinked_mark(page.root, offset, stamp) ^ mark) & checked != 0 {
        return Err(damaged());
    }
    Ok(Bookmark { tally: Tally { count, checksum: 0 }, stamp, ..page })
}
