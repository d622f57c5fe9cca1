//! Named consumers: follow positions that the engine keeps. A consumer's name belongs to the
//! stream that it follows, or to [the feed](StreamRef::FEED).

use serde::Deserialize;

use crate::{FeedScope, FollowPosition, Name, PageRequest, StreamRef, Timestamp};

/// Saves a consumer's position, unless someone else has saved it since `version`.
#[derive(Clone, Debug, PartialEq)]
pub struct SaveConsumer {
    /// The stream whose view the consumer reads, or `/feed` for the feed.
    pub stream: StreamRef,
    pub name: Name,
    pub position: FollowPosition,
    /// The version that this save replaces, or 0 to create the consumer. The save raises the
    /// version by one.
    pub version: u64,
    /// For a consumer of the feed, the streams that it reads and keeps from being trimmed or
    /// deleted. If this has neither a topic nor a prefix, the consumer keeps those that it has.
    pub scope: Option<FeedScope>,
}

/// Names a consumer. Its name is unique only within its stream, which is `/feed` for the feed.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ConsumerRef {
    pub stream: StreamRef,
    pub name: Name,
}

/// Asks for a page of consumers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListConsumers {
    /// The stream whose consumers are listed. By default the list has those of every stream, but
    /// not those of the feed.
    pub stream: Option<StreamRef>,
    pub page: PageRequest,
}

/// A consumer as the server has it.
#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerInfo {
    /// The stream whose view the consumer reads, or `/feed` for the feed.
    pub stream: StreamRef,
    pub name: Name,
    /// The saved position. It marks the same place as the one that was given, though its text may
    /// differ.
    pub position: FollowPosition,
    /// The consumer's version, which rises by one with each save.
    pub version: u64,
    /// How many records the consumer has yet to read, including those of linked streams that it has
    /// not come to.
    pub lag: u64,
    /// When the consumer was last saved.
    pub saved: Timestamp,
    /// The streams that a consumer of the feed reads. Other consumers have no scope.
    pub scope: Option<FeedScope>,
    /// Whether a forced trim has dropped the records at the consumer's position. Its lag is then 0.
    pub trimmed: bool,
}
