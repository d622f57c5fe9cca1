//! The replies that carry records in bulk.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::items::Items;
use super::records::Records;
use crate::{FollowEnd, FollowPosition, Offset, ReadPage, Result, StreamInfo};

/// A run of items. The first page of a follow has none, and gives the position that it starts at.
/// A later page without items says that the position has moved on.
#[derive(Clone, Debug, PartialEq)]
pub struct FollowPage {
    pub items: Items,
    /// Resumes after the last of them, and after any later items that a filter has dropped.
    pub position: FollowPosition,
    /// Set on the last page. A follow that stops without it was cut off.
    pub end: Option<FollowEnd>,
    pub rendered: Rendered,
}

impl FollowPage {
    /// A page that has only a position.
    pub fn at(position: FollowPosition) -> FollowPage {
        FollowPage { items: Items::default(), position, end: None, rendered: Rendered::default() }
    }
}

/// A place for a page's bytes on the wire, so that the followers who are given clones of one page
/// render it once. By default there is no such place. It takes no part in equality.
#[derive(Clone, Debug, Default)]
pub struct Rendered(Option<Arc<[OnceLock<Option<Bytes>>; Rendered::FORMS]>>);

impl Rendered {
    /// A page can be kept as JSON Lines, and as server-sent events with and without rows.
    pub const FORMS: usize = 3;

    /// For a page whose clones all keep the same items and position.
    pub fn shared() -> Rendered {
        Rendered(Some(Arc::default()))
    }

    /// The page in one of its forms, which the first to ask renders. This is `None` if the page is
    /// not shared, or if `render` has declined, and each follower then renders its own.
    pub fn get_or_render(
        &self,
        form: usize,
        render: impl FnOnce() -> Option<Bytes>,
    ) -> Option<Bytes> {
        self.0.as_ref()?.get(form)?.get_or_init(render).clone()
    }
}

impl PartialEq for Rendered {
    fn eq(&self, _: &Rendered) -> bool {
        true
    }
}

/// A [`ReadPage`] whose records have not been decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordPage {
    pub records: Records,
    /// Where to read on from.
    pub next: Offset,
    pub info: StreamInfo,
}

impl RecordPage {
    pub fn decode(self) -> Result<ReadPage> {
        Ok(ReadPage { records: self.records.decode()?, next: self.next, info: self.info })
    }
}
