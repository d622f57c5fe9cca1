//! How a handler fails an attempt.

use std::fmt::Display;
use std::time::Duration;

use anabranch_types::{Data, Error, ErrorKind, Name, Verdict, kept_error};
use serde::{Deserialize, Serialize};

use crate::{Decode, IntoData};

/// The error with which a handler fails an attempt. The `?` operator turns any other error into one
/// that is [retried](Self::retry).
#[derive(Clone, Debug)]
pub struct JobError {
    text: String,
    is_permanent: bool,
    retry_after: Option<Duration>,
    is_timeout: bool,
    /// For a step that an earlier run dropped, how long it had run.
    dropped_after: Option<Duration>,
    /// The keys of the steps, or of the wait, that have raised it.
    steps: Vec<Name>,
}

/// A step's error in a job's journal.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    error: String,
    permanent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
    /// The steps within this one that the error passed through. A replay does not run them, and must
    /// still forget their errors along with this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    within: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dropped_after: Option<Duration>,
}

impl JobError {
    /// Makes an error after which the job runs again, following a backoff, if it has attempts left.
    pub fn retry(error: impl Display) -> JobError {
        let (is_permanent, retry_after, is_timeout, dropped_after, steps) = Default::default();
        JobError {
            text: reason(error),
            is_permanent,
            retry_after,
            is_timeout,
            dropped_after,
            steps,
        }
    }

    /// Makes an error like [`retry`](Self::retry), but the next attempt comes after `wait` in place
    /// of the backoff.
    pub fn retry_after(wait: Duration, error: impl Display) -> JobError {
        JobError { retry_after: Some(wait), ..JobError::retry(error) }
    }

    /// Makes an error after which the job is dead, even if it has attempts left.
    pub fn permanent(error: impl Display) -> JobError {
        JobError { is_permanent: true, ..JobError::retry(error) }
    }

    /// Gives the text that is recorded as the attempt's error.
    pub fn message(&self) -> &str {
        &self.text
    }

    /// Says whether this error comes from a [wait for a signal](crate::Job::wait_signal) that ran
    /// out of time.
    pub fn is_timeout(&self) -> bool {
        self.is_timeout
    }

    /// Turns the error into the verdict to pass to [`Queue::finish`](crate::Queue::finish).
    pub fn into_verdict(self) -> Verdict {
        match self.is_permanent {
            true => Verdict::Fail { error: self.text },
            false => Verdict::Retry { error: self.text, after: self.retry_after },
        }
    }

    /// Every replay would time out again, so the error is permanent.
    pub(super) fn timed_out(error: impl Display) -> JobError {
        JobError { is_timeout: true, ..JobError::permanent(error) }
    }

    pub(super) fn dropped(step: &Name, ran_for: Duration) -> JobError {
        let error = JobError::retry(format!("{step} was dropped by an earlier run of the handler"));
        JobError { dropped_after: Some(ran_for), ..error }
    }

    pub(super) fn dropped_after(&self) -> Option<Duration> {
        self.dropped_after
    }

    /// For a step or a wait that the engine refused. A misuse would be refused again.
    pub(super) fn refused(error: Error) -> JobError {
        let is_permanent = matches!(error.kind(), ErrorKind::Invalid | ErrorKind::TooLarge);
        JobError { is_permanent, ..JobError::retry(error) }
    }

    pub(super) fn raised_by(mut self, step: Name) -> JobError {
        self.text.truncate(kept_error(&self.text).len());
        self.steps.push(step);
        self
    }

    pub(super) fn steps(&self) -> &[Name] {
        &self.steps
    }

    pub(super) fn to_stored(&self, step: &str) -> Data {
        let is_within = |key: &&Name| key.strip_prefix(step).is_some_and(|it| it.starts_with('/'));
        let stored = Stored {
            error: kept_error(&self.text).into(),
            permanent: self.is_permanent,
            retry_after_ms: self
                .retry_after
                .map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)),
            within: self.steps.iter().filter(is_within).cloned().collect(),
            dropped_after: self.dropped_after.filter(|_| self.steps.is_empty()),
        };
        (&stored).into_data().unwrap_or_default()
    }

    pub(super) fn from_stored(data: &Data) -> JobError {
        let as_text = |_| Stored { error: data.to_text().into(), ..Stored::default() };
        let Stored { error, permanent, retry_after_ms, within, dropped_after } =
            data.decode().unwrap_or_else(as_text);
        let retry_after = retry_after_ms.map(Duration::from_millis);
        JobError {
            is_permanent: permanent,
            retry_after,
            dropped_after,
            steps: within,
            ..JobError::retry(error)
        }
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
