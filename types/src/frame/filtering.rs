//! What a [`Filter`] makes of the items of a view.

use super::entry_ref::EntryRef;
use super::items::{EventRef, ItemRef};
use crate::Filter;

impl Filter {
    /// Whether the follower is given this item.
    #[inline]
    pub fn keeps(&self, item: &ItemRef) -> bool {
        match (item.place.path.starts_with(&self.under), item.event) {
            (true, EventRef::Record(record)) => self.keeps_entry(record.entry),
            (true, EventRef::Report(_)) => true,
            // A job supersedes the data of its child streams from its own.
            (false, EventRef::Record(record)) => {
                self.under.starts_with(&item.place.path)
                    && item.place.stream.is_reserved()
                    && matches!(EntryRef::take(&mut &*record.entry), Ok(EntryRef::Superseded))
            }
            (false, EventRef::Report(_)) => false,
        }
    }

    /// Whether this item is a data record that the follower is given, which is what `last` counts.
    #[inline]
    pub fn counts(&self, item: &ItemRef) -> bool {
        item.place.path.starts_with(&self.under)
            && matches!(item.event, EventRef::Record(record) if self.counts_entry(record.entry))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Place, RecordRef, Report, Timestamp};

    const EMPTY_DATA: &[u8] = &[0; 4];

    #[test]
    fn under_keeps_one_branch_with_its_reports() {
        let filter = Filter { under: Filter::parse_under("a/b%2Fc").unwrap(), ..Filter::default() };
        let (entry, report) = (EMPTY_DATA, Report::Opened { resumed: false });
        let record = RecordRef { offset: 0, time: Timestamp(0), author: None, resolved: 0, entry };
        for (path, is_under) in [
            (&["a", "b/c"][..], true),
            (&["a", "b/c", "d"], true),
            (&["a"], false),
            (&["a", "b", "c"], false),
            (&["a", "b/cd"], false),
        ] {
            let path = path.iter().map(|name| name.parse().unwrap()).collect();
            let place = Arc::new(Place { stream: "run".parse().unwrap(), path });
            let [record, report] = [EventRef::Record(record), EventRef::Report(&report)]
                .map(|event| ItemRef { place: &place, event, mark: 0 });
            assert_eq!((filter.keeps(&record), filter.counts(&record)), (is_under, is_under));
            assert_eq!((filter.keeps(&report), filter.counts(&report)), (is_under, false));
        }
    }
}
