//! Where a push queue's jobs are sent.

use std::fmt;

/// The HTTP endpoint to which the server POSTs each job of a push queue. The server stores the
/// whole target encrypted, and gives back only the URL without its query.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PushTarget {
    /// The endpoint's URL, which must be `http` or `https`.
    pub url: String,
    /// The secret with which the server signs each request, so that the endpoint can check where it
    /// came from.
    pub secret: Option<String>,
    /// Headers that the server adds to each request.
    pub headers: Vec<(String, String)>,
}

impl PushTarget {
    /// Makes a target with no secret and no headers.
    pub fn new(url: impl Into<String>) -> PushTarget {
        PushTarget { url: url.into(), ..PushTarget::default() }
    }

    /// Sets the secret with which the server signs each request.
    pub fn with_secret(self, secret: impl Into<String>) -> PushTarget {
        PushTarget { secret: Some(secret.into()), ..self }
    }

    /// Adds a header that the server sends with each request.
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

/// A change to a queue's push target.
#[derive(Clone, Debug, PartialEq)]
pub enum TargetChange {
    /// Replaces the whole target, so that a new URL never inherits the old one's credentials. A
    /// queue that had no target also gets a `concurrency` of 10 and a `timeout` of 3 minutes,
    /// unless it has its own.
    Set(PushTarget),
    /// Removes the target, which leaves the queue's jobs for workers to claim.
    Remove,
}
