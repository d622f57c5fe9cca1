//! How a listing is asked for and answered, a page at a time.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PageRequest {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// The engine may give fewer.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Set when there may be more.
    pub next: Option<String>,
}

/// Asks for a page of a list that has its newest items first, and can be paged both ways. With
/// neither `after` nor `before`, it asks for the newest items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TwoWayRequest {
    /// The `next` of a page, for the items that are older than it.
    pub after: Option<String>,
    /// The `previous` of a page, for the items that are newer than it.
    pub before: Option<String>,
    /// The engine may give fewer.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TwoWayPage<T> {
    /// The newest comes first, whichever way the list is being paged.
    pub items: Vec<T>,
    /// Set when there are older items.
    pub next: Option<String>,
    /// Set when there are newer items.
    pub previous: Option<String>,
}

/// These two let such a list be read like any other, from its newest item to its oldest.
impl From<PageRequest> for TwoWayRequest {
    fn from(PageRequest { after, limit }: PageRequest) -> TwoWayRequest {
        TwoWayRequest { after, before: None, limit }
    }
}

impl<T> From<TwoWayPage<T>> for Page<T> {
    fn from(TwoWayPage { items, next, .. }: TwoWayPage<T>) -> Page<T> {
        Page { items, next }
    }
}
