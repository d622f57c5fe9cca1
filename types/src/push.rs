//! Where a push queue's jobs are sent.

use std::fmt;

/// The server POSTs each job of the queue here. It stores all of this encrypted, and gives back
/// only the URL up to its query.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PushTarget {
    /// `http` or `https`.
    pub url: String,
    /// Signs each attempt.
    pub secret: Option<String>,
    /// Sent with each attempt.
    pub headers: Vec<(String, String)>,
}

impl PushTarget {
    pub fn new(url: impl Into<String>) -> PushTarget {
        PushTarget { url: url.into(), ..PushTarget::default() }
    }

    pub fn with_secret(self, secret: impl Into<String>) -> PushTarget {
        PushTarget { secret: Some(secret.into()), ..self }
    }

    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> PushTarget {
        self.headers.push((name.into(), value.into()));
        self
    }
}

/// Any of its fields may hold a credential.
impl fmt::Debug for PushTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushTarget").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TargetChange {
    /// Replaces the whole target, so that a new URL never inherits the old one's credentials. A
    /// queue that had none, and has no limit on concurrency or time, gets 10 and 3 minutes.
    Set(PushTarget),
    /// Leaves the queue's jobs to workers.
    Remove,
}
