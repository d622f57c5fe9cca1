//! The Rust SDK for Anabranch: durable streams, links between them, one merged view, and jobs.
//!
//! Everything starts from a [`Client`], and only the line that builds it says whether the log is
//! on a server, in a folder or in memory. Calls retry, reconnect and resume by themselves, losing
//! and repeating nothing. They must be made inside a tokio runtime.
//!
//! - To write, take a [`StreamHandle`] from [`Client::stream`], and a [`StreamProducer`] from that.
//! - To read a stream and all that it links, call [`StreamHandle::follow`].
//! - To enqueue jobs, take a [`QueueHandle`] from [`Client::queue`]. A [`WorkerPool`] runs them.
//! - To make a job survive crashes and long waits, use [`Job::step`] and the waits of [`Job`].
//!
//! The manual's `docs/concepts.md` defines the terms that these pages use.

mod backlog;
mod batch;
pub mod brokers;
mod client;
#[cfg(feature = "conformance")]
pub mod conformance;
mod connection;
mod consumer;
#[cfg(feature = "memory")]
mod embedded;
mod failover;
mod feed;
mod finite;
mod follow;
mod jobs;
mod namespace;
mod pages;
mod producer;
mod retention;
mod retry;
mod runs;
mod signals;
mod stream;
mod supersede;
mod trace;
mod value;

pub use anabranch_proto::Credentials;
pub use anabranch_types::{
    Ack, AgeLimitInfo, Author, Backend, Body, Cancelled, Condition, ConsumerInfo, Data, Debounce,
    DeletedAll, Enqueued, Entry, Error, ErrorKind, Event, Expiry, Failure, FailureCause, FeedScope,
    Filter, FollowEnd, FollowPosition, ForkOrigin, GroupInfo, Hold, HoldReason, JOB_EVENT_HEADER,
    JobCounts, JobId, JobInfo, JobOptions, JobRecord, JobState, Join, JournalEntry, JournalEvent,
    Lease, Matches, MissedTicks, Name, NewJob, Offset, Outcome, Place, PlainJob, ProducerInfo,
    PushTarget, QueueChanges, QueueHistory, QueueInfo, QueueMinute, QueueSettings, ReadPage,
    Record, Report, Result, RetryRule, RunInfo, RunJob, RunKind, ScheduleInfo, ScheduleSpec, Scope,
    SkipReason, Start, StreamId, StreamInfo, StreamLink, StreamRef, StreamSettings, StreamState,
    TargetChange, Timestamp, Timing, TraceContext, Trimmed, UnavailableReason, Verdict, WaitInfo,
    job_event,
};
pub use batch::{Batch, IntoEntry, JobSpec};
#[cfg(feature = "nats")]
pub use brokers::NatsQueue;
#[cfg(feature = "redis")]
pub use brokers::RedisQueue;
pub use client::Client;
pub use consumer::Consumer;
pub use follow::{FollowItem, FollowOptions, Follower};
pub use jobs::{
    DeadJob, DeadLetters, IntoJobResult, Job, JobError, JobHandle, JobHandler, PlainClaim, Queue,
    QueueHandle, RawResult, WorkerPool,
};
pub use pages::Listing;
pub use producer::{FIRST_ATTEMPT, PendingAck, StreamProducer};
pub use signals::StopSignals;
pub use stream::StreamHandle;
pub use supersede::{Kept, apply_superseded};
pub use value::{Decode, IntoData};
