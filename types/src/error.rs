use std::fmt;
use std::sync::Arc;

use crate::{Offset, Outcome};

/// The result of a call, whose error is by default Anabranch's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason why a call was refused or failed. Programs should look at [`Error::kind`], since the
/// message is for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Arc<(ErrorKind, String)>);

/// What went wrong, grouped by what the caller should do about it.
#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    // Correct the request.
    /// The request is malformed or makes no sense, so repeating it will not help.
    Invalid,
    /// The request is past a limit, which the message names.
    TooLarge,
    /// The position cannot be resumed from. It is damaged or comes from another store or view, or a
    /// trim or a delete has changed the items that it counts.
    BadPosition,
    /// The token is missing, bad or expired.
    Unauthenticated,
    /// The token does not allow this call.
    Denied,

    // The log is not as the caller thought.
    /// The stream, job, queue, schedule or consumer does not exist.
    NotFound,
    /// The stream that the call meant was deleted. A new stream with the same name does not take
    /// its place.
    Deleted,
    /// The records that were asked for have been trimmed. `floor` is the oldest offset that is
    /// left.
    Trimmed { floor: Offset },
    /// The stream is closed, so it takes no more records. `outcome` says how it ended.
    Closed { outcome: Outcome },
    /// The stream's next offset is `next`, and not the one that the append expected.
    Moved { next: Offset },
    /// The call does not fit the present state. For example, someone else has saved the consumer,
    /// the job has finished, or the stream has a later order key or another content type.
    Conflict,
    /// A consumer or a job still needs what a trim or delete would remove.
    Blocked,

    // The producer or worker must stop.
    /// The producer has begun a newer attempt, which `attempt` gives, so this one may no longer
    /// write.
    Fenced { attempt: u32 },
    /// This sequence or idempotency key was already used for different content.
    Divergent,
    /// The batch skips a sequence. The producer's next batch must have the sequence `expected`.
    Gap { expected: u64 },
    /// A batch with this sequence was stored, but it has been trimmed, so the resend cannot be
    /// compared with it.
    TooOld,
    /// The batch was not stored, because an earlier batch of the same pipeline was refused.
    Stopped,
    /// This attempt no longer holds the job, for example because its lease ran out or the job was
    /// cancelled.
    LeaseLost,

    // Try again.
    /// The call failed for a temporary reason, and wrote nothing. Try it again.
    Unavailable,
    /// The call failed for a temporary reason, but its write may have been stored. It is safe to
    /// resend with the same producer and sequence, or the same idempotency key.
    Indeterminate,

    // Call the operator.
    /// Stored data is damaged, and failed its checks.
    Corrupt,
    /// The store cannot be opened, because it is in use or comes from a newer release. A client
    /// that has been closed also gives this error.
    Unusable,
}

impl Error {
    /// Makes an error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Arc::new((kind, message.into())))
    }

    /// Makes an error of the kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    /// Makes an error of the kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::NotFound, message)
    }

    /// Makes an error of the kind [`ErrorKind::Unavailable`].
    pub fn unavailable(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Unavailable, message)
    }

    /// Makes an error of the kind [`ErrorKind::Corrupt`].
    pub fn corrupt(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Corrupt, message)
    }

    /// Says what went wrong, in a form that a program can match on.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.0
    }

    /// Gives the explanation for people, which `Display` also writes.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Removes the stream's result or error from an [`ErrorKind::Closed`], and adds `why` to the
    /// message. Any other error is left as it is.
    pub fn without_outcome_data(self, why: &str) -> Error {
        let outcome = match self.kind() {
            ErrorKind::Closed { outcome: Outcome::Completed(Some(_)) } => Outcome::Completed(None),
            ErrorKind::Closed { outcome: Outcome::Failed(_) } => Outcome::Failed(<_>::default()),
            _ => return self,
        };
        Error::new(ErrorKind::Closed { outcome }, format!("{self} ({why})"))
    }

    /// Says whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::Indeterminate)
    }

    /// Says whether the request may have taken effect in spite of this error.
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
