//! Dropping many streams at once, and dropping records by age.

use std::time::Duration;

use crate::{Name, PageRequest, StreamRef};

/// Deletes streams, each with its consumers and its jobs' streams. One that a consumer or a job
/// still needs is kept, and the rest go. It takes many commits, so after a failure repeat it.
#[derive(Clone, Debug, PartialEq)]
pub struct DeleteAll {
    pub scope: Scope,
    /// Goes past consumers, and cancels the jobs in the way.
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// Every topic and activity of one workflow.
    Workflow(Name),
    /// Every workflow whose id starts with this.
    Prefix(Name),
    /// Every workflow, and also the plain jobs and the queues.
    Namespace,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeletedAll {
    pub streams: u64,
    /// How many streams are still needed.
    pub kept: u64,
    /// Why, for the first few.
    pub stopped_by: Vec<String>,
}

/// Has records trimmed once they are older than `max_age`, and a closed stream deleted once its
/// close is. That comes at most a tenth of the age late, but no less than 1 s and no more than 10
/// minutes. It stops at whatever a trim would.
#[derive(Clone, Debug, PartialEq)]
pub struct SetAgeLimit {
    /// By default, every workflow's stream in the namespace that has no limit of its own.
    pub stream: Option<StreamRef>,
    /// `None` removes the limit.
    pub max_age: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListAgeLimits {
    pub page: PageRequest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgeLimitInfo {
    pub stream: Option<StreamRef>,
    pub max_age: Duration,
    /// How many streams it could not trim as far as it should have, when it last ran.
    pub blocked: u64,
    /// Why, for one of them.
    pub stopped_by: Option<String>,
}
