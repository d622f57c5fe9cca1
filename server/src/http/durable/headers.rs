//! The protocol's headers, and how their values are read.

use std::time::{Duration, SystemTime};

use anabranch_types::{BatchIdentity, Error, Expiry, Name, Result, Timestamp};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName};
use bytes::Bytes;
use chrono::DateTime;

pub const CLOSED: HeaderName = HeaderName::from_static("stream-closed");
pub const CURSOR: HeaderName = HeaderName::from_static("stream-cursor");
pub const EXPIRES_AT: HeaderName = HeaderName::from_static("stream-expires-at");
pub const FORKED_FROM: HeaderName = HeaderName::from_static("stream-forked-from");
pub const FORK_OFFSET: HeaderName = HeaderName::from_static("stream-fork-offset");
pub const FORK_SUB_OFFSET: HeaderName = HeaderName::from_static("stream-fork-sub-offset");
pub const NEXT_OFFSET: HeaderName = HeaderName::from_static("stream-next-offset");
pub const ORDER_KEY: HeaderName = HeaderName::from_static("stream-seq");
pub const SSE_ENCODING: HeaderName = HeaderName::from_static("stream-sse-data-encoding");
pub const TTL: HeaderName = HeaderName::from_static("stream-ttl");
pub const UP_TO_DATE: HeaderName = HeaderName::from_static("stream-up-to-date");
pub const PRODUCER: HeaderName = HeaderName::from_static("producer-id");
pub const EPOCH: HeaderName = HeaderName::from_static("producer-epoch");
pub const SEQUENCE: HeaderName = HeaderName::from_static("producer-seq");
pub const EXPECTED_SEQUENCE: HeaderName = HeaderName::from_static("producer-expected-seq");
pub const RECEIVED_SEQUENCE: HeaderName = HeaderName::from_static("producer-received-seq");
pub const RESOURCE_POLICY: HeaderName = HeaderName::from_static("cross-origin-resource-policy");

/// The largest integer that JavaScript holds exactly.
const MAX_NUMBER: u64 = (1 << 53) - 1;

pub fn content_type(headers: &HeaderMap) -> Result<Option<&str>> {
    Ok(text(headers, &CONTENT_TYPE)?.filter(|text| !text.is_empty()))
}

/// Any value but `true` counts as no header.
pub fn closes(headers: &HeaderMap) -> bool {
    headers.get(CLOSED).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"true"))
}

pub fn order_key(headers: &HeaderMap) -> Option<Bytes> {
    headers.get(ORDER_KEY).map(|key| Bytes::copy_from_slice(key.as_bytes()))
}

pub fn forked_from(headers: &HeaderMap) -> Result<Option<&str>> {
    text(headers, &FORKED_FROM)
}

pub fn fork_offset(headers: &HeaderMap) -> Result<Option<&str>> {
    text(headers, &FORK_OFFSET)
}

pub fn fork_sub_offset(headers: &HeaderMap) -> Result<Option<u64>> {
    number(headers, &FORK_SUB_OFFSET, MAX_NUMBER)
}

pub fn expiry(headers: &HeaderMap) -> Result<Option<Expiry>> {
    match (number(headers, &TTL, MAX_NUMBER)?, text(headers, &EXPIRES_AT)?) {
        (None, None) => Ok(None),
        (Some(seconds), None) => Ok(Some(Expiry::Idle(Duration::from_secs(seconds)))),
        (None, Some(time)) => match DateTime::parse_from_rfc3339(time) {
            Ok(time) => Ok(Some(Expiry::At(Timestamp::from(SystemTime::from(time))))),
            Err(error) => Err(Error::invalid(format!("{EXPIRES_AT} is no RFC 3339 time: {error}"))),
        },
        (Some(_), Some(_)) => Err(Error::invalid(format!("give {TTL} or {EXPIRES_AT}, not both"))),
    }
}

pub fn producer(headers: &HeaderMap) -> Result<Option<BatchIdentity>> {
    let attempt = number(headers, &EPOCH, u32::MAX)?;
    match (text(headers, &PRODUCER)?, attempt, number(headers, &SEQUENCE, MAX_NUMBER)?) {
        (None, None, None) => Ok(None),
        (Some(id), Some(attempt), Some(sequence)) => Ok(Some(BatchIdentity {
            id: Name::new(id).map_err(|error| Error::invalid(format!("{PRODUCER}: {error}")))?,
            attempt,
            sequence,
            // A sequence that is sent again is a duplicate, whatever its body.
            digest: Some(Bytes::copy_from_slice(id.as_bytes())),
        })),
        _ => {
            Err(Error::invalid(format!("give all of {PRODUCER}, {EPOCH} and {SEQUENCE}, or none")))
        }
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>> {
    let text = headers.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| Error::invalid(format!("{name} is not UTF-8")))
}

fn number<N>(headers: &HeaderMap, name: &HeaderName, most: N) -> Result<Option<N>>
where
    N: std::str::FromStr + std::fmt::Display + PartialOrd,
{
    let Some(text) = text(headers, name)? else { return Ok(None) };
    match text.parse() {
        Ok(number) if number <= most && (text == "0" || !text.starts_with(['0', '+'])) => {
            Ok(Some(number))
        }
        _ => Err(Error::invalid(format!(
            "{name} must be a whole number from 0 to {most}, without a sign or leading zeros"
        ))),
    }
}
