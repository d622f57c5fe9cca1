//! Dropping many streams at once, and dropping records by age.

use std::time::Duration;

use crate::{Name, PageRequest, StreamRef};

/// Deletes streams, each with its consumers and its jobs' streams. One that a consumer or a job
/// still needs is kept, and the rest go. It takes many commits, so after a failure repeat it.
#[derive(Clone, Debug, PartialEq)]
pub struct DeleteAll {
    pub scope: Scope,
    /// Ignores consumers that have yet to read the records, and cancels the jobs that would stop
    /// the call.
    pub force: bool,
}

/// Selects the streams that a delete of many streams removes.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// Selects every topic and activity of one workflow.
    Workflow(Name),
    /// Selects every workflow whose id starts with this.
    Prefix(Name),
    /// Selects every workflow of the namespace, and also its plain jobs and its queues.
    Namespace,
}

/// What a delete of many streams removed, and what it had to keep.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeletedAll {
    /// How many streams were deleted.
    pub streams: u64,
    /// How many streams were kept, because a consumer or a job still needs them.
    pub kept: u64,
    /// The reasons why the first few of those streams were kept.
    pub stopped_by: Vec<String>,
}

/// Sets an age limit. Records older than `max_age` are trimmed, and a closed stream is deleted once
/// its close is that old. Whatever a consumer or a job still needs is kept.
///
/// The engine checks every tenth of the age, but at most once a second and at least every 10
/// minutes.
#[derive(Clone, Debug, PartialEq)]
pub struct SetAgeLimit {
    /// The stream that gets the limit. By default the limit is the namespace's, and applies to
    /// every workflow's stream that has none of its own.
    pub stream: Option<StreamRef>,
    /// The age at which records are trimmed. If this is `None`, the limit is removed.
    pub max_age: Option<Duration>,
}

/// Asks for a page of the namespace's age limits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListAgeLimits {
    pub page: PageRequest,
}

/// An age limit, and what kept it from trimming when it last ran.
#[derive(Clone, Debug, PartialEq)]
pub struct AgeLimitInfo {
    /// The stream that has the limit. It is `None` for the namespace's limit.
    pub stream: Option<StreamRef>,
    pub max_age: Duration,
    /// How many streams the limit could not trim as far as it should have, when it last ran.
    pub blocked: u64,
    /// The reason why one of those streams could not be trimmed.
    pub stopped_by: Option<String>,
}
