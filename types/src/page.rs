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
