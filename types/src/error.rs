use std::fmt;
use std::sync::Arc;

use crate::{Offset, Outcome};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or a failure. Programs look at [`Error::kind`]; the message is for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Arc<(ErrorKind, String)>);

/// What went wrong, grouped by what the caller should do about it.
#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    // Correct the request.
    /// The request makes no sense as it stands.
    Invalid,
    /// The request is past a limit, which the message names.
    TooLarge,
    /// The position is damaged or another store's, or the items that it counts have changed.
    BadPosition,
    /// The token is missing, bad or expired.
    Unauthenticated,
    /// The token does not allow this.
    Denied,

    // The log is not as the caller thought.
    NotFound,
    /// The stream was deleted, and one of the same name would be another stream.
    Deleted,
    /// The records below `floor` are gone.
    Trimmed {
        floor: Offset,
    },
    /// The stream takes no more records.
    Closed {
        outcome: Outcome,
    },
    /// The stream's next offset is not the one that the append expected.
    Moved {
        next: Offset,
    },
    /// Someone else got there first: the consumer was saved, the job has finished, or the stream
    /// has a later order key or another content type.
    Conflict,
    /// A consumer or a job still needs what a trim or delete would remove.
    Blocked,

    // The producer or worker must stop.
    /// The producer has a newer attempt.
    Fenced {
        attempt: u32,
    },
    /// This sequence landed with other content.
    Divergent,
    /// The sequence is ahead of the one expected.
    Gap {
        expected: u64,
    },
    /// This sequence landed, but it has been trimmed and cannot be compared.
    TooOld,
    /// An earlier batch of the same pipeline was refused.
    Stopped,
    /// This attempt no longer holds the job.
    LeaseLost,

    // Try again.
    /// A passing failure. Nothing was written.
    Unavailable,
    /// A passing failure, and the write may have landed. A resend under the same identity is safe.
    Indeterminate,

    // Call the operator.
    /// Stored data failed its checks.
    Corrupt,
    /// The store cannot be opened: it is in use, or from a newer release.
    Unusable,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Arc::new((kind, message.into())))
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::NotFound, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Unavailable, message)
    }

    pub fn corrupt(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Corrupt, message)
    }

    pub fn kind(&self) -> &ErrorKind {
        &self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Leaves out the result or error of a closed stream. The message then says `why`.
    pub fn without_outcome_data(self, why: &str) -> Error {
        let outcome = match self.kind() {
            ErrorKind::Closed { outcome: Outcome::Completed(Some(_)) } => Outcome::Completed(None),
            ErrorKind::Closed { outcome: Outcome::Failed(_) } => Outcome::Failed(<_>::default()),
            _ => return self,
        };
        Error::new(ErrorKind::Closed { outcome }, format!("{self} ({why})"))
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::Indeterminate)
    }

    /// Whether the request may have taken effect in spite of this error.
    pub fn may_have_written(&self) -> bool {
        matches!(self.kind(), ErrorKind::Indeterminate | ErrorKind::TooOld)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Error {
        match never {}
    }
}
