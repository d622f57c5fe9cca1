//! The replies that carry records in bulk.

use super::items::Items;
use super::records::Records;
use crate::{FollowEnd, FollowPosition, Offset, ReadPage, Result, StreamInfo};

/// A run of items. The first page of a follow has none, and gives the position that it starts at.
#[derive(Clone, Debug, PartialEq)]
pub struct FollowPage {
    pub items: Items,
    /// Resumes after the last of them.
    pub position: FollowPosition,
    /// Set on the last page. A follow that stops without it was cut off.
    pub end: Option<FollowEnd>,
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
