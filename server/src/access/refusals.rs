//! The two ways in which a client is refused: it has no good token, or its token lacks a right.

use anabranch_types::{Error, ErrorKind};

pub fn unauthenticated(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unauthenticated, message)
}

pub fn denied(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Denied, message)
}
