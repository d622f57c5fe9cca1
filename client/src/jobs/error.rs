//! How a handler fails an attempt.

use std::fmt::Display;
use std::time::Duration;

use anabranch_types::Verdict;

/// Why an attempt failed. `?` turns any error into one that is retried.
#[derive(Clone, Debug)]
pub struct JobError(Verdict);

impl JobError {
    /// The job is retried after a backoff, if it has attempts left.
    pub fn retry(error: impl Display) -> JobError {
        JobError(Verdict::Retry { error: reason(error), after: None })
    }

    pub fn retry_after(wait: Duration, error: impl Display) -> JobError {
        JobError(Verdict::Retry { error: reason(error), after: Some(wait) })
    }

    /// The job is dead at once.
    pub fn permanent(error: impl Display) -> JobError {
        JobError(Verdict::Fail { error: reason(error) })
    }

    pub fn into_verdict(self) -> Verdict {
        self.0
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for JobError {
    fn from(error: E) -> JobError {
        let error = error.into();
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        JobError::retry(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

/// The alternate form is the one in which `anyhow` and `eyre` also give an error's causes.
pub(super) fn reason(error: impl Display) -> String {
    format!("{error:#}")
}
