//! Errors, for programs to act on.

use anabranch_types::{Error, ErrorKind};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::Json;

/// An error in the place of an answer.
pub struct Failed<'a>(pub &'a Error);

object!(Failed<'_>, |Failed(error)| "error" => Json(*error),);

object!(Error, |error|
    "kind" => word(error.kind()),
    "message" => error.message(),
    "retryable" => error.is_retryable(),
    "may_have_written" => error.may_have_written(),
    "floor"? => pick!(error.kind(), ErrorKind::Trimmed { floor } => floor),
    "outcome"? => pick!(error.kind(), ErrorKind::Closed { outcome } => Json(outcome)),
    "next"? => pick!(error.kind(), ErrorKind::Moved { next } => next),
    "attempt"? => pick!(error.kind(), ErrorKind::Fenced { attempt } => attempt),
    "expected"? => pick!(error.kind(), ErrorKind::Gap { expected } => expected),
);

fn word(kind: &ErrorKind) -> &'static str {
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
