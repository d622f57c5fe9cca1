//! The protocol's offsets.

use std::convert::Infallible;
use std::fmt;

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

    /// The id and the offset in hexadecimal, each of one width, so that offsets sort as text.
    /// Every append writes one, and `format!` would take a thirtieth of that append's time.
    fn text(self) -> [u8; 2 * DIGITS + 1] {
        let mut text = [b'_'; 2 * DIGITS + 1];
        for (start, number) in [(0, self.stream.0), (DIGITS + 1, self.offset)] {
            for (place, digit) in text[start..start + DIGITS].iter_mut().rev().enumerate() {
                *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize & 0xf];
            }
        }
        text
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.text()).map_err(|_| fmt::Error)?)
    }
}

impl IntoResponseParts for Position {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        if let Ok(offset) = HeaderValue::from_bytes(&self.text()) {
            parts.headers_mut().insert(NEXT_OFFSET, offset);
        }
        if self.is_final {
            parts.headers_mut().insert(CLOSED, HeaderValue::from_static("true"));
        }
        Ok(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_is_two_hexadecimal_numbers_of_one_width() {
        for (id, offset) in [(0, u64::MAX), (0x0123_4567_89ab_cdef, 10)] {
            let position = Position { stream: StreamId(id), offset, is_final: false };
            assert_eq!(position.to_string(), format!("{id:016x}_{offset:016x}"));
            assert!(Position::parse(&position.to_string()).unwrap() == position);
        }
    }
}
