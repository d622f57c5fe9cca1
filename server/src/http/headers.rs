//! Headers that several routes read or write alike.

use anabranch_types::same_media_type;
use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, HeaderValue};

pub const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

pub fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let lists = headers.get_all(ACCEPT).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|named| same_media_type(named, media_type))
}
