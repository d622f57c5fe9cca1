//! What [`crate::json`] writes, described for the OpenAPI document. No value of these types is
//! ever made. A test holds the real replies of every call to them.

#![expect(dead_code)]

use std::collections::BTreeMap;

use anabranch_types::{Name, StreamRef};
use schemars::JsonSchema;
use serde_json::Value;

macro_rules! shapes {
    ($($(#[$doc:meta])* $name:ident { $($fields:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(JsonSchema)]
        pub struct $name { $($fields)* }
    )*};
}

#[derive(JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    items: Vec<T>,
    /// Set when there may be more. Give it as `after`.
    next: Option<String>,
}

/// RFC 3339, in UTC.
#[derive(JsonSchema)]
pub struct Time(String);

/// 16 hexadecimal digits. The job's stream is `job:ID`.
#[derive(JsonSchema)]
pub struct JobId(String);

#[derive(JsonSchema)]
#[schemars(rename_all = "snake_case")]
pub enum StreamState {
    Open,
    Completed,
    Failed,
    Cancelled,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "snake_case")]
pub enum JobState {
    Delayed,
    Ready,
    Running,
    Succeeded,
    Dead,
    Cancelled,
}

shapes! {
    Empty {}
    Refusal { error: Error }
    Error {
        /// For programs, such as `invalid`, `denied`, `closed`, `fenced` or `unavailable`.
        kind: String,
        message: String,
        /// Whether the same request may succeed later.
        retryable: bool,
        /// Whether the request may have taken effect in spite of this error.
        may_have_written: bool,
        /// With `trimmed`.
        floor: Option<u64>,
        /// With `closed`.
        outcome: Option<Outcome>,
        /// With `moved`.
        next: Option<u64>,
        /// With `fenced`.
        attempt: Option<u32>,
        /// With `gap`.
        expected: Option<u64>,
    }

    Payload {
        data: Option<Value>,
        text: Option<String>,
        base64: Option<String>,
        content_type: Option<String>,
        headers: Option<BTreeMap<String, String>>,
    }
    /// Empty for a stream that completed with no result.
    Outcome {
        result: Option<Value>,
        error: Option<Value>,
        cancelled: Option<bool>,
        /// `base64` if the result or error is not UTF-8.
        encoding: Option<String>,
    }
    /// A record, which has an `offset`, or in a follow also a `report` of what became of a link.
    Item {
        stream: StreamRef,
        depth: u32,
        /// The names of the links that lead here from the root.
        path: Vec<Name>,
        offset: Option<u64>,
        time: Option<Time>,
        producer: Option<Name>,
        attempt: Option<u32>,
        #[serde(flatten)]
        payload: Payload,
        open: Option<Link>,
        join: Option<Join>,
        job: Option<JobRecord>,
        superseded: Option<Author>,
        close: Option<Outcome>,
        /// OPENED, DONE, UNAVAILABLE or SKIPPED.
        report: Option<String>,
        reason: Option<String>,
        until: Option<u64>,
        outcome: Option<Outcome>,
        /// Resumes a follow after this item.
        position: Option<String>,
    }
    Link { name: Name, stream: StreamRef, from: u64, patience_ms: Option<u64> }
    Join { name: Name, until: Option<u64> }
    JobRecord { id: JobId, queue: Name, link: Option<Name>, #[serde(flatten)] payload: Payload }
    Author { producer: Name, attempt: u32 }
    /// Where a follow from now begins.
    Start { start: String, position: String }
    /// `end` is `finished`, or `caught_up` if the follow was told not to wait.
    End { end: String, position: String }

    /// The batch is on disk, from offset `first` up to `next`.
    Ack { first: u64, next: u64, duplicate: bool, jobs: Vec<JobId> }
    Producer { stream_id: Option<u64>, attempt: Option<u32>, next_sequence: u64 }
    Stream {
        stream: StreamRef,
        /// Tells it from any earlier or later stream of the same name.
        stream_id: u64,
        state: StreamState,
        /// The oldest retained offset.
        floor: u64,
        next: u64,
        updated: Time,
        content_type: Option<String>,
        idle_expiry_ms: Option<u64>,
        expires: Option<Time>,
    }
    Created { info: Stream, existed: bool }
    ReadPage { records: Vec<Item>, next: u64, info: Stream }
    Awaited { stream_id: u64, outcome: Option<Outcome> }
    Cancelled { streams: u64, state: StreamState }
    Trimmed { floor: u64, stopped_by: Option<String> }
    DeletedAll { streams: u64, kept: u64, stopped_by: Vec<String> }
    AgeLimit {
        stream: Option<StreamRef>,
        max_age_ms: u64,
        blocked: u64,
        stopped_by: Option<String>,
    }
    Consumer {
        stream: StreamRef,
        name: Name,
        lag: u64,
        version: u64,
        saved: Time,
        position: String,
    }

    Enqueued { jobs: Vec<JobId>, duplicate: bool }
    Claimed { jobs: Vec<ClaimedJob> }
    ClaimedJob {
        id: JobId,
        attempt: u32,
        #[serde(flatten)]
        payload: Payload,
        /// How long the lease lasts from the claim, and from each renewal.
        lease_ms: u64,
        timeout_ms: Option<u64>,
        /// For a retried dead job, the id of the first.
        origin: Option<JobId>,
    }
    Answers { answers: Vec<Answer> }
    FinishedAndClaimed { answers: Vec<Answer>, jobs: Vec<ClaimedJob> }
    /// Empty for a success.
    Answer { error: Option<Error> }
    Job {
        id: JobId,
        queue: Name,
        state: JobState,
        #[serde(flatten)]
        payload: Payload,
        source: Option<StreamRef>,
        origin: Option<JobId>,
        priority: i32,
        key: Option<Name>,
        attempts: u32,
        enqueued: Time,
        due: Time,
        failures: Vec<Failure>,
        outcome: Option<Outcome>,
    }
    Failure { attempt: u32, cause: String, error: String, time: Time }
    /// `id` is the new job, when one job was named.
    Retried { count: u64, id: Option<JobId> }
    Discarded { count: u64 }
    Queue {
        name: Name,
        /// For a push queue, the URL of its target up to the query.
        target: Option<String>,
        counts: JobCounts,
        oldest_ready_ms: Option<u64>,
        settings: QueueSettings,
    }
    JobCounts { delayed: u64, ready: u64, running: u64, succeeded: u64, dead: u64, cancelled: u64 }
    QueueSettings {
        lease_ms: u64,
        timeout_ms: u64,
        max_attempts: u32,
        backoff_ms: u64,
        max_backoff_ms: u64,
        concurrency: u32,
        rate: u32,
        rate_period_ms: u64,
        keep_finished_ms: u64,
        paused: bool,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum FollowLine {
    Item(Box<Item>),
    Start(Start),
    End(End),
    Refusal(Box<Refusal>),
}
