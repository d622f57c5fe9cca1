//! The protocol's offsets.

use std::convert::Infallible;
use std::fmt::{self, Write};

use anabranch_types::{Error, Offset, Result, StreamId, StreamInfo, StreamState};
use axum::http::HeaderValue;
use axum::response::{IntoResponseParts, ResponseParts};

use super::headers::{CLOSED, NEXT_OFFSET};

const DIGITS: usize = 16;

/// A place in one stream. It holds the id, so that it means nothing in a later one of that name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    pub stream: StreamId,
    pub offset: Offset,
    /// The stream is closed, and this is its end.
    pub is_final: bool,
}

impl Position {
    /// The protocol's close takes no room, so a closed stream ends before its close record.
    pub fn end(stream: StreamId, next: Offset, closed: bool) -> Position {
        Position { stream, offset: next.saturating_sub(closed.into()), is_final: closed }
    }

    pub fn end_of(info: &StreamInfo) -> Position {
        Position::end(info.id, info.next, info.state != StreamState::Open)
    }

    pub fn parse(text: &str) -> Result<Position> {
        let number = |digits: &str| {
            let is_written = digits.len() == DIGITS && !digits.starts_with('+');
            u64::from_str_radix(digits, 16).ok().filter(|_| is_written)
        };
        let parts = text.split_once('_').and_then(|(id, offset)| number(id).zip(number(offset)));
        let (id, offset) = parts.ok_or_else(|| {
            Error::invalid("an offset is -1, now, or a Stream-Next-Offset that this server gave")
        })?;
        Ok(Position { stream: StreamId(id), offset, is_final: false })
    }
}

/// Of one width, so that offsets sort as text.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0DIGITS$x}_{:0DIGITS$x}", self.stream.0, self.offset)
    }
}

impl IntoResponseParts for Position {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        let mut text = String::with_capacity(2 * DIGITS + 1);
        let _ = write!(text, "{self}");
        let offset = HeaderValue::try_from(text).map(|offset| (NEXT_OFFSET, offset));
        let closed = self.is_final.then(|| (CLOSED, HeaderValue::from_static("true")));
        parts.headers_mut().extend(offset.into_iter().chain(closed));
        Ok(parts)
    }
}
