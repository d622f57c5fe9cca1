//! Errors, for programs to act on.

use anabranch_types::{Error, ErrorKind, Offset, Outcome};

use super::reply::{Json, objects, pick};

/// An error in the place of an answer.
pub struct Failed<'a>(pub &'a Error);

objects! {
    Failed<'_> as "Refusal", |Failed(error)| {
        error: Json<'a, Error> = Json(error),
    }

    Error as "Error", |error| {
        /// For programs, such as `invalid`, `denied`, `closed`, `fenced` or `unavailable`.
        kind: &'static str = error_word(error.kind()),
        message: &'a str = error.message(),
        /// Whether the same request may succeed later.
        retryable: bool = error.is_retryable(),
        /// Whether the request may have taken effect in spite of this error.
        may_have_written: bool = error.may_have_written(),
        /// With `trimmed`.
        floor?: Offset = pick!(error.kind(), ErrorKind::Trimmed { floor } => *floor),
        /// With `closed`.
        outcome?: Json<'a, Outcome> =
            pick!(error.kind(), ErrorKind::Closed { outcome } => Json(outcome)),
        /// With `moved`.
        next?: Offset = pick!(error.kind(), ErrorKind::Moved { next } => *next),
        /// With `fenced`.
        attempt?: u32 = pick!(error.kind(), ErrorKind::Fenced { attempt } => *attempt),
        /// With `gap`.
        expected?: u64 = pick!(error.kind(), ErrorKind::Gap { expected } => *expected),
    }
}

pub fn error_word(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Invalid => "invalid",
        ErrorKind::TooLarge => "too_large",
        ErrorKind::BadPosition => "bad_position",
        ErrorKind::Unauthenticated => "unauthenticated",
        ErrorKind::Denied => "denied",
        ErrorKind::NotFound => "not_found",
        ErrorKind::Deleted => "deleted",
        ErrorKind::Trimmed { .. } => "trimmed",
        ErrorKind::Closed { .. } => "closed",
        ErrorKind::Moved { .. } => "moved",
        ErrorKind::Conflict => "conflict",
        ErrorKind::Blocked => "blocked",
        ErrorKind::Fenced { .. } => "fenced",
        ErrorKind::Divergent => "divergent",
        ErrorKind::Gap { .. } => "gap",
        ErrorKind::TooOld => "too_old",
        ErrorKind::Stopped => "stopped",
        ErrorKind::LeaseLost => "lease_lost",
        ErrorKind::Unavailable => "unavailable",
        ErrorKind::Indeterminate => "indeterminate",
        ErrorKind::Corrupt => "corrupt",
        ErrorKind::Unusable => "unusable",
    }
}
