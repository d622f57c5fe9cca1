//! How a listing is asked for and answered, a page at a time.

/// Asks for one page of a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PageRequest {
    /// The `next` of the page before. Leave it out for the first page.
    pub after: Option<String>,
    /// The most items to give. The page may have fewer.
    pub limit: Option<u32>,
}

/// One page of a list.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// This is set when there may be more items. Pass it as `after` to get the next page.
    pub next: Option<String>,
}

/// Asks for a page of a list that has its newest items first, and can be paged both ways. With
/// neither `after` nor `before`, it asks for the newest items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TwoWayRequest {
    /// The `next` of a page, to get the items that are older than that page.
    pub after: Option<String>,
    /// The `previous` of a page, to get the items that are newer than that page.
    pub before: Option<String>,
    /// The most items to give. The page may have fewer.
    pub limit: Option<u32>,
}

/// One page of a list that can be paged both ways.
#[derive(Clone, Debug, PartialEq)]
pub struct TwoWayPage<T> {
    /// The newest comes first, whichever way the list is being paged.
    pub items: Vec<T>,
    /// This is set when there are older items. Pass it as `after` to get them.
    pub next: Option<String>,
    /// This is set when there are newer items. Pass it as `before` to get them.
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
